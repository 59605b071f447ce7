"""One output over many samples: the measures that suit it, at their worst and their median."""

from __future__ import annotations

import math
import re
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qnnlint.model.values import int_attribute, is_op
from qnnlint.ops.traits import MOVES
from qnnlint.runtime_check.observations import AWKWARD, Comparison

if TYPE_CHECKING:
    from qnnlint.model.graph import Array, Graph, Node
    from qnnlint.runtime_check.numbers import Judge
    from qnnlint.schemas.accuracy import AccuracyFigures, Against, OutputAccuracy

    Series = Sequence[Mapping[str, Array]]

_PASSED_THROUGH = MOVES | {"Cast", "DequantizeLinear", "QuantizeLinear", "ReduceMean"}


class Measure(NamedTuple):
    """One output on one sample."""

    step: int
    sample: str
    comparison: Comparison
    fault: str
    scalar: bool
    agreement: float | None

    @property
    def is_awkward(self) -> bool:
        return self.sample == AWKWARD

    @property
    def badness(self) -> tuple[bool, bool, bool, float]:
        """A fault on ordinary inputs says more than one on awkward ones."""
        found = self.comparison
        size = max(1 - (1.0 if found.cosine is None else found.cosine), (found.relative_error or 0) ** 2 / 2)
        size = found.mismatched or (found.max_error or 0 if self.scalar else size)
        broken = bool(found.nan or found.inf or found.problem)
        return bool(self.fault) and not self.is_awkward, bool(self.fault), broken, size


class Summary(NamedTuple):
    name: str
    against: Against
    measures: list[Measure]

    @property
    def worst(self) -> Measure:
        return max(self.measures, key=lambda measure: measure.badness)

    def to_json(self) -> OutputAccuracy:
        agreements = [measure.agreement for measure in self.measures if measure.agreement is not None]
        return {
            "name": self.name,
            "comparison": self.against,
            "worst": self._figures(min, max),
            "median": self._figures(statistics.median, statistics.median),
            "worst_sample": self.worst.sample,
            "fault": self.worst.fault,
            "faulty_samples": sum(bool(measure.fault) for measure in self.measures),
            "changed_samples": sum(share < 1 for share in agreements) if agreements else None,
        }

    def _figures(
        self, of_merits: Callable[[list[float]], float], of_errors: Callable[[list[float]], float]
    ) -> AccuracyFigures:
        def chosen(choose: Callable[[list[float]], float], figures: list[float | None]) -> float | None:
            known = [figure for figure in figures if figure is not None]
            return choose(known) if known else None

        vectors = [m.comparison for m in self.measures if not m.scalar and m.comparison.mismatched is None]
        noise = chosen(of_errors, [found.relative_error for found in vectors])
        return {
            # Values that should all be zero have no direction.
            "cosine": chosen(of_merits, [found.cosine for found in vectors if found.relative_error is not None]),
            "sqnr_db": -20 * math.log10(noise) if noise else None,
            "max_error": chosen(of_errors, [measure.comparison.max_error for measure in self.measures]),
            "agreement": chosen(of_merits, [measure.agreement for measure in self.measures]),
        }


def summarise(
    graph: Graph, judge: Judge, against: Against, samples: Sequence[str], expected: Series, actual: Series
) -> list[Summary]:
    """Each output that both sides have, over the samples that both ran."""
    ran = range(min(len(expected), len(actual)))
    peaks: dict[str, float] = {}
    for step in ran if len(ran) > 1 else ():
        for name, values in expected[step].items():
            if values.dtype.kind == "f":
                peaks[name] = max(peaks.get(name, 0), float(np.abs(values[np.isfinite(values)]).max(initial=0)))
    summaries: dict[str, Summary] = {}
    for step in ran:
        wanted = expected[step]
        for name, got in actual[step].items():
            want = wanted.get(name)
            if want is None or judge.is_random(name):
                continue
            if samples[step] == AWKWARD and (against != "backend" or _is_undefined(want)):
                continue
            if max(want.ndim, got.ndim) > 5 and want.size == got.size:
                got = got.reshape(want.shape)  # --fix has lowered the output's rank
            peak = 1.0 if want.size == 1 and is_op(_maker(graph, name), "Sigmoid") else peaks.get(name, 0)
            found, fault = judge.weigh(name, want, got, peak=peak, in_steps=against == "backend")
            agreement = _agreement(graph, name, want, got) if found.mismatched is None else 1 - found.mismatched
            measure = Measure(step, samples[step], found, fault, want.size == 1, agreement)
            summaries.setdefault(name, Summary(name, against, [])).measures.append(measure)
    return list(summaries.values())


def _is_undefined(values: Array) -> bool:
    """Awkward values may lie outside what the model is meant for, as silence does before a division by its length."""
    return values.dtype.kind == "f" and not np.isfinite(values).all()


def _agreement(graph: Graph, name: str, want: Array, got: Array) -> float | None:
    """The share of decisions that are the same, for an output that holds probabilities or class scores."""
    if want.shape != got.shape or want.dtype.kind != "f" or not want.size:
        return None
    node = _maker(graph, name)
    op_type = node.op_type if node else ""
    if op_type == "Sigmoid":
        return float(np.mean((want > 0.5) == (got > 0.5)))
    axis = 1 if want.ndim == 4 else -1
    if node is not None and op_type in ("Softmax", "LogSoftmax"):
        axis = int_attribute(node, "axis", -1) if node.writes()[0].shape == want.shape else -1
    elif not (re.search("logit|score|prob", name, re.IGNORECASE) or (op_type == "Gemm" and want.ndim == 2)):
        return None
    return float(np.mean(want.argmax(axis) == got.argmax(axis))) if want.ndim and want.shape[axis] > 1 else None


def _maker(graph: Graph, name: str) -> Node | None:
    node = graph.producer(next((x for x in graph.outputs if x.name == name), None))
    while node is not None and node.op_type in _PASSED_THROUGH:
        node = graph.producer(node.input(0))
    return node
