"""Checks a model that `--fix` has quantised where it will run, since the CPU provider does not show HTP's defects."""

from __future__ import annotations

from collections import Counter
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from qnnlint.fix.verify import fitted
from qnnlint.ops.quantisation import DQ, Q, encoding_of
from qnnlint.runtime_check.figures import Summary, summarise
from qnnlint.runtime_check.numbers import Judge

if TYPE_CHECKING:
    from pathlib import Path

    from qnnlint.config.settings import Settings
    from qnnlint.fix.running import Runs, Steps
    from qnnlint.fix.score import Score
    from qnnlint.model.graph import Graph
    from qnnlint.runtime_check.reference import Reference
    from qnnlint.runtime_check.samples import SampleSet
    from qnnlint.schemas.fixes import TargetCheck

_CPU_SAMPLES = 64


class Checked(NamedTuple):
    report: TargetCheck
    expected: Steps = ()  # the original's results, and the target's
    actual: Steps = ()


def has_new_quantisation(before: Graph, after: Graph) -> bool:
    """Whether values are rounded in a way that they were not. A copied Q, as around a Reshape, is nothing new."""

    def roundings(graph: Graph) -> Counter[object]:
        nodes = graph.nodes_of(Q, DQ)
        return Counter(encoding_of(node) or tuple(x.describe() for x in node.reads()) for node in nodes)

    return bool(roundings(after).keys() - roundings(before).keys())


def check_on_target(
    fixed: Score, original: Path, reference: Reference | None, given: SampleSet, settings: Settings, runs: Runs
) -> Checked:
    """Against `--reference` if there is one, and otherwise against the original."""
    graph, target, data = fixed.context.graph, fixed.context.target, settings.data
    report: TargetCheck = {"device": None, "samples": 0, "outputs": [], "fault": "", "loss": "", "unchecked": ""}
    has_provider = data.runtime_python or find_spec("onnxruntime_qnn")
    if not settings.runtime and (runs.stand_in or target.is_gpu or not has_provider):
        report["unchecked"] = "that needs the device" if target.is_gpu else "install the extra qnnlint[runtime]"
    elif fixed.context.placement.session == "fails":
        report["unchecked"] = "the session fails"
    if report["unchecked"]:
        return Checked(report)
    steps = fitted(given.steps, fixed.path)
    actual = runs.of(fixed.path, steps, given.state, target, data.sample_seconds)
    if actual.outputs is None:
        report["unchecked" if actual.unavailable else "fault"] = actual.problem
        return Checked(report)
    ran, names, judge = len(actual.results), [sample.name for sample in given.samples], Judge(graph, data.min_cosine)
    # The CPU provider is far quicker than the simulator, and sees the samples that it has no time for.
    on_cpu = runs.of(fixed.path, steps[: max(ran, _CPU_SAMPLES)], given.state, None).results
    before = (
        runs.of(original, fitted(given.steps[: len(on_cpu)], original), given.state, None).results if on_cpu else ()
    )
    expected = reference.run(given.steps[: len(on_cpu)], given.state) if reference and on_cpu else before
    backend = summarise(graph, judge, "backend", names, on_cpu, actual.results)
    total = summarise(graph, judge, "total", names, expected, actual.results)
    report["device"], report["samples"] = actual.engine, ran
    report["outputs"] = [summary.to_json() for summary in total]
    report["fault"], report["loss"] = (
        _fault(backend),
        _fault(summarise(graph, judge, "quantisation", names, expected, on_cpu)),
    )
    return Checked(report, before, actual.results)


def _fault(summaries: list[Summary]) -> str:
    worst = ((summary.name, summary.worst) for summary in summaries)
    return next((f"output {name} on {found.sample}: {found.fault}" for name, found in worst if found.fault), "")
