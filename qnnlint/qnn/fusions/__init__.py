"""Patterns of several ops that the provider or the compiler builds as one, each with its defects."""
