"""The runtime's transpose optimiser, which pushes Transposes down the graph until they cancel."""

from qnnlint.placement.simplify.transposes.optimiser import push_transposes

__all__ = ["push_transposes"]
