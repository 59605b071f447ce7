"""Gather, Scatter and their kin."""

from collections.abc import Sequence

import numpy as np

from tools.differential.builder import Value
from tools.differential.case import Case, generates


def _indices(case: Case, shape: Sequence[int], limits: Sequence[int], dtype: str = "") -> Value:
    """Indices whose last axis cycles through `limits`: constant or not, and sometimes negative."""
    dtype = dtype or case.pick("int64", "int64", "int32")
    if case.chance(0.45):
        return case.input(dtype, shape)
    negative = case.chance(0.3)
    values = [
        case.rng.randrange(-limit * negative, limit) if (limit := limits[n % len(limits)]) else 0
        for n in range(int(np.prod(shape)))
    ]
    return case.constant(np.reshape(values, shape), dtype)


def _data(case: Case, shape: Sequence[int], indices: Value, dtype: str = "") -> Value:
    """Constant only when the indices are not, lest the node be folded."""
    return case.operand(dtype or case.dtype(), shape, constant=0.5 * (indices in case.inputs))


@generates("Gather", weight=3)
def gather(case: Case) -> None:
    shape = case.shape(1)
    axis = case.maybe(case.axis(len(shape)))
    indices = _indices(case, case.shape(0, case.pick(1, 2, 4)), [shape[axis or 0]])
    case.finish([_data(case, shape, indices), indices], axis=axis)


@generates("GatherElements", "ScatterElements", weight=2)
def elements(case: Case) -> None:
    dtype, shape = case.dtype(), case.shape(1)
    axis = case.maybe(case.axis(len(shape)))
    picked = [case.rng.randint(min(1, dim), dim) for dim in shape] if case.chance(0.3) else list(shape)
    picked[axis or 0] = case.pick(1, 2, shape[axis or 0])
    indices = _indices(case, picked, [shape[axis or 0]])
    operands = [_data(case, shape, indices, dtype), indices]
    if case.op_type == "GatherElements":
        case.finish(operands, axis=axis)
    else:
        case.finish([*operands, case.operand(dtype, picked)], axis=axis, reduction=_reduction(case))


def _reduction(case: Case) -> str | None:
    return None if case.opset < 16 else case.maybe("none", "add", "mul", *["max", "min"] * (case.opset >= 18))


@generates("GatherND", weight=2)
def gather_nd(case: Case) -> None:
    shape = case.shape(1)
    batch = case.rng.randrange(len(shape)) if case.opset >= 12 and case.chance(0.3) else 0
    depth = case.rng.randint(1, len(shape) - batch)
    indices = _indices(case, [*shape[:batch], *case.shape(0, 3), depth], shape[batch : batch + depth], "int64")
    case.finish([_data(case, shape, indices), indices], batch_dims=batch or None)


@generates("ScatterND", weight=2)
def scatter_nd(case: Case) -> None:
    dtype, shape, count = case.dtype(), case.shape(1), case.shape(0, 3)
    depth = case.rng.randint(1, len(shape))
    indices = _indices(case, [*count, depth], shape[:depth], "int64")
    operands = [_data(case, shape, indices, dtype), indices, case.operand(dtype, count + shape[depth:])]
    case.finish(operands, reduction=_reduction(case))


@generates("OneHot", weight=1.5)
def one_hot(case: Case) -> None:
    shape = case.shape(0, 5)
    indices = case.input(case.pick("int64", "int64", "int32", case.dtype()), shape)
    depth = case.parameter(case.pick(1, 5, [4]), case.pick("int64", "int64", "int32", "float32", case.dtype(1)))
    dtype = case.dtype(2)
    values = case.weight(dtype, [2]) if case.quantised else case.parameter([0, 1], dtype)
    case.finish([indices, depth, values], axis=case.maybe(case.axis(len(shape) + 1)))


@generates("ArrayFeatureExtractor", weight=0.7)
def feature_extractor(case: Case) -> None:
    dtype, shape = case.dtype(among=["float32", "float64", "int32", "int64"]), case.shape(1)
    picked = case.shape(0, 2)
    indices = _indices(case, picked, shape[-1:], "int64")
    result = [*(shape[:-1] or [1]), int(np.prod(picked))]
    case.finish([_data(case, shape, indices, dtype), indices], domain="ai.onnx.ml", outputs=[(dtype, result)])


@generates("Compress", weight=0.2)
def compress(case: Case) -> None:
    shape = case.shape(1)
    case.finish([case.activation(case.dtype(), shape), case.parameter([1] * shape[0], "bool")], axis=0)


@generates("Unique", weight=0.2)
def unique(case: Case) -> None:
    case.finish([case.activation(case.dtype(), case.shape(1))], outputs=case.pick(1, 4))
