"""Whether a run passed. The command's exit code and the HTML report's heading both come from here."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qnnlint.evidence import SEVERITY_ORDER

if TYPE_CHECKING:
    from qnnlint.finding import Finding
    from qnnlint.report import Report

CLEAN, FINDINGS, NOT_CHECKED, INTERRUPTED = 0, 1, 2, 130


def thresholds(report: Report) -> list[str]:
    """The `--fail-on` of each result."""
    return list(report.fail_on) or ["warning"] * len(report.results)


def failing_findings(report: Report) -> list[list[Finding]]:
    """For each result, the findings at or above its `--fail-on`."""
    return [
        [finding for finding in result.findings if SEVERITY_ORDER[finding.severity] <= SEVERITY_ORDER.get(least, -1)]
        for result, least in zip(report.results, thresholds(report), strict=True)
    ]


def exit_code(report: Report) -> int:
    if report.unwritten or any(result.errors for result in report.results):
        return NOT_CHECKED
    return FINDINGS if any(failing_findings(report)) else CLEAN
