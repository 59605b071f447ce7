"""Computes one node on constant operands.

ONNX's reference operators take longer to import than a whole lint takes to run, so the ops of everyday shape
arithmetic are plain numpy here, and the reference serves the rest.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx

from qnnlint.model.dtypes import DTYPE_CODES
from qnnlint.model.graph import Node
from qnnlint.model.inference.standard import anonymous_proto, find_schema

if TYPE_CHECKING:
    from qnnlint.model.graph import Array

_UFUNCS: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Equal": np.equal,
    "Exp": np.exp,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Log": np.log,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Round": np.rint,
    "Sign": np.sign,
    "Sin": np.sin,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Where": np.where,
}
_RESHAPES = frozenset({"Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity", "Cast", "CastLike"})
# Their cost grows faster than their operands do, or the reference loops over elements in Python.
_MOST_REFERENCE_ELEMENTS = 4096


def evaluate(node: Node, operands: list[Any]) -> list[Array] | None:
    """The node's results, or None if they cannot be computed."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            output = node.outputs[0]
            result = _with_numpy(node, operands) if not node.domain or node.is_qdq else None
            if result is None or output is None:
                return _with_reference(node, operands)
            dtype = onnx.helper.tensor_dtype_to_np_dtype(DTYPE_CODES[output.dtype])
            return [np.asarray(result).astype(dtype, copy=False)]
    except Exception:  # a malformed node can fail in any way that numpy can
        return None


def _with_numpy(node: Node, operands: list[Any]) -> Any:
    op_type = node.op_type
    if op_type in _UFUNCS:
        return _UFUNCS[op_type](*operands)
    shape = output.static_shape if (output := node.output()) is not None else None
    if op_type in _RESHAPES:
        return operands[0].reshape(shape)
    if op_type == "Expand":
        return np.broadcast_to(operands[0], shape or ())
    if op_type == "ConstantOfShape":
        fill = node.attributes.get("value")
        return np.broadcast_to(0 if fill is None else fill.value().reshape(()), shape or ())
    compute = _OTHERS.get(op_type)
    return None if compute is None else compute(node, *operands)


def _divide(node: Node, left: Array, right: Array) -> Any:
    if left.dtype.kind not in "iu":
        return left / right
    return (left - np.fmod(left, right)) // right  # towards zero


def _slice(node: Node, data: Array, *operands: Any) -> Any:
    given = operands or [node.attributes.get(name) for name in ("starts", "ends", "axes")]
    padded: list[Any] = [*given, None, None]
    starts, ends, axes, steps = padded[:4]
    index = [slice(None)] * data.ndim
    for place, (start, end) in enumerate(zip(starts, ends, strict=True)):
        step = 1 if steps is None else int(steps[place])
        index[place if axes is None else axes[place]] = slice(int(start), int(end), step)
    return data[tuple(index)]


def _along_axis(node: Node, data: Array, parameter: Array | None) -> Any:
    if parameter is None:
        return 0.0
    values = parameter.astype(np.float64)
    axis, block = node.attributes.get("axis", 1), node.attributes.get("block_size", 0)
    if values.size == 1:
        return values.reshape(())
    if block:
        return np.take(values, np.arange(data.shape[axis]) // block, axis)
    return values.reshape([-1 if place == axis % data.ndim else 1 for place in range(data.ndim)])


def _dequantize(node: Node, data: Array, scale: Array, zero_point: Array | None = None) -> Any:
    return (data.astype(np.float64) - _along_axis(node, data, zero_point)) * _along_axis(node, data, scale)


def _quantize(node: Node, data: Array, scale: Array, zero_point: Array | None = None) -> Any:
    output = node.output()
    if output is None or output.dtype not in ("uint8", "int8", "uint16", "int16"):
        return None
    steps = np.rint(data.astype(np.float32) / _along_axis(node, data, scale).astype(np.float32))
    bounds = np.iinfo(output.dtype)
    return np.clip(steps + _along_axis(node, data, zero_point), bounds.min, bounds.max)


def _range(node: Node, start: Array, limit: Array, delta: Array) -> Any:
    output = node.output()
    return start + np.arange(output.size or 0 if output else 0) * delta


def _gather_elements(node: Node, data: Array, indices: Array) -> Any:
    axis = node.attributes.get("axis", 0) % data.ndim
    corner = tuple(slice(None if place == axis else size) for place, size in enumerate(indices.shape))
    return np.take_along_axis(data[corner], indices, axis)


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    def compute(node: Node, data: Array, given: Array | None = None) -> Any:
        axes = tuple(node.attributes.get("axes", ()) if given is None else given.reshape(-1).tolist())
        if not axes and node.attributes.get("noop_with_empty_axes"):
            return data
        return function(data, axes or None, keepdims=bool(node.attributes.get("keepdims", 1)))

    return compute


def _triangle(node: Node, data: Array, diagonal: Array | None = None) -> Any:
    return (np.triu if node.attributes.get("upper", 1) else np.tril)(data, 0 if diagonal is None else diagonal.item())


def _cumulative_sum(node: Node, data: Array, axis: Array) -> Any:
    is_plain = not node.attributes.get("exclusive") and not node.attributes.get("reverse")
    return np.cumsum(data, axis.item()) if is_plain else None


_OTHERS: dict[str, Any] = {
    "Concat": lambda node, *parts: np.concatenate(parts, node.attributes.get("axis", 1)),
    "CumSum": _cumulative_sum,
    "DequantizeLinear": _dequantize,
    "Div": _divide,
    "Gather": lambda node, data, indices: np.take(data, indices, node.attributes.get("axis", 0)),
    "GatherElements": _gather_elements,
    "Max": lambda node, *operands: reduce(np.maximum, operands),
    "Min": lambda node, *operands: reduce(np.minimum, operands),
    "Mod": lambda node, left, right: (np.fmod if node.attributes.get("fmod") else np.mod)(left, right),
    "NonZero": lambda node, data: np.array(np.nonzero(np.atleast_1d(data))),
    "Pow": lambda node, base, exponent: np.power(base.astype(np.float64), exponent),
    "QuantizeLinear": _quantize,
    "Range": _range,
    "Reciprocal": lambda node, data: 1 / data,
    "ReduceMax": _reduction(np.max),
    "ReduceMin": _reduction(np.min),
    "ReduceProd": _reduction(np.prod),
    "ReduceSum": _reduction(np.sum),
    "Slice": _slice,
    "Tile": lambda node, data, repeats: np.tile(data, repeats.tolist()),
    "Transpose": lambda node, data: np.transpose(data, node.attributes.get("perm")),
    "Trilu": _triangle,
}


def _with_reference(node: Node, operands: list[Any]) -> list[Array] | None:
    schema = find_schema(node.op_type, node.domain, node.opset)
    if schema is None or any((t.size or 0) > _MOST_REFERENCE_ELEMENTS for t in node.reads() + node.writes()):
        return None
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(anonymous_proto(node, schema), opsets={node.domain: node.opset})
    feeds = {f"i{place}": value for place, value in enumerate(operands) if value is not None}
    return [np.asarray(result) for result in evaluator.run(None, feeds)]
