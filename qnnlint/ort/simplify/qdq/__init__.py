"""The runtime's rewrites of Q and DQ nodes, which decide what can form a QDQ group."""

from qnnlint.ort.simplify.qdq.double_pairs import remove_double_pairs
from qnnlint.ort.simplify.qdq.duplicates import duplicate_dq
from qnnlint.ort.simplify.qdq.propagation import propagate
from qnnlint.ort.simplify.qdq.weights import quantise_weights_and_biases
from qnnlint.ort.simplify.qdq.where import add_where_dummy_dq

__all__ = ["add_where_dummy_dq", "duplicate_dq", "propagate", "quantise_weights_and_biases", "remove_double_pairs"]
