"""A rough count of each node's arithmetic, to weigh what falls back. Open sizes get nominal values."""

import math
from collections.abc import Iterable

from qnnlint.model.graph import Graph, Node, Tensor

_NOMINAL_SIZE = 128  # for an open size other than the batch
_MOST_ELEMENTS = 1e18
_PRODUCTS = {"MatMul": 1, "MatMulInteger": 1, "FusedMatMul": 1, "DynamicQuantizeMatMul": 1, "QLinearMatMul": 3}
_PRODUCTS |= {"Gemm": 1, "FusedGemm": 1, "QGemm": 3, "MatMulNBits": 1, "MatMulIntegerToFloat": 1, "Einsum": 1}
_CONVOLUTIONS = {"Conv": 1, "ConvInteger": 1, "FusedConv": 1, "DeformConv": 1, "NhwcConv": 1, "QLinearConv": 3}
_ATTENTION = ("Attention", "MultiHeadAttention", "GroupQueryAttention")
_RECURRENT = ("LSTM", "GRU", "RNN")
_LOOKUPS = ("Gather", "GatherElements", "GatherND", "GatherBlockQuantized", "Slice")
_RELABELS = ("Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity", "Shape", "Size", "If", "Loop", "Scan")


def estimate_compute(graph: Graph, nodes: Iterable[Node]) -> dict[Node, float]:
    """Estimates for some of the graph's nodes, at any depth. A loop's body counts once."""
    sizes = _Sizes(graph)
    return {node: _operations(node, sizes) for node in nodes}


class _Sizes(dict[Tensor | None, float]):
    """The number of elements in each tensor. One whose shape is lost is taken to be as large as what it came from."""

    def __init__(self, graph: Graph) -> None:
        self._batches = {tensor.shape[0] for tensor in graph.inputs if tensor.shape}
        self[None] = 0.0
        for node in graph.walk():
            for tensor in node.outputs:
                if tensor is not None and (tensor.shape is None or None in tensor.shape):
                    sources = [self[operand] for operand in node.reads() if not operand.stored]
                    self[tensor] = max(self[tensor], *sources, 1.0)

    def __missing__(self, tensor: Tensor) -> float:
        size = 1.0
        for dim in tensor.shape or ():
            size *= dim if isinstance(dim, int) else 1 if dim is None or dim in self._batches else _NOMINAL_SIZE
        self[tensor] = size = min(max(size, 0.0), _MOST_ELEMENTS)
        return size


def _dim(tensor: Tensor | None, axis: int) -> float:
    shape = tensor.shape or () if tensor is not None else ()
    dim = shape[axis] if -len(shape) <= axis < len(shape) else None
    return max(dim, 1) if isinstance(dim, int) else _NOMINAL_SIZE


def _operations(node: Node, sizes: _Sizes) -> float:
    op_type, first = node.op_type, node.input(0)
    if op_type in _RELABELS:
        return 1.0
    result = sizes[node.output()]
    if op_type in _PRODUCTS:
        return 2 * result * _dim(first, 0 if node.attributes.get("transA") and op_type != "FusedMatMul" else -1)
    if op_type in _CONVOLUTIONS:
        weight = node.input(_CONVOLUTIONS[op_type])
        return 2 * result * sizes[weight] / _dim(weight, 0)
    if op_type == "ConvTranspose":
        return 2 * sizes[first] * sizes[node.input(1)] / _dim(node.input(1), 0)
    if op_type in _ATTENTION:
        return 4 * sizes[first] * _dim(node.input(1) or first, -2)
    if op_type in _RECURRENT:
        return 2 * sizes[first] / _dim(first, -1) * (sizes[node.input(1)] + sizes[node.input(2)])
    window = node.attributes.get("kernel_shape")
    if isinstance(window, tuple) and all(isinstance(side, int) for side in window):
        return result * min(abs(math.prod(window)), _MOST_ELEMENTS)
    return max(result, 1.0 if op_type in _LOOKUPS else sizes[first], 1.0)
