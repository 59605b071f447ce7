"""Checks for elementwise, logic, reduction, shape and indexing ops."""
