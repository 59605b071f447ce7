"""Ranks the places where a quantised model loses accuracy, and lifts the fewest that bring it to `--min-cosine`."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qnnlint.errors import QnnlintError
from qnnlint.fix.precision.overrides import overrides_of
from qnnlint.fix.precision.plan import ACTIVATIONS, DESCRIPTIONS, FLOAT, RESIDUAL, WEIGHTS, Lift, Plan, lifts_for
from qnnlint.fix.precision.requantise import requantise
from qnnlint.fix.score import Score
from qnnlint.fix.verify import fitted
from qnnlint.model.dtypes import DTYPE_BITS, FLOATS
from qnnlint.ops.quantisation import is_dq
from qnnlint.ort.verdict import IO_OFFLOAD
from qnnlint.rules.registry import registry
from qnnlint.runtime_check.accuracy import cases_of
from qnnlint.runtime_check.figures import Summary, summarise
from qnnlint.runtime_check.layers.quantisation import Losses
from qnnlint.runtime_check.numbers import Judge
from qnnlint.runtime_check.samples import Sample, SampleSet
from qnnlint.runtime_check.trials import OutOfTimeError, Trials

if TYPE_CHECKING:
    from pathlib import Path

    from qnnlint.config.settings import Settings
    from qnnlint.fix.files import Drafts
    from qnnlint.fix.running import Runs
    from qnnlint.model.graph import Array, Node
    from qnnlint.runtime_check.reference import Reference
    from qnnlint.schemas.fixes import AppliedFix, RaisedPrecision

_MOST_RANKED_SAMPLES = 8
_NEGLIGIBLE = 1e-3  # losses that add up to this share of all are not weighed on further samples
_LEAST_COST = 0.2  # of a change that widens no further layer
_COMPUTE_COST = 0.1  # of a layer with the mean compute, beside the 1 that any layer costs
_MOST_ATTEMPTS = 12


class Outcome(NamedTuple):
    score: Score
    applied: list[AppliedFix]
    report: RaisedPrecision


class _Trial(NamedTuple):
    draft: Path
    summaries: list[Summary]

    @property
    def passes(self) -> bool:
        return not any(summary.worst.fault for summary in self.summaries)

    @property
    def error(self) -> float:
        return max(
            (np.inf if broken else size for *_, broken, size in (s.worst.badness for s in self.summaries)), default=0
        )

    @property
    def cosine(self) -> float | None:
        cosines = (summary.to_json()["worst"]["cosine"] for summary in self.summaries)
        return min((cosine for cosine in cosines if cosine is not None), default=None)


class PrecisionSearch:
    def __init__(
        self,
        start: Score,
        reference: Reference,
        given: SampleSet,
        drafts: Drafts,
        settings: Settings,
        runs: Runs,
        progress: Callable[[str], None],
    ) -> None:
        self._start = start
        self._graph = start.context.graph
        self._reference = reference
        self._drafts = drafts
        self._settings = settings
        self._runs = runs
        self._progress = progress
        self._judge = Judge(self._graph, settings.data.min_cosine)
        steps = fitted(given.steps, start.path)
        first = runs.of(start.path, steps, given.state, None, settings.data.sample_seconds)
        if first.outputs is None:
            raise QnnlintError(f"--reference: the model does not run on the CPU: {first.problem}")
        self._actual = first.results
        samples = [Sample(sample.name, feeds) for sample, feeds in zip(given.samples, steps, strict=True)]
        self._given = replace(given, samples=samples[: len(first.results)])
        self._expected = reference.run(given.steps[: len(first.results)], given.state)
        self._before = self._trial(start.path, first.results)

    def run(self, earlier: Outcome | None = None) -> Outcome | None:
        """None when the model was accurate enough from the start. `earlier` is a search before other fixes."""
        if earlier is None:
            return None if self._before.passes else self._search()
        score, applied, now = (
            self._outcome(self._start, self._before, None, "") if self._before.passes else self._search()
        )
        then = earlier.report
        now["cosine_before"], now["overrides"] = then["cosine_before"], then["overrides"] | now["overrides"]
        now["float_nodes"] = list(dict.fromkeys([*then["float_nodes"], *now["float_nodes"]]))
        merged = {entry["id"]: entry for entry in earlier.applied}
        for entry in applied:
            same = merged.setdefault(entry["id"], entry)
            same["nodes"] = list(dict.fromkeys([*same["nodes"], *entry["nodes"]]))
        return Outcome(score, list(merged.values()), now)

    def _search(self) -> Outcome:
        if not self._settings.data.search_budget:
            return self._outcome(self._start, self._before, None, "--search-seconds is 0")
        if any(node.caller for node in self._graph.nodes):
            return self._outcome(self._start, self._before, None, "the model's local functions must be inlined first")
        try:
            self._losses, lifts = self._rank()
        except OutOfTimeError:
            return self._outcome(
                self._start, self._before, None, "--search-seconds ran out before the layers were weighed"
            )
        lifts = self._without_refused(lifts)
        for _ in range(_MOST_ATTEMPTS):
            chosen, trial = self._fewest(lifts)
            score = self._score(trial.draft)
            if not (worse := score.worse_than(self._start)):
                return self._outcome(score, trial, self._plan(chosen), "no further layer can be raised to any effect")
            refused = self._refused(score, chosen) or self._splitting(chosen)
            lifts = [lift for lift in lifts if not any(lift is other for other in refused)]
        return self._outcome(self._start, self._before, None, f"with more precision {worse}")

    def _rank(self) -> tuple[Losses, list[Lift]]:
        """Each loss is weighed alone, on the worst samples first, and on as many as `--search-seconds` allows."""
        faulty = [summary for summary in self._before.summaries if summary.worst.fault]
        cases = cases_of(self._given, range(len(self._actual)), faulty, self._reference.run, self._actual)
        cases.sort(key=lambda case: -case.error)
        trials = Trials(self._runs.runner(), self._progress, "weighing the layers")
        losses = Losses(trials, self._graph, self._reference.forms, cases)
        shares = np.full((len(losses.all), min(len(cases), _MOST_RANKED_SAMPLES)), np.nan)
        numbers = np.arange(len(losses.all))
        for case in range(shares.shape[1] if len(numbers) else 0):
            try:
                effects = losses.effects.of([[number] for number in numbers.tolist()], case)
            except OutOfTimeError:
                effects = []
            if len(effects) < len(numbers):
                if not case:
                    raise OutOfTimeError
                break
            # Each sample counts alike, since the worst after the cure is seldom the worst before it.
            shares[numbers, case] = np.array(effects) / (sum(effects) or 1)
            means = np.nanmean(shares, axis=1)
            order = np.argsort(means)
            numbers = np.sort(order[np.cumsum(means[order]) >= _NEGLIGIBLE * means.sum()])
        chip = self._start.context.target.chip
        pairs = zip(losses.all, np.nanmean(shares, axis=1), strict=True)
        lifts = [lift for loss, effect in pairs for lift in lifts_for(loss, float(effect), chip)]
        return losses, _best_value_first(Plan(self._graph, losses, ()), lifts, self._start.context.placement.compute)

    def _plan(self, lifts: Sequence[Lift]) -> Plan:
        return Plan(self._graph, self._losses, lifts)

    def _build(self, lifts: Sequence[Lift]) -> Path:
        if not lifts:
            return self._start.path
        model = self._drafts.load(self._start.path)
        requantise(model, self._plan(lifts))
        return self._drafts.save(model)

    def _score(self, draft: Path) -> Score:
        return Score(draft, self._start.context.target, self._settings.without_runs())

    def _trial(self, draft: Path, results: Sequence[Mapping[str, Array]]) -> _Trial:
        names = [sample.name for sample in self._given.samples]
        return _Trial(draft, summarise(self._graph, self._judge, "quantisation", names, self._expected, results))

    def _fewest(self, lifts: Sequence[Lift]) -> tuple[Sequence[Lift], _Trial]:
        """The shortest start of the list that passes or, if none does, that comes close to the best."""
        trials = {0: self._before}

        def trial(length: int) -> _Trial:
            if length not in trials:
                self._progress(f"raising precision: trial {len(trials)}, in {length:,} of {len(lifts):,} places")
                draft = self._build(lifts[:length])
                answer = self._runs.of(draft, self._given.steps, self._given.state, None)
                if answer.outputs is None:
                    raise QnnlintError(f"the model does not run with more precision: {answer.problem}")
                trials[length] = self._trial(draft, answer.results)
            return trials[length]

        best = trial(len(lifts))

        def suffices(length: int) -> bool:
            return trial(length).passes or (not best.passes and trial(length).error <= best.error * 1.1)

        length = bisect_left(range(len(lifts)), True, key=suffices)
        return lifts[:length], trial(length)

    def _without_refused(self, lifts: list[Lift]) -> list[Lift]:
        """Asking the linter about all at once is far cheaper than finding out after each search."""
        for _ in range(_MOST_ATTEMPTS):
            self._progress("raising precision: finding what the chip takes")
            quantised = [lift for lift in lifts if lift.kind != FLOAT]
            refused = self._refused(self._score(self._build(quantised)), quantised)
            if not refused:
                break
            lifts = [lift for lift in lifts if not any(lift is other for other in refused)]
        return lifts

    def _refused(self, score: Score, lifts: Sequence[Lift]) -> list[Lift]:
        """For each layer that is newly in trouble, the most unusual kind of lift that touches it."""
        plan, refused = self._plan(lifts), []
        touching: dict[str, list[Lift]] = {}
        for lift in lifts:
            for node in plan.layers_of(lift):
                touching.setdefault(node.writes()[0].name, []).append(lift)
        for name in {name for _, name in set(_troubled(score)) - set(_troubled(self._start))} & touching.keys():
            kinds = [lift.kind for lift in touching[name]]
            kind = next((kind for kind in (FLOAT, RESIDUAL, WEIGHTS, ACTIVATIONS) if kind in kinds), kinds[0])
            refused += [lift for lift in touching[name] if lift.kind == kind]
        return refused

    def _splitting(self, lifts: Sequence[Lift]) -> list[Lift]:
        """When the linter names no layer: the lift with which the model first does worse."""

        def is_worse(length: int) -> bool:
            return bool(self._score(self._build(lifts[: length + 1])).worse_than(self._start))

        return [lifts[bisect_left(range(len(lifts) - 1), True, key=is_worse)]]

    def _outcome(self, score: Score, trial: _Trial, plan: Plan | None, obstacle: str) -> Outcome:
        applied: list[AppliedFix] = []
        for kind, description in DESCRIPTIONS.items():
            if nodes := [lift.loss.node.name for lift in (plan.lifts if plan else ()) if lift.kind == kind]:
                applied.append(
                    {
                        "id": kind,
                        "rule": "quantisation-loss",
                        "safety": "unsafe",
                        "description": description,
                        "nodes": list(dict.fromkeys(nodes)),
                        "error": None,
                    }
                )
        layers, narrow, compute = _eight_bit_layers(score)
        report: RaisedPrecision = {
            "min_cosine": self._settings.data.min_cosine,
            "samples": len(self._given.samples),
            "cosine_before": self._before.cosine,
            "cosine": trial.cosine,
            "obstacle": "" if trial.passes else obstacle,
            "layers": layers,
            "layers_at_8_bits": narrow,
            "compute_at_8_bits": compute,
            "overrides": overrides_of(plan, self._reference.forms) if plan else {},
            "float_nodes": [node.name for node in self._graph.nodes if plan and node in plan.floats],
        }
        return Outcome(score, applied, report)


def _best_value_first(plan: Plan, lifts: Sequence[Lift], compute: Mapping[Node, float]) -> list[Lift]:
    """By gain over cost. A layer is paid for once at each width, so tensors between wide layers come almost free."""
    mean = sum(compute.values()) / max(sum(not node.is_qdq for node in compute), 1) or 1.0

    def bill(lift: Lift) -> dict[tuple[str, Node], float]:
        widths = {ACTIVATIONS: [ACTIVATIONS], WEIGHTS: [ACTIVATIONS, WEIGHTS], FLOAT: [ACTIVATIONS, WEIGHTS, FLOAT]}
        widths[RESIDUAL] = widths[WEIGHTS]
        layers = plan.layers_of(lift)
        return {
            (kind, node): 1 + _COMPUTE_COST * compute.get(node, 0) / mean
            for kind in widths.get(lift.kind, ())
            for node in layers
        }

    bills = [bill(lift) for lift in lifts]
    payers: dict[tuple[str, Node], list[int]] = {}
    for number, items in enumerate(bills):
        for item in items:
            payers.setdefault(item, []).append(number)
    gains, costs = np.array([lift.gain for lift in lifts]), np.array([_LEAST_COST + sum(b.values()) for b in bills])
    ordered = []
    for _ in lifts:
        best = int(np.argmax(gains / costs))
        ordered.append(lifts[best])
        gains[best] = -np.inf
        for item, cost in bills[best].items():
            costs[payers.pop(item, [])] -= cost
    return ordered


def _troubled(score: Score) -> Iterator[tuple[str, str]]:
    """What is wrong, and with which layer. A layer is known by its first output, since it may have no name."""
    placement, graph = score.context.placement, score.context.graph
    troubles = [("cpu", node) for node, refusal in placement.cpu_nodes.items() if refusal.cause != IO_OFFLOAD]
    troubles += [("fails", node) for failure in placement.failures for node in failure.nodes]
    for rule, said in score.diagnostics:
        if (said.severity or registry().rules[rule].info.severity) != "note" and not said.is_fallback:
            troubles += [(rule, node) for node in said.nodes]
    return (
        (kind, node.writes()[0].name) for kind, node in troubles if not node.is_qdq and graph.producer(node.output())
    )


def _eight_bit_layers(score: Score) -> tuple[int, int, float]:
    """How many layers there are, how many have only 8-bit activations, and their share of the compute."""
    graph, compute = score.context.graph, score.context.placement.compute
    layers = [node for node in graph.nodes if not node.is_qdq and not all(x.constant for x in node.writes())]
    narrow = set()
    for node in layers:
        sources = [graph.producer(x) for x in node.reads() if x.dtype in FLOATS and not x.constant]
        if sources and all(is_dq(source) and DTYPE_BITS[source.reads()[0].dtype] <= 8 for source in sources):
            narrow.add(node)
    total = sum(compute.get(node, 0.0) for node in layers)
    return len(layers), len(narrow), sum(compute.get(node, 0.0) for node in narrow) / (total or 1)
