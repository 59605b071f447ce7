"""Runs drafts on the same inputs, and says how far their results differ."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import onnx

from qnnlint.fix.running import Answer, Runs, one_by_one
from qnnlint.fix.samples import Samples
from qnnlint.model.graph import Graph
from qnnlint.model.model_file import open_model
from qnnlint.runtime_check.numbers import Judge
from qnnlint.runtime_check.observations import Comparison
from qnnlint.target import Target
from qnnlint.wording import percent

if TYPE_CHECKING:
    from qnnlint.fix.running import Steps
    from qnnlint.model.graph import Array

ONNX_REFERENCE = "ONNX's reference implementation"

# "Within rounding", as a relative error: the length of the difference over that of the result.
_FLOAT32_ROUNDING = 1e-4
_FLOAT16_ROUNDING = 1e-2
_QUANTISED_ROUNDING = 2e-2  # a value that rounds to the next step spreads through the layers after it
_SAFE_FLIPS = 0.01  # the share of indices or booleans that rounding may change
_UNSAFE_COSINE = 0.9
_UNSAFE_FLIPS = 0.1
_MOST_SAMPLES = 16  # every draft runs on these
_MOST_ELEMENTS = 1 << 31  # in one computed tensor
_MOST_REFERENCE_COMPUTE = 1e9  # ONNX's reference implementation is Python


class Difference(NamedTuple):
    """The worst of each figure over all outputs."""

    cosine: float = 1.0
    max_error: float = 0.0
    relative_error: float = 0.0
    mismatched: float = 0.0  # the share of integers and booleans that differ

    def merged(self, other: Difference) -> Difference:
        return Difference(min(self.cosine, other.cosine), *map(max, self[1:], other[1:]))


class Verifier:
    def __init__(self, graph: Graph, compute: float, samples: Samples, runs: Runs) -> None:
        """`graph` is the original model, and `compute` its estimated operations."""
        self._graph = graph
        self._compute = compute
        self._samples = samples
        self._runs = runs
        self._answers: dict[tuple[Path, bool], Answer] = {}

    @cached_property
    def _judge(self) -> Judge:
        nodes = list(self._graph.walk())
        tolerance = _FLOAT32_ROUNDING
        if any(x.dtype in ("float16", "bfloat16") for node in nodes for x in node.writes()):
            tolerance = _FLOAT16_ROUNDING
        if any("Quantize" in node.op_type or node.op_type.startswith("QLinear") for node in nodes):
            tolerance = _QUANTISED_ROUNDING
        return Judge(self._graph, 1 - tolerance**2 / 2)

    @cached_property
    def _largest(self) -> tuple[int, str]:
        """The computed tensor with the most elements, as far as its sizes are known, and its name."""
        tensors = [x for node in self._graph.walk() for x in node.writes()]
        sizes = (math.prod(dim for dim in x.shape or () if isinstance(dim, int)) for x in tensors)
        return max(zip(sizes, (x.name for x in tensors), strict=True), default=(0, ""))

    def answer(self, path: Path, target: Target | None = None) -> Answer:
        key = (path, target is None)
        if key not in self._answers:
            elements, name = self._largest
            if elements > _MOST_ELEMENTS:
                self._answers[key] = Answer(None, f"'{name}' has {elements:,} elements, which is too many to compute")
            else:
                given = self._samples.for_verifying
                steps = given.steps[: 1 if target else _MOST_SAMPLES]
                self._answers[key] = self.run(path, steps, given.state, target)
        return self._answers[key]

    def run(self, path: Path, steps: Steps, state: Mapping[str, str], target: Target | None = None) -> Answer:
        steps = fitted(steps, path)
        found = self._runs.of(path, steps, state, target)
        if found.outputs is None and target is None and max(self._compute, self._largest[0]) <= _MOST_REFERENCE_COMPUTE:
            return one_by_one(lambda _, feeds, __: _by_reference(path, feeds, found), path, steps, state, None)
        return found

    def weigh(self, expected: Steps, actual: Steps, *, safe: bool) -> tuple[Difference, str]:
        """How far two models' results are apart on the samples that both ran, and in words if that is too far."""
        total, faults = Difference(), []
        pairs = zip(expected, actual, strict=False)
        for name, want, got in ((name, ours[name], theirs[name]) for ours, theirs in pairs for name in ours):
            if self._judge.is_random(name):
                continue
            if max(want.ndim, got.ndim) > 5 and want.size == got.size:
                got = got.reshape(want.shape)
            found, fault = self._judge.weigh(name, want, got)
            cosine = 1.0 if found.cosine is None or (not fault and found.relative_error is None) else found.cosine
            figures = (found.max_error, found.relative_error, found.mismatched)
            total = total.merged(Difference(cosine, *(figure or 0.0 for figure in figures)))
            fault = _too_far(found, fault, safe=safe)
            faults += [f"output {name}: {fault}"] if fault else []
        return total, next(iter(faults), "")


def fitted(steps: Steps, path: Path) -> list[dict[str, Array]]:
    """The same values, in the form that a model with a narrowed interface takes."""
    declared = {value.name: value.type.tensor_type for value in open_model(path).proto.graph.input}

    def fit(array: Array, wanted: Any) -> Array:
        if wanted is None or array.dtype.kind in "OSU":
            return array
        if wanted.HasField("shape") and len(wanted.shape.dim) != array.ndim:
            array = array.reshape([dim.dim_value for dim in wanted.shape.dim])
        return array.astype(onnx.helper.tensor_dtype_to_np_dtype(wanted.elem_type), copy=False)

    return [{name: fit(array, declared.get(name)) for name, array in feeds.items()} for feeds in steps]


def _too_far(found: Comparison, beyond_rounding: str, *, safe: bool) -> str:
    if found.mismatched is not None and found.mismatched > (_SAFE_FLIPS if safe else _UNSAFE_FLIPS):
        return f"{percent(found.mismatched)} of elements differ"
    broken = found.nan or found.inf or found.problem or (found.cosine or 0) < _UNSAFE_COSINE
    return beyond_rounding if safe or broken else ""


def _by_reference(path: Path, feeds: Mapping[str, Array], failed: Answer) -> Answer:
    """For a model that the CPU provider cannot run, such as one that lacks a kernel there."""
    from onnx.reference import ReferenceEvaluator

    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            evaluator = ReferenceEvaluator(onnx.load(path))
            outputs: Any = evaluator.run(None, dict(feeds))
            named = dict(zip(evaluator.output_names, map(np.asarray, outputs), strict=True))
    except Exception:  # it raises whatever its numpy code does
        return failed
    return Answer(named, failed.problem, ONNX_REFERENCE)
