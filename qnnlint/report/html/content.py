"""Everything that the page shows, as JSON."""

from __future__ import annotations

import math
from dataclasses import is_dataclass
from typing import Any

from qnnlint.evidence import SEVERITY_ORDER
from qnnlint.finding import Finding, Result
from qnnlint.report import Report, phrases
from qnnlint.report.exit_code import failing_findings
from qnnlint.report.html.graph_content import GraphContent, Json
from qnnlint.report.html.overview import addresses, chip_cell, in_one_line, overview
from qnnlint.report.html.sections import sections
from qnnlint.report.html.status import run_status
from qnnlint.report.html.tiles import tiles
from qnnlint.version import __version__
from qnnlint.wording import printable


def content(report: Report) -> Any:
    results = report.results
    fired = {finding.rule for result in results for finding in result.findings}
    configs = {(result.path, result.target.name, result.target.soc): result for result in results if result.bundle}
    return _printable(
        {
            "version": __version__,
            "status": run_status(report),
            "overview": overview(report) if len(results) > 1 else None,
            "first": _first_shown(report),
            "results": [
                {"address": address, **_result(result, configs)}
                for result, address in zip(results, addresses(results), strict=True)
            ],
            "rules": [[rule.id, " ".join(rule.why.split())] for rule in report.rules.values() if rule.id in fired],
        }
    )


def _printable(value: Any) -> Any:
    """Invisible characters could disguise one name as another, and JSON has no NaN or infinity for a bar's length."""
    if isinstance(value, float):
        return value if math.isfinite(value) else 0.0
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, list | tuple):
        return [_printable(item) for item in value]
    if isinstance(value, dict):
        return {key: _printable(item) for key, item in value.items()}
    return _printable(vars(value)) if is_dataclass(value) else value


def _first_shown(report: Report) -> int | None:
    """The result with the worst finding that fails the run; or one that was not checked; or the worst of the rest."""
    ranks = [
        (
            min((SEVERITY_ORDER[finding.severity] for finding in failing), default=len(SEVERITY_ORDER)),
            not result.errors,
            min((SEVERITY_ORDER[finding.severity] for finding in result.findings), default=len(SEVERITY_ORDER)),
            result.bundle is None,
        )
        for result, failing in zip(report.results, failing_findings(report), strict=True)
    ]
    return ranks.index(min(ranks)) if ranks else None


def _result(result: Result, configs: dict[tuple[str, str, int], Result]) -> Json:
    drawn = GraphContent(result, result.detail) if result.detail is not None else None
    config = configs.get((result.stage["config"], result.target.name, result.target.soc)) if result.stage else result
    return {
        "path": result.path,
        "chip": in_one_line(chip_cell(result.target)),
        "device": result.target.device,
        "verdict": phrases.verdict(result),
        "tone": _tone(result),
        "tiles": list(tiles(result, drawn.graph.edges if drawn else ())),
        "errors": [problem.message for problem in result.errors],
        "findings": [_finding(finding) for finding in result.findings],
        "sections": list(sections(result, config.bundle if config else None)),
        "graph": drawn and drawn.json(),
    }


def _tone(result: Result) -> str:
    severities = {finding.severity for finding in result.findings}
    if result.errors or "error" in severities or phrases.failure(result):
        return "error"
    return "warning" if "warning" in severities else "good"


def _finding(finding: Finding) -> Json:
    advice, *commands = finding.help.split("\n")
    labelled = (
        *(("note", detail) for detail in finding.details),
        ("cost", phrases.cost(finding)),
        ("cause", phrases.cause(finding)),
        ("evidence", finding.evidence),
    )
    nodes = [{"kind": "node", "name": name} for name in finding.nodes]
    tensors = [{"kind": "tensor", "name": name} for name in finding.tensors]
    source = finding.source
    return {
        "rule": finding.rule,
        "cause": finding.cause,
        "severity": finding.severity,
        "message": finding.message,
        "remedy": advice,
        "commands": commands,
        "fix": phrases.fix_hint(finding),
        "subject": phrases.subject(finding, most=1),
        "line": finding.line,
        "module": _where(finding),
        "source": source and {"place": f"{source.path}:{source.line}", "text": source.text},
        "rows": [(label, text) for label, text in labelled if text],
        "spots": nodes + tensors if finding.places else tensors + nodes,
    }


def _where(finding: Finding) -> str:
    label = phrases.module_label(finding)
    modules = {place.rpartition(":")[0] for place in finding.places}
    return label and f"{'first in' if len(modules) > finding.occurrences else 'in'} {label}"
