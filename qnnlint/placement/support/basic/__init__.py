"""Checks for elementwise, reduction, data movement, indexing and conversion ops."""

from qnnlint.placement.support.basic import conversion, elementwise, indexing, movement, reduction, sources

__all__ = ["conversion", "elementwise", "indexing", "movement", "reduction", "sources"]
