"""Making the documents of each version from the store, at the cost of what has changed."""
