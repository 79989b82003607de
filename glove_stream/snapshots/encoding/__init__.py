"""From texts to their vectors, with numpy alone."""
