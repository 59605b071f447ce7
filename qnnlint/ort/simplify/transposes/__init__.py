"""The runtime's transpose optimiser, which pushes Transposes down the graph until they cancel."""

from qnnlint.ort.simplify.transposes.optimiser import push_transposes

__all__ = ["push_transposes"]
