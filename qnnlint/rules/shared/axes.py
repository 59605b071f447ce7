"""What each open dimension of a model's inputs stands for, and the sizes that the graph itself demands of them."""

import re
from collections.abc import Iterator
from typing import Literal

from qnnlint.model.graph import Dim, Graph, Node, Tensor
from qnnlint.model.values import int_attribute
from qnnlint.ops.attention import GQA, head_size

Role = Literal["batch", "channels", "height", "width", "length", "size"]

# What exporters call a dimension that its author did not name, and qnnlint's own `x[2]`.
_MADE_UP = r"(\[[0-9]+\]|DynamicDimension\.[0-9]+|_dim_?[0-9]+|_axes_[0-9]+|^(unk__|[sud])[0-9]+|^None)$"
_ROLES_BY_NAME: dict[Role, str] = {
    "batch": r"batch|^(n|b|bs)$",
    "channels": r"channel|^c$",
    "height": r"height|^h$",
    "width": r"width|^w$",
    "length": r"seq|token|len|time|frame|sample|phoneme|^t$",
}
_RECURRENT = ("GRU", "LSTM", "RNN")
_MOST_CHANNELS = 4  # of a picture


def is_made_up(dimension: str) -> bool:
    return bool(re.search(_MADE_UP, dimension))


def roles(graph: Graph) -> dict[str, Role]:
    """Of each dimension that the file leaves open, by its name, else by its place."""
    found: dict[str, Role] = {}
    steps = {_size(node.input(0), int_attribute(node, "layout", 0)) for node in graph.nodes_of(*_RECURRENT)}
    for tensor, shape in graph.info.declared_shapes.items():
        for axis, dim in enumerate(shape or ()):
            if isinstance(dim, str) and found.get(dim, "size") == "size":
                by_place = "length" if dim in steps else _by_place(shape or (), axis, named=not is_made_up(dim))
                found[dim] = _by_name(dim) or _by_name(_name_in_outputs(graph, tensor, axis)) or by_place
    return found


def _by_name(dim: Dim) -> Role | None:
    name = dim.lower() if isinstance(dim, str) and not is_made_up(dim) else ""
    return next((role for role, pattern in _ROLES_BY_NAME.items() if re.search(pattern, name)), None)


def _name_in_outputs(graph: Graph, state: Tensor, axis: int) -> Dim:
    """A recurrent state comes out in the shape that it went in, and the output may name what the input does not."""
    sizes = [dim if isinstance(dim, int) else 0 for dim in graph.info.declared_shapes[state] or ()]
    for output in graph.outputs if sum(map(bool, sizes)) == len(sizes) - 1 > 0 else ():
        if [dim if isinstance(dim, int) else 0 for dim in output.shape or ()] == sizes:
            return _size(output, axis)
    return None


def _by_place(shape: tuple[Dim, ...], axis: int, *, named: bool) -> Role:
    rank = len(shape)
    if axis == 0:
        return "batch" if rank > 1 and not named else "size"
    if rank == 4:
        last = shape[3]
        channels_last = isinstance(last, int) and last <= _MOST_CHANNELS and not isinstance(shape[1], int)
        order: tuple[Role, ...] = ("height", "width", "channels") if channels_last else ("channels", "height", "width")
        return order[axis - 1]
    return "length" if rank < 4 else "size"


def demanded_sizes(graph: Graph) -> dict[str, int]:
    """The open dimensions that meet a weight, and so can have one size only."""
    pairs = (pair for node in graph.nodes for pair in _matched_axes(node))
    return {dim: size for dim, size in pairs if isinstance(dim, str) and isinstance(size, int) and size > 0}


def _matched_axes(node: Node) -> Iterator[tuple[Dim, Dim]]:
    x, weight = node.input(0), node.input(1)
    if node.op_type in ("Conv", "ConvInteger") and isinstance(each := _size(weight, 1), int):
        yield _size(x, 1), each * int_attribute(node, "group", 1)
    elif node.op_type in ("ConvTranspose", "BatchNormalization", "InstanceNormalization"):
        yield _size(x, 1), _size(weight, 0)
    elif node.op_type in ("MatMul", "MatMulInteger"):
        yield _size(x, -1), _size(weight, -2)
    elif node.op_type == "Gemm":
        yield _size(x, 1 - int_attribute(node, "transA", 0)), _size(weight, int_attribute(node, "transB", 0))
    elif node.op_type in _RECURRENT:
        yield _size(x, 2), _size(weight, 2)
    elif node.op_type == GQA:
        yield _size(node.input(3), -1), head_size(node)


def _size(tensor: Tensor | None, axis: int) -> Dim:
    shape = (tensor and tensor.shape) or ()
    return shape[axis] if -len(shape) <= axis < len(shape) else None
