"""Finding the files of the input folder, and reading them in turn."""
