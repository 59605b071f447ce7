"""Compares predicted placement with the real compiler's, on generated models."""
