"""Builds the nodes that would replace one node, with their shapes, without touching the model."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx

from qnnlint.model.dtypes import DTYPE_CODES, DTYPE_NAMES, FLOATS, INTEGERS
from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.model.limits import MAX_VALUE_ELEMENTS
from qnnlint.model.values import Computed, listed, scalar
from qnnlint.rewrites.carriers import COMMON_RANK
from qnnlint.rewrites.edit import NO_FIT, InapplicableError, present, require

if TYPE_CHECKING:
    from qnnlint.model.graph import Array
    from qnnlint.rewrites.site import Site

Dims = tuple[int, ...]
_SHAPE_OPERAND_ELEMENTS = 32
# A Cast to no type raises ValueError.
_REFUSED_BY_ONNX = (
    onnx.defs.SchemaError,
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    ValueError,
)
_INFERRED_AS = {"GreaterOrEqual": "Greater", "LessOrEqual": "Less"}  # these have no inference before opset 16
_AXES_OPERAND_SINCE = {"ReduceSum": 13}


def dims(tensor: Tensor | None, rank: int | None = None) -> Dims:
    """The static shape, which must be of this rank if one is given."""
    shape = present(present(tensor).static_shape)
    require(rank in (None, len(shape)))
    return shape


def size(tensor: Tensor) -> int:
    return math.prod(dims(tensor))


def operand(node: Node, position: int = 0) -> Tensor:
    return present(node.input(position))


def result(node: Node, position: int = 0) -> Tensor:
    return present(node.output(position))


def value(tensor: Tensor | None) -> Array:
    """The elements of a small constant."""
    return present(present(tensor).value())


def number(tensor: Tensor | None) -> float:
    """The one element of a constant."""
    return present(scalar(tensor))


def weights(tensor: Tensor) -> Array:
    """The elements of a constant of any size. Only for use inside `Builder.later`."""
    return present(tensor.value(most=size(tensor)))


def integers(node: Node, name: str, position: int) -> list[int] | None:
    """A list that is an attribute or an operand, by the opset. It may be left out, but not left until run time."""
    found = listed(node, name, position, computed=True)
    return found if node.input(position) is None else present(found)


def around(shape: Dims, axis: int) -> Dims:
    """The shape as three axes: all before `axis`, that axis, and all after."""
    axis %= len(shape)
    return (math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))


def type_code(dtype: str) -> int:
    require(dtype)
    return DTYPE_CODES[dtype]


def numpy_type(dtype: str) -> np.dtype[Any]:
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(type_code(dtype)))


def evaluate(op_type: str, opset: int, operands: Sequence[Array | None], **attributes: Any) -> Array:
    """The first result of a standard op, by ONNX's reference implementation."""
    from onnx.reference import ReferenceEvaluator

    names = ["" if array is None else f"x{position}" for position, array in enumerate(operands)]
    feeds = {name: array for name, array in zip(names, operands, strict=True) if name}
    node = onnx.helper.make_node(op_type, names, ["y"], **attributes)
    declared = [onnx.ValueInfoProto(name=name) for name in (*feeds, "y")]
    graph = onnx.helper.make_graph([node], "one-op", declared[:-1], declared[-1:])
    try:
        outputs: Any = ReferenceEvaluator(graph, opsets={"": opset}).run(None, feeds)
    except Exception as error:  # the reference ops have no one way of refusing their operands
        raise InapplicableError from error
    return np.asarray(outputs[0])


class Deferred(Computed):
    """A new constant. A lint only asks whether a fix exists, so the elements wait until they are needed."""

    def load(self) -> Array | None:
        try:
            with np.errstate(all="ignore"):
                return super().load()
        except NO_FIT:
            return None


class Builder:
    """Collects the nodes that replace one node.

    `b.Add(x, 1)` adds a node and returns its result. Plain numbers take the type of the last tensor among the operands,
    and keyword arguments are attributes.
    """

    def __init__(self, site: Site) -> None:
        self.site = site
        self.opset = site.graph.info.opsets.get("", 0)
        self.nodes: list[Node] = []
        self._reshaped_from: dict[Tensor, Tensor] = {}

    def __getattr__(self, op_type: str) -> Callable[..., Tensor]:
        if not onnx.defs.has(op_type):
            raise AttributeError(f"ONNX has no op called {op_type}")
        return partial(self.op, op_type)

    def later(self, dtype: str, shape: Sequence[int], compute: Callable[[], Any]) -> Tensor:
        def load() -> Array:
            elements = np.asarray(compute())
            require(elements.size == math.prod(shape))
            return elements.astype(numpy_type(dtype), copy=False).reshape(shape)

        return Tensor("", dtype, tuple(map(int, shape)), stored=True, source=Deferred(load))

    def constant(self, elements: Any, dtype: str = "int64") -> Tensor:
        return self.later(dtype, np.shape(elements), lambda: elements)

    def op(self, op_type: str, *operands: Any, **attributes: Any) -> Tensor:
        return self.many(op_type, 1, *operands, **attributes)[0]

    def many(self, op_type: str, count: int, *operands: Any, **attributes: Any) -> list[Tensor]:
        """Add a standard op with `count` results. An op on constants gives a constant instead."""
        like = next((item.dtype for item in reversed(operands) if isinstance(item, Tensor)), "float32")
        inputs = [item if item is None or isinstance(item, Tensor) else self.constant(item, like) for item in operands]
        attributes = {name: item for name, item in attributes.items() if item is not None and item != ()}
        names = ["" if tensor is None else f"x{position}" for position, tensor in enumerate(inputs)]
        require(not any(isinstance(item, Tensor | Graph) for item in attributes.values()))
        proto = onnx.helper.make_node(op_type, names, [f"y{position}" for position in range(count)], **attributes)
        outputs = self._infer(proto, inputs)
        if (
            count == 1
            and op_type != "DequantizeLinear"
            and all(tensor is None or _is_foldable(tensor) for tensor in inputs)
        ):

            def fold() -> Array:
                return evaluate(op_type, self.opset, [None if x is None else weights(x) for x in inputs], **attributes)

            return [self.later(outputs[0].dtype, dims(outputs[0]), fold)]
        attributes = {name: tuple(item) if isinstance(item, list) else item for name, item in attributes.items()}
        self.nodes.append(Node("", op_type, tuple(inputs), tuple(outputs), attributes, opset=self.opset, proto=proto))
        return outputs

    def same(self, node: Node, operands: Sequence[Tensor | None], *forms: tuple[str, Dims]) -> list[Tensor]:
        """The very same op, of any domain, on other operands. Its results have their old forms unless given."""
        require(not node.subgraphs)
        outputs = [Tensor("", *form) for form in forms] or [Tensor("", x.dtype, x.shape) for x in node.writes()]
        require(len(outputs) == len(node.outputs))
        self.nodes.append(replace(node, name="", inputs=tuple(operands), outputs=tuple(outputs), caller=None))
        return outputs

    def like(self, node: Node, *operands: Any, **changes: Any) -> list[Tensor]:
        """The same standard op on other operands. An attribute that is changed to None is dropped."""
        require(not node.domain and not node.subgraphs)
        return self.many(node.op_type, len(node.outputs), *operands, **{**node.attributes, **changes})

    def convert(self, op_type: str, x: Tensor, scale: Tensor, zero: Tensor, axis: int | None = None) -> Tensor:
        """A Q or DQ, which is never folded. Where the opset lacks the form, it is the runtime's own op."""
        since = 21 if zero.dtype.endswith("16") else 10 if axis is None else 13
        domain, opset = ("", self.opset) if self.opset >= since else ("com.microsoft", 1)
        attributes: dict[str, Any] = {} if axis is None else {"axis": axis}
        proto = onnx.helper.make_node(op_type, ["x0", "x1", "x2"], ["y0"], domain=domain, **attributes)
        output = Tensor("", zero.dtype if op_type == "QuantizeLinear" else scale.dtype, dims(x))
        self.nodes.append(Node("", op_type, (x, scale, zero), (output,), attributes, domain, opset, proto=proto))
        return output

    def _infer(self, proto: onnx.NodeProto, inputs: Sequence[Tensor | None]) -> list[Tensor]:
        named = {name: tensor for name, tensor in zip(proto.input, inputs, strict=True) if tensor is not None}
        types = {name: onnx.helper.make_tensor_type_proto(type_code(t.dtype), dims(t)) for name, t in named.items()}
        # Only shape-like operands decide a result's shape, and those are never costly to compute.
        known = {
            name: onnx.numpy_helper.from_array(value(tensor), name)
            for name, tensor in list(named.items())[1:]
            if tensor.constant
            and size(tensor) <= _SHAPE_OPERAND_ELEMENTS
            and (tensor.dtype == "int64" or proto.op_type in ("Resize", "Upsample", "OneHot", "Slice"))
            and not proto.op_type.startswith("Gather")
        }
        try:
            schema = onnx.defs.get_schema(_INFERRED_AS.get(proto.op_type, proto.op_type), self.opset)
            inferred = onnx.shape_inference.infer_node_outputs(schema, proto, types, known)
        except _REFUSED_BY_ONNX as error:
            raise InapplicableError from error
        outputs = []
        for name in proto.output:
            found = present(inferred.get(name)).tensor_type
            require(found.elem_type)
            require(found.HasField("shape") and all(dim.HasField("dim_value") for dim in found.shape.dim))
            outputs.append(Tensor("", DTYPE_NAMES[found.elem_type], tuple(dim.dim_value for dim in found.shape.dim)))
        return outputs

    # Ops that are often no-ops, or whose form depends on the opset.

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        if x.dtype == dtype:
            return x
        if _is_foldable(x):
            return self.later(dtype, dims(x), lambda: weights(x))
        if x.dtype == "uint8" and dtype in FLOATS:
            x = self.cast(x, "int32")  # HTP's own Cast of these takes them for booleans
        if x.dtype in FLOATS and dtype in INTEGERS and dtype != "int32":
            # HTP merges two Casts in a row into one that rounds. The Max keeps them apart.
            x = self.Max(self.cast(x, "int32"), 1 - 2**31)
        return self.Cast(x, to=type_code(dtype))

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        shape = tuple(shape)
        if dims(x) == shape:
            return x
        x = self._reshaped_from.get(x, x)
        require(0 < math.prod(shape) == size(x))
        if dims(x) == shape:
            return x
        if _is_foldable(x):
            return self.later(x.dtype, shape, lambda: weights(x))
        reshaped = self.Reshape(x, self.constant(shape))
        self._reshaped_from[reshaped] = x
        return reshaped

    def transpose(self, x: Tensor, order: Sequence[int]) -> Tensor:
        require(len(order) == len(dims(x)))
        moved = [axis for axis in order if dims(x)[axis] != 1]
        if moved == sorted(moved):
            return self.reshape(x, [dims(x)[axis] for axis in order])
        return self.Transpose(x, perm=list(order))

    def expand(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return self.reshape(x, shape) if size(x) == math.prod(shape) else self.Expand(x, self.constant(shape))

    def slice(self, x: Tensor, axis: int, start: int, stop: int, step: int = 1) -> Tensor:
        require(-len(dims(x)) <= axis < len(dims(x)))
        if range(start, stop, step) == range(dims(x)[axis]):
            return x
        if self.opset < 10:
            require(step == 1)
            return self.Slice(x, starts=[start], ends=[stop], axes=[axis])
        return self.Slice(x, *(self.constant([bound]) for bound in (start, stop, axis, step)))

    def take(self, x: Tensor, axis: int, indices: Any) -> Tensor:
        """Pick along an axis by a flat list of indices: a Slice where they are evenly spaced."""
        indices = np.ravel(indices)
        require(len(indices))
        step = int(indices[1] - indices[0]) if len(indices) > 1 else 1
        if step > 0 and (np.diff(indices) == step).all():
            return self.slice(x, axis, int(indices[0]), int(indices[-1]) + 1, step)
        return self.Gather(x, self.constant(indices, "int32"), axis=axis)

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return parts[0] if len(parts) == 1 else self.Concat(*parts, axis=axis)

    def reduce(self, op_type: str, x: Tensor, axes: Sequence[int]) -> Tensor:
        """A reduction that keeps its axes. It must leave a lone element as it is, as a sum or maximum does."""
        require(all(-len(dims(x)) <= axis < len(dims(x)) for axis in axes))
        axes = [axis % len(dims(x)) for axis in axes if dims(x)[axis] != 1]
        if not axes:
            return x
        if self.opset >= _AXES_OPERAND_SINCE.get(op_type, 18):
            return self.op(op_type, x, self.constant(axes))
        return self.op(op_type, x, axes=axes)

    def clip(self, x: Tensor, low: float, high: float) -> Tensor:
        return self.Clip(x, low, high) if self.opset >= 11 else self.Clip(x, min=float(low), max=float(high))

    def scale(self, x: Tensor, factor: float) -> Tensor:
        return x if factor == 1 else self.Mul(x, factor)

    def finish(self, node: Node, results: Sequence[Tensor | None]) -> list[Node]:
        """The nodes as a replacement for `node`: `results` are converted to its outputs' forms and become them."""
        renamed: dict[Tensor | None, Tensor] = {}
        for position, output in enumerate(node.outputs):
            made = results[position] if position < len(results) else None
            if output is None or not self.site.is_read(output):
                continue
            made = present(made)
            sized = output.static_shape is not None  # if not, the rewrite knows more than the model did
            if sized and made.dtype == "int64" and len(dims(output)) > COMMON_RANK and dims(made) != dims(output):
                made = self.cast(made, "int32")  # HTP crashes on an int64 Reshape to rank 5
            made = self.cast(self.reshape(made, dims(output)) if sized else made, output.dtype or made.dtype)
            if not sized or made in renamed or not any(made in other.outputs for other in self.nodes):
                source, made = made, Tensor("", made.dtype, made.shape)
                proto = onnx.helper.make_node("Identity", ["x0"], ["y0"])
                self.nodes.append(Node("", "Identity", (source,), (made,), opset=self.opset, proto=proto))
            renamed[made] = output
        for other in self.nodes:
            other.inputs = tuple(renamed.get(tensor, tensor) for tensor in other.inputs)
            other.outputs = tuple(renamed.get(tensor, tensor) for tensor in other.outputs)
        return needed_for(node, self.nodes)


def needed_for(node: Node, replacement: Sequence[Node]) -> list[Node]:
    """A replacement without the nodes that none of the outputs depends on."""
    needed, kept = set(node.writes()), []
    for other in reversed(replacement):
        if needed.intersection(other.outputs):
            needed.update(other.reads())
            kept.append(other)
    return kept[::-1]


def _is_foldable(tensor: Tensor) -> bool:
    return tensor.constant and (tensor.stored or size(tensor) <= MAX_VALUE_ELEMENTS)
