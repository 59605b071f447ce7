"""A bundle, to a result for each stage and one for its config."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

from qnnlint.bundle.bundle import Bundle
from qnnlint.bundle.config import GenaiConfig
from qnnlint.bundle.stage import Stage
from qnnlint.bundle.summary import stage_report, summarise
from qnnlint.config.choices import Choices
from qnnlint.config.settings import Settings
from qnnlint.engine.analysis import Analysis, Progress, internal_error, no_progress, run_rules
from qnnlint.engine.identity import fingerprint
from qnnlint.engine.repository import config_at, is_bundle_config, repository_path
from qnnlint.engine.results import complete
from qnnlint.errors import QnnlintError
from qnnlint.evidence import SEVERITY_ORDER
from qnnlint.finding import Finding, NodeVerdict, PlacementSummary, Problem, Result, RuleInfo
from qnnlint.model.graph import Graph
from qnnlint.model.load import load_graph
from qnnlint.model.weights import escapes_folder
from qnnlint.placement.startup import PRECOMPILED
from qnnlint.rules.registry import registry
from qnnlint.rules.shared.bundles import BundleDiagnostic, OfBundle
from qnnlint.runtime_check.settings import RuntimeSettings
from qnnlint.target import Target
from qnnlint.target.options_file import GenaiSession

ChoicesFor = Callable[[Path], Choices]


def lint_bundle_at(
    path: str, choices_for: ChoicesFor, settings: Settings, progress: Progress = no_progress
) -> Iterator[Result]:
    """For each target and chip that was asked for, the stages in order and then the config."""
    choices = choices_for(Path(path))
    for name, soc in product(dict.fromkeys(choices.targets or (None,)), dict.fromkeys(choices.socs or (None,))):
        one = Choices(targets=(name and (name,)) or None, socs=(soc and (soc,)) or None)
        target = replace(choices.then(one), options_from=None).make_targets(None)[0]
        blank = Result(path, target, repository_path=repository_path(Path(path), settings.root))
        try:
            yield from _lint(blank, choices_for, one, settings, progress)
        except QnnlintError as error:
            yield replace(blank, errors=(Problem(str(error).removeprefix(path).lstrip(": ")),))
        except Exception as error:
            yield replace(blank, errors=(Problem(internal_error("qnnlint", error)),))


def _lint(blank: Result, choices_for: ChoicesFor, one: Choices, settings: Settings, progress: Progress) -> list[Result]:
    bundle, results = _read(Path(blank.path), lambda path: choices_for(path).then(one), settings)
    target = next((stage.target for stage in bundle.stages if stage.on_qnn), blank.target)
    whole = replace(blank, target=target, bundle=summarise(bundle))
    if settings.runtime is not None:
        whole = _run(whole, bundle, settings, progress)
    elif settings.data.reference is not None:
        whole = replace(whole, errors=(Problem("--reference needs --runtime-check on a bundle"),))
    # A stage on the CPU has no chip of its own, and is reported under the bundle's.
    pairs = zip(bundle.stages, results, strict=True)
    stages = [each if stage.on_qnn else replace(each, target=_bare(target)) for stage, each in pairs]
    return [*stages, _with_findings(whole, bundle, settings)]


def _read(path: Path, choices_for: ChoicesFor, settings: Settings) -> tuple[Bundle, list[Result]]:
    config = GenaiConfig(path)
    stages, results = [], []
    for session in config.sessions:
        choices = choices_for(path.parent / session.filename)
        stages.append(Stage(config, session, _target(session, choices)))
        own = replace(choices.make_settings(keep_detail=settings.keep_detail), root=settings.root)
        own = replace(own, cpu_only=RuntimeSettings(timeout=settings.data.timeout)) if own.estimate else own
        results.append(_lint_stage(stages[-1], own))
    return Bundle(config, stages), results


def _run(result: Result, bundle: Bundle, settings: Settings, progress: Progress) -> Result:
    from qnnlint.runtime_check.genai import observe_bundle

    try:
        seen = observe_bundle(bundle, _reference(settings), settings.data, progress)
    except QnnlintError as error:
        return replace(result, errors=(Problem(str(error)),))
    bundle.runtime = seen.to_json()
    return replace(result, runtime=bundle.runtime, errors=tuple(map(Problem, seen.problems)))


def _reference(settings: Settings) -> Bundle | Graph | None:
    given = settings.data.reference
    if given is None:
        return None
    path = config_at(given)
    try:
        if is_bundle_config(str(path)):
            return _read(path, lambda _: Choices(select=()), Settings(root=settings.root))[0]
        return load_graph(path)
    except QnnlintError as error:
        raise QnnlintError(f"--reference {given}: {error}") from None


def _bare(target: Target) -> Target:
    return replace(target, ep_options={}, session_options={}, run_options={})


def _target(session: GenaiSession, choices: Choices) -> Target:
    """The config's options, and on top of them the user's."""
    options = session.options
    own = Choices(
        ep_options=options.ep_options, session_options=options.session_options, run_options=options.run_options
    )
    return replace(own.then(choices), options_from=None, shapes={}, consts={}, cut_at=None).make_targets(None)[0]


def _lint_stage(stage: Stage, settings: Settings) -> Result:
    """Reads the stage's model into `stage`. A missing file is left to the config's findings."""
    path = stage.path
    exists = not escapes_folder(stage.session.filename) and os.path.isfile(path)  # noqa: PTH113 - never raises
    in_repository = repository_path(path, settings.root) if exists else stage.session.filename
    blank = Result(str(path), stage.target, repository_path=in_repository, stage=stage_report(stage))
    if not exists:
        return blank
    try:
        if not stage.on_qnn:
            stage.graph = load_graph(path)
            return replace(blank, placement=_elsewhere(stage.graph, stage.session.provider))
        analysis = run_rules(path, stage.target, settings)
    except QnnlintError as error:
        stage.problem = str(error)
        return replace(blank, errors=(Problem(stage.problem),))
    stage.graph, stage.placement = analysis.context.graph, analysis.context.placement
    return complete(blank, _as_a_stage(analysis))[0]


def _elsewhere(graph: Graph, provider: str) -> PlacementSummary:
    reason = f"the config runs this stage on {'the CPU' if provider == 'cpu' else provider}"
    nodes = tuple(NodeVerdict(node.name, node.op_type, reason) for node in graph.nodes)
    return PlacementSummary("ok", 0, 0, 0.0, nodes, ())


def _as_a_stage(analysis: Analysis) -> Analysis:
    """What a compiled stage leaves on the CPU is part of its design, and the config's findings judge the cache."""
    silent = {"unusable-cache", *(["many-partitions"] if analysis.context.placement.startup.contexts else [])}
    said = [(rule, replace(it, severity="note") if it.cause == PRECOMPILED else it) for rule, it in analysis.said]
    return analysis._replace(said=[(rule, it) for rule, it in said if rule.id not in silent])


def _with_findings(result: Result, bundle: Bundle, settings: Settings) -> Result:
    groups: dict[tuple[str, str, str], tuple[RuleInfo, list[BundleDiagnostic]]] = {}
    problems = []
    for info, check in registry().rules.values():
        if isinstance(check, OfBundle) and settings.runs(info):
            try:
                for said in check.check(bundle):
                    groups.setdefault((info.id, said.cause, said.key), (info, []))[1].append(said)
            except Exception as error:
                problems.append(Problem(internal_error(f"rule {info.id}", error)))
    findings = [_finding(result, bundle.config, info, group) for info, group in groups.values()]
    ignores = [ignore for ignore in settings.ignores if not ignore.names_nodes]
    kept = [each for each in findings if not any(ignore.covers(each.rule, each.cause) for ignore in ignores)]
    kept.sort(key=lambda finding: (SEVERITY_ORDER[finding.severity], finding.line or 0))
    return replace(result, errors=(*result.errors, *problems), findings=tuple(kept), ignored=len(findings) - len(kept))


def _finding(result: Result, config: GenaiConfig, rule: RuleInfo, group: list[BundleDiagnostic]) -> Finding:
    worst = min(group, key=lambda said: SEVERITY_ORDER[said.severity or rule.severity])
    key = f"{worst.cause}:{worst.key}"
    return Finding(
        rule=rule.id,
        cause=worst.cause,
        severity=worst.severity or rule.severity,
        evidence=worst.evidence or rule.evidence,
        message=worst.message,
        help=worst.help,
        nodes=(),
        tensors=tuple(dict.fromkeys(name for said in (worst, *group) for name in said.tensors)),
        fingerprint=fingerprint(rule.id, result.repository_path, result.target.name, result.target.soc, key, ""),
        details=tuple(worst.details),
        line=config.line(worst.place),
        key=key,
    )
