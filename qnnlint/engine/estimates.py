"""`--estimate` for one model on each of its targets, beside the estimate of an earlier form of the model."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qnnlint.errors import QnnlintError
from qnnlint.model.adapt import adapt
from qnnlint.model.load import load_graph
from qnnlint.model.model_file import ModelFile, open_model
from qnnlint.placement.predict import place
from qnnlint.runtime_check.estimate.estimator import Estimate, Estimator, earlier_figures

if TYPE_CHECKING:
    from qnnlint.config.settings import Settings
    from qnnlint.engine.analysis import ModelSource, Progress
    from qnnlint.rules.rule import Context
    from qnnlint.schemas.estimate import EstimateReport
    from qnnlint.target import Target


class Estimates:
    def __init__(self, settings: Settings, progress: Progress, earlier: ModelSource | None) -> None:
        self._own = Estimator(settings.data, progress)
        self._earlier = None if earlier is None else EarlierEstimates(earlier, settings, progress)

    def add_to(self, context: Context, file: ModelFile) -> list[str]:
        """Give the context its estimate. Returns what could not be checked."""
        settings, target = context.settings, context.target
        report, failed = self._own.estimate(file, context.graph, target, context.placement)
        report["budget_ms"] = settings.latency_budget or settings.data.latency_budget
        context.estimate = report
        if failed:
            return [f"no estimate: {report['evidence']}"]
        if not target.is_htp or context.placement.session == "fails":
            return []
        problems = []
        if report["budget_ms"] is not None and report["latency_ms"] is None:
            problems.append(f"the latency budget cannot be checked: {report['evidence']}")
        if self._earlier is not None:
            problems += self._earlier.add_to(report, target)
        return problems


class EarlierEstimates:
    """The estimates of the model that `--compare` names, or that `--fix` was given."""

    def __init__(self, source: ModelSource, settings: Settings, progress: Progress) -> None:
        self._source = source
        self._estimator = Estimator(settings.data, progress, by_node=False)

    def add_to(self, later: EstimateReport, target: Target) -> list[str]:
        """Set a later model's `before`. Returns what could not be checked."""
        try:
            report, failed = self._estimate(target)
        except QnnlintError:
            return []  # the comparison says why the file cannot be read
        later["before"] = earlier_figures(report)
        if report["cycles"] is None and not failed:
            later["notes"].append(f"the earlier model has no estimate: {report['evidence']}")
        return [f"no estimate of the earlier model: {report['evidence']}"] if failed else []

    def _estimate(self, target: Target) -> Estimate:
        if not isinstance(self._source, ModelFile):
            self._source = open_model(self._source)
        file, target = adapt(self._source, target)
        graph = load_graph(file, target.dims)
        return self._estimator.estimate(file, graph, target, place(graph, target))
