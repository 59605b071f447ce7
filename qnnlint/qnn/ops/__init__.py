"""One module for each family of ops, with its support checks and its defects side by side."""
