"""Applies the changes that `qnnlint.rewrites` plans, verifies each, and rolls back what makes a model worse."""

from qnnlint.fix.outcome import fix_file

__all__ = ["fix_file"]
