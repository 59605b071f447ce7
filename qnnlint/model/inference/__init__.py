"""Types, shapes and constant values, node by node."""

from qnnlint.model.inference.propagate import infer

__all__ = ["infer"]
