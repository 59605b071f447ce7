"""Searches for wrong numbers by varying what each of the provider's fusions, folds and dropped ops assumes."""
