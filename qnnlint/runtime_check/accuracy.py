"""Holds the target's outputs against the CPU provider's and both against a float reference, over all samples."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from qnnlint.errors import QnnlintError
from qnnlint.runtime_check.far_side.worker import squared_error
from qnnlint.runtime_check.figures import Summary, summarise
from qnnlint.runtime_check.host import HostError, connect
from qnnlint.runtime_check.layers.backend import BackendSearch
from qnnlint.runtime_check.layers.quantisation import find_losses
from qnnlint.runtime_check.layers.search import Case, Search
from qnnlint.runtime_check.numbers import Judge
from qnnlint.runtime_check.observations import GENERATED
from qnnlint.runtime_check.reference import Reference, open_reference
from qnnlint.runtime_check.running import Job, Results, Runner, StagedModel
from qnnlint.runtime_check.samples import SampleSet, gather_samples
from qnnlint.runtime_check.staging import stage
from qnnlint.runtime_check.trials import OutOfTimeError, Trials

if TYPE_CHECKING:
    import onnx

    from qnnlint.model.graph import Array, Graph, Node
    from qnnlint.placement.placement import Placement
    from qnnlint.runtime_check.figures import Series
    from qnnlint.runtime_check.settings import RuntimeSettings
    from qnnlint.schemas.accuracy import AccuracyReport, Against
    from qnnlint.target import Target

    Steps = Sequence[Mapping[str, Array]]
    Rerun = Callable[[Steps, Mapping[str, str]], Series]  # a model's outputs for these inputs, with this state

UNCHECKED = "the target's own numbers are unchecked; add --runtime-check"


@dataclass(eq=False)
class Accuracy:
    given: SampleSet
    summaries: list[Summary] = field(default_factory=list)
    searches: dict[Against, Search] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def inputs_generated(self) -> bool:
        return GENERATED in self.given.sources.values()

    def faulty(self, against: Against) -> list[Summary]:
        """The outputs that are off. State comes last, and so do those that only awkward values upset."""
        found = [summary for summary in self.summaries if summary.against == against and summary.worst.fault]
        return sorted(found, key=lambda summary: (summary.name in self.given.state, summary.worst.is_awkward))

    def to_json(self) -> AccuracyReport:
        layers = [layer for search in self.searches.values() for layer in search.layers]
        return {
            "samples": max((measure.step + 1 for each in self.summaries for measure in each.measures), default=0),
            "samples_given": len(self.given.samples),
            "state": dict(self.given.state),
            "outputs": [summary.to_json() for summary in self.summaries],
            "layers": [layer.to_json() for layer in sorted(layers, key=lambda layer: -layer.effect)],
            "searches": [
                {
                    "comparison": against,
                    "verdict": search.verdict,
                    "reason": search.reason,
                    "sample": search.sample,
                    "shares": search.shares,
                    "seconds": search.seconds,
                }
                for against, search in self.searches.items()
            ],
            "notes": list(self.notes),
        }


class AccuracyCheck:
    """Compares the results of one model on one set of samples, and looks for the layers behind what is off."""

    def __init__(self, runner: Runner, graph: Graph, given: SampleSet, progress: Callable[[str], None]) -> None:
        self.accuracy = Accuracy(given)
        self.judge = Judge(graph, runner.settings.min_cosine)
        self._runner = runner
        self._graph = graph
        self._given = given
        self._progress = progress

    def on_cpu(
        self, model: StagedModel, steps: Steps, state: Mapping[str, str], seconds: float | None = None
    ) -> Results:
        """The graph as written: fused integer kernels would add errors of their own."""
        feeds = self._runner.stage_feeds(steps)._replace(state=state, seconds=seconds)
        job = Job(model, None, feeds, optimise=False)
        run = self._runner.run(job, lambda doing: self._progress(f"CPU provider: {doing}"))
        # Awkward values that the model is not meant for are left out.
        if run.stop is not None and not self._given.is_awkward(run.facts.get("step")):
            sample = f" on {self._given.samples[run.facts['step']].name}" if "step" in run.facts else ""
            raise QnnlintError(f"the CPU provider fails{sample}: {run.stop.message}")
        return Results(self._runner, run)

    def compare(self, against: Against, expected: Series, actual: Series) -> list[Summary]:
        names = [sample.name for sample in self._given.samples]
        summaries = summarise(self._graph, self.judge, against, names, expected, actual)
        self.accuracy.summaries += summaries
        return summaries

    def search_backend(
        self, target: Target, placement: Placement, on_cpu: Collection[Node], rerun: Rerun, actual: Series
    ) -> None:
        def search(trials: Trials, case: Case) -> Search:
            return BackendSearch(trials, self._graph, target, placement, on_cpu, case).run()

        self._search("backend", "finding the wrong layers", search, rerun, actual)

    def search_quantisation(self, reference: Reference, actual: Series) -> None:
        def search(trials: Trials, case: Case) -> Search:
            return find_losses(trials, self._graph, reference.forms, case)

        self._search("quantisation", "finding the lossy layers", search, reference.run, actual)

    def _search(
        self, against: Against, purpose: str, search: Callable[[Trials, Case], Search], rerun: Rerun, actual: Series
    ) -> None:
        faulty = self.accuracy.faulty(against)
        if not faulty or not self._runner.settings.search_budget:
            return
        trials, sample = Trials(self._runner, self._progress, purpose), faulty[0].worst.sample
        try:
            steps = range(len(faulty[0].measures)) if self._given.state else [faulty[0].worst.step]
            case = max(cases_of(self._given, steps, faulty, rerun, actual), key=lambda case: case.error)
            sample = case.sample
            found = search(trials, case)
        except OutOfTimeError:
            found = Search("not-found", f"--search-seconds ran out after {trials.seconds:.0f} s")
        except HostError:
            raise
        except QnnlintError as error:
            found = Search("not-found", str(error))
        found.sample, found.trials, found.seconds = sample, trials.count, trials.seconds
        self.accuracy.searches[against] = found


def cases_of(
    given: SampleSet, steps: Sequence[int], faulty: Sequence[Summary], rerun: Rerun, actual: Series
) -> list[Case]:
    """These samples, each with the error that it has by itself. `rerun` runs the model that is right.

    In a stream, both models start each step from the wrong one's state, so only the error of that step shows.
    """
    feeds = [given.step_after(step, actual) for step in steps]
    expected, names = rerun(feeds, {}), dict.fromkeys([*(summary.name for summary in faulty), *given.state])
    energies = [{name: _energy(wanted[name]) for name in names} for wanted in expected]
    typical = {name: float(np.mean([each[name] for each in energies])) for name in names}
    cases = []
    for step, inputs, wanted, own in zip(steps, feeds, expected, energies, strict=False):
        got = actual[step]
        # A small value of a scalar, or a quiet moment of a stream, does not make an error large.
        sizes = {name: (typical if given.state or wanted[name].size == 1 else own)[name] or 1.0 for name in names}
        error = sum(squared_error(wanted[name], got[name], size) for name, size in sizes.items())
        cases.append(Case(given.samples[step].name, inputs, sizes, error))
    return cases


def _energy(values: Array) -> float:
    return float(np.square(values[np.isfinite(values)], dtype=float).sum() if values.dtype.kind == "f" else values.size)


def compare_on_cpu(
    model: Path | onnx.ModelProto,
    graph: Graph,
    target: Target,
    settings: RuntimeSettings,
    progress: Callable[[str], None],
) -> Accuracy:
    """The model against `--reference`, without the target. Raises `QnnlintError` when that cannot be done."""
    assert settings.reference is not None
    if graph.nodes_of("EPContext"):
        raise QnnlintError("--reference: the CPU provider cannot run a compiled model; add --runtime-check")
    given, file = gather_samples(graph, settings, awkward=False), open_reference(settings.reference, graph, target.dims)
    with connect(settings) as host:
        runner = Runner(host, settings)
        check, staged = AccuracyCheck(runner, graph, given, progress), stage(runner, model, graph, target.dims)
        try:
            actual = check.on_cpu(staged, given.steps, given.state, settings.sample_seconds)
            reference = Reference(runner, file)
            progress("running the reference")
            check.compare("quantisation", reference.run(given.steps[: len(actual)], given.state), actual)
        except QnnlintError as error:
            raise QnnlintError(f"--reference {settings.reference}: {error}") from error
        check.search_quantisation(reference, actual)
    check.accuracy.notes += [*given.notes, UNCHECKED]
    return check.accuracy
