"""One model on one target, to a `Result`. A model that cannot be checked gives a result that says why."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

import onnx

from qnnlint.config.settings import Settings
from qnnlint.engine.analysis import (
    Analysis,
    ModelSource,
    Progress,
    estimates_for,
    internal_error,
    no_progress,
    run_rules,
)
from qnnlint.engine.findings import FindingMaker
from qnnlint.engine.ignoring import what_remains
from qnnlint.engine.repository import repository_path
from qnnlint.errors import QnnlintError
from qnnlint.finding import NodeVerdict, PlacementSummary, Problem, Result, TensorCrossing
from qnnlint.model.model_file import ModelFile, open_model
from qnnlint.placement.placement import Placement
from qnnlint.rules.shared.memory import memory
from qnnlint.target import Target

IN_MEMORY = "<model>"


def lint_model(source: ModelSource, target: Target, settings: Settings, progress: Progress = no_progress) -> Result:
    return next(lint_targets(source, [target], settings, progress))


def lint_targets(
    source: ModelSource,
    targets: Sequence[Target],
    settings: Settings,
    progress: Progress = no_progress,
    compare_with: ModelSource | None = None,
) -> Iterator[Result]:
    """A result for each target. The model is opened once, as a pipe must be."""
    path, estimates = _path_of(source), estimates_for(settings, progress, compare_with)
    for target in targets:
        blank = Result(path, target, repository_path=path)
        try:
            source = source if isinstance(source, ModelFile) else open_model(source)
            if source.path is not None:
                blank = replace(blank, repository_path=repository_path(source.path, settings.root))
            result, maker = complete(blank, run_rules(source, target, settings, progress, estimates))
            yield result if compare_with is None else _compared(result, maker, compare_with, settings)
        except QnnlintError as error:
            yield replace(blank, errors=(Problem(str(error)),))
        except Exception as error:
            yield replace(blank, errors=(Problem(internal_error("qnnlint", error)),))


def _path_of(source: ModelSource) -> str:
    if isinstance(source, ModelFile):
        return IN_MEMORY if source.path is None else str(source.path)
    return IN_MEMORY if isinstance(source, onnx.ModelProto) else os.fspath(source)


def complete(blank: Result, analysis: Analysis) -> tuple[Result, FindingMaker]:
    context = analysis.context
    remaining = [(rule, said, what_remains(rule.id, said, context.settings.ignores)) for rule, said in analysis.said]
    maker = FindingMaker(context, blank.repository_path)
    result = replace(
        blank,
        errors=tuple(map(Problem, analysis.problems)),
        placement=_summary(context.placement),
        memory=context.shared(memory),
        findings=maker.make([(rule, kept) for rule, _, kept in remaining if kept is not None]),
        runtime=context.runtime.to_json() if context.runtime is not None else None,
        accuracy=context.accuracy.to_json() if context.accuracy is not None else None,
        estimate=context.estimate,
        ignored=len({(rule.id, said.message) for rule, said, kept in remaining if kept is None}),
        detail=context.placement if context.settings.keep_detail else None,
    )
    return result, maker


def _summary(placement: Placement) -> PlacementSummary:
    return PlacementSummary(
        session=placement.session,
        partitions=len(placement.partitions),
        qnn_nodes=len(placement.qnn_nodes),
        compute_share=placement.compute_share,
        cpu_nodes=tuple(NodeVerdict(n.name, n.op_type, why.reason) for n, why in placement.cpu_nodes.items()),
        unknown_nodes=tuple(NodeVerdict(n.name, n.op_type, why.reason) for n, why in placement.unknown_nodes.items()),
        crossings=tuple(
            TensorCrossing(crossing.tensor.name, crossing.tensor.nbytes, "cpu" if crossing.to_cpu else "qnn")
            for crossing in placement.crossings
        ),
        compiled=bool(placement.startup.contexts),
        first_run_fails=any(failure.refusal.effect == "run-fails" for failure in placement.failures),
    )


def _compared(result: Result, maker: FindingMaker, old_source: ModelSource, settings: Settings) -> Result:
    """The old model is linted under the new one's path, so that their findings can be matched."""
    from qnnlint.engine.comparison import comparison

    old_path = _path_of(old_source)
    try:
        analysis = run_rules(old_source, result.target, settings.without_runs())
    except QnnlintError as error:
        return replace(result, errors=(*result.errors, Problem(f"cannot compare with {old_path}: {error}")))
    old, old_maker = complete(Result(old_path, result.target, repository_path=result.repository_path), analysis)
    return replace(result, comparison=comparison(old, old_maker.cpu_places(), result, maker.cpu_places()))
