"""The recipes, by family of op."""
