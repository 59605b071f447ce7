"""The rewrites, by family of op."""
