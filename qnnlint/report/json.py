"""The JSON report. Its keys are a promise: they are only ever added to."""

import json
import math
from dataclasses import asdict
from typing import Any

from qnnlint.finding import Finding, PlacementSummary, Result
from qnnlint.report import Report
from qnnlint.target import Target
from qnnlint.version import __version__

SCHEMA_VERSION = 1


def render(report: Report) -> str:
    document = {
        "schema_version": SCHEMA_VERSION,
        "tool": {"name": "qnnlint", "version": __version__},
        "results": [_result(result) for result in report.results],
    }
    return dumps(document)


def dumps(document: object) -> str:
    """ASCII only, and with `##[` spelt so that a CI runner does not take it for a command."""
    return json.dumps(document, indent=2, allow_nan=False).replace("##", "#\\u0023") + "\n"


def _result(result: Result) -> dict[str, Any]:
    return {
        "path": result.path,
        "target": _target(result.target),
        "errors": [{"message": problem.message} for problem in result.errors],
        "placement": result.placement and _placement(result.placement),
        "findings": [_finding(finding) for finding in result.findings],
        "runtime": _finite(result.runtime),
        "ignored": result.ignored,
        "baselined": result.baselined,
        "stale_baseline": [asdict(entry) for entry in result.stale_baseline],
        "comparison": result.comparison,
        "fixes": _finite(result.fixes),
    }


def _target(target: Target) -> dict[str, Any]:
    names = ("name", "soc", "soc_assumed", "runtime", "ep_options", "session_options", "run_options", "dims")
    return {name: getattr(target, name) for name in names}


def _placement(placement: PlacementSummary) -> dict[str, Any]:
    return {
        "session": placement.session,
        "partitions": placement.partitions,
        "qnn_nodes": placement.qnn_nodes,
        "compute_share": placement.compute_share,
        "cpu_nodes": [vars(node) for node in placement.cpu_nodes],
        "unknown_nodes": [vars(node) for node in placement.unknown_nodes],
        "crossings": [vars(crossing) for crossing in placement.crossings],
    }


def _finding(finding: Finding) -> dict[str, Any]:
    plain = ("rule", "severity", "evidence", "message", "help", "details", "nodes", "tensors", "fingerprint")
    return {
        **{name: getattr(finding, name) for name in (*plain, "module", "occurrences", "line")},
        "source": finding.source and {"path": finding.source.path, "line": finding.source.line},
        "fix": finding.fix and asdict(finding.fix),
        "cost": finding.cost and asdict(finding.cost),
    }


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, and a measurement may be either."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
