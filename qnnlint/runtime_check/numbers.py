"""Compares two results, and says when the difference is a fault."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from qnnlint.model.dtypes import FLOATS
from qnnlint.ops.attention import is_present
from qnnlint.runtime_check.observations import Comparison
from qnnlint.wording import count, percent

if TYPE_CHECKING:
    from qnnlint.model.graph import Array, Graph, Node, Tensor

_FP16_SMALLEST_NORMAL = 2.0**-14
_NOISE_AROUND_ZERO = 1e-3  # fp16's rounding of unit-sized terms that should cancel
_QUANTISATION_STEPS = 1.5  # two right answers may round to neighbouring steps
_FLIPPED_DECISIONS = 0.1  # the share of indices or booleans that fp16 rounding may change
_RANDOM = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial")


def compare(name: str, expected: Array, actual: Array) -> Comparison:
    if expected.shape != actual.shape:
        return Comparison(name, problem=f"shape {list(actual.shape)} where {list(expected.shape)} is expected")
    discrete = expected.dtype.kind in "biuOSU"
    mismatched = (float(np.mean(expected != actual)) if expected.size else 0.0) if discrete else None
    if expected.dtype.kind in "OSU" or actual.dtype.kind in "OSU":
        return Comparison(
            name, mismatched=float(np.mean(expected.astype(str) != actual.astype(str)) if expected.size else 0)
        )

    want, got = expected.astype(np.float64).ravel(), actual.astype(np.float64).ravel()
    nan = int(np.count_nonzero(np.isnan(got) & ~np.isnan(want)))
    inf = int(np.count_nonzero(np.isinf(got) & (got != want)))
    lost = int(np.count_nonzero(~np.isfinite(want) & np.isfinite(got)))
    problem = f"{count(lost, 'finite element')} where NaN or Inf is expected" if lost else ""
    finite = np.isfinite(want) & np.isfinite(got)
    if want.size and not finite.any():
        return Comparison(name, nan=nan, inf=inf, problem=problem)

    # Scaled to at most 1, so that no square overflows.
    scale = float(max(np.abs(want[finite]).max(initial=0), np.abs(got[finite]).max(initial=0))) or 1.0
    want, got = want[finite] / scale, got[finite] / scale
    error = np.abs(got - want)
    want_length, got_length, error_length = (float(np.linalg.norm(vector)) for vector in (want, got, error))
    lengths = want_length * got_length
    return Comparison(
        name,
        cosine=max(-1.0, min(1.0, float(want @ got) / lengths)) if lengths else float(not error_length),
        max_error=min(float(error.max(initial=0)) * scale, np.finfo(float).max),
        mean_error=min(float(error.mean()) * scale, np.finfo(float).max) if error.size else 0.0,
        relative_error=error_length / want_length if want_length else None if error_length else 0.0,
        nan=nan,
        inf=inf,
        mismatched=mismatched,
        problem=problem,
    )


def _downstream(graph: Graph, tensors: set[Tensor]) -> set[Tensor]:
    reached = set(tensors)
    for node in graph.nodes:
        if node.op_type not in ("Shape", "Size") and not reached.isdisjoint(node.reads()):
            reached.update(node.writes())
    return reached


def _is_random(node: Node) -> bool:
    return node.op_type in _RANDOM or any(inner.op_type in _RANDOM for body in node.subgraphs for inner in body.walk())


class Judge:
    """Knows, for each tensor of a graph, how closely two right answers agree."""

    def __init__(self, graph: Graph, min_cosine: float) -> None:
        self._graph = graph
        self._min_cosine = min_cosine
        # The cosine is blind to scale, so the error is held to the distance that the same angle makes.
        self._tolerance = math.sqrt(2 - 2 * min_cosine)
        self._tensors = {tensor.name: tensor for node in graph.nodes for tensor in node.writes()}
        floats = {tensor for tensor in (*graph.inputs, *self._tensors.values()) if tensor.dtype in FLOATS}
        self._rounded = _downstream(graph, {tensor for tensor in floats if not tensor.constant})
        self._random = _downstream(graph, {out for node in graph.nodes if _is_random(node) for out in node.writes()})

    def is_random(self, name: str) -> bool:
        return self._tensors.get(name) in self._random

    def weigh(
        self, name: str, expected: Array, actual: Array, *, peak: float = 0.0, in_steps: bool = True
    ) -> tuple[Comparison, str]:
        """The comparison, and its fault in words; empty when there is none.

        `peak` is the largest value on any sample: an error that is small beside it is no fault where all is quiet.
        `in_steps` says that both sides are quantised alike, and so may round to neighbouring steps.
        """
        tensor = self._tensors.get(name)
        producer = self._graph.producer(tensor) if in_steps else None
        floor = _FP16_SMALLEST_NORMAL
        if producer is not None and producer.op_type == "QuantizeLinear":
            # Quantised values are amounts, not labels, and their zero point would flatter the cosine.
            zero = _parameter(producer, 2)
            centre = float(zero.mean()) if zero is not None else 0.0
            expected, actual = expected.astype(np.float64) - centre, actual.astype(np.float64) - centre
            floor = _QUANTISATION_STEPS
        elif producer is not None and producer.is_qdq and (step := _parameter(producer, 1)) is not None:
            floor = _QUANTISATION_STEPS * float(step.max())
        if expected.ndim == 4 and expected.shape == actual.shape and is_present(self._graph, tensor):
            actual = np.where(_filled(expected), actual, 0)
        comparison = compare(name, expected, actual)
        scalar = expected.size == 1
        fault = self.fault(comparison, max(floor, peak * (self._tolerance if scalar else self._tolerance**2 / 2)))
        if scalar and fault.startswith("cosine"):
            fault = f"{actual.item():.4g} where {expected.item():.4g} is expected"
        return comparison, fault

    def fault(self, found: Comparison, floor: float = _FP16_SMALLEST_NORMAL) -> str:
        """Errors up to `floor` are no fault, however small the values."""
        flips = _FLIPPED_DECISIONS if self._tensors.get(found.name) in self._rounded else 0.0
        if found.nan or found.inf:
            kinds = [f"{number:,} {word}" for number, word in ((found.nan, "NaN"), (found.inf, "Inf")) if number]
            return f"{' and '.join(kinds)} that should not be there"
        if found.problem:
            return found.problem
        if found.mismatched is not None:
            return f"{percent(found.mismatched)} of elements differ" if found.mismatched > flips else ""
        if found.cosine is None or found.max_error is None or found.max_error <= floor:
            return ""
        if found.relative_error is None:
            return f"values up to {found.max_error:.3g} where all are 0" if found.max_error > _NOISE_AROUND_ZERO else ""
        if found.cosine < self._min_cosine or found.relative_error > self._tolerance:
            return f"cosine {found.cosine:.4f}, relative error {found.relative_error:.1%}"
        return ""


def _filled(cache: Array) -> Array:
    """The slots of a cache up to the last one in use. The CPU zeroes the rest, and HTP leaves them as they were."""
    used = np.asarray(cache.any(axis=(1, 3), keepdims=True))
    return np.logical_or.accumulate(used[:, :, ::-1], axis=2)[:, :, ::-1]


def _parameter(node: Node, position: int) -> Array | None:
    tensor = node.input(position)
    value = tensor.value() if tensor is not None else None
    return value.astype(np.float64) if value is not None and value.size else None
