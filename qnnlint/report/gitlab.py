"""GitLab Code Quality."""

from typing import Any

from qnnlint.engine.identity import fingerprint
from qnnlint.report import Report, phrases
from qnnlint.report.json import dumps
from qnnlint.wording import printable

_SEVERITIES = {"error": "critical", "warning": "major", "note": "info"}


def render(report: Report) -> str:
    issues = []
    for result in report.results:
        path = result.repository_path
        for number, problem in enumerate(result.errors):
            identity = fingerprint("not-checked", path, result.target.name, result.target.soc, number)
            issues.append(_issue("not-checked", problem.message, identity, "blocker", path, 1))
        for finding in result.findings:
            text, severity = phrases.one_paragraph(result, finding), _SEVERITIES[finding.severity]
            issues.append(_issue(finding.rule, text, finding.fingerprint, severity, *phrases.location(result, finding)))
    return dumps(issues)


def _issue(check: str, text: str, identity: str, severity: str, path: str, line: int) -> dict[str, Any]:
    return {
        "description": f"{check}: {printable(text)}",  # GitLab does not show `check_name`
        "check_name": check,
        "fingerprint": identity,
        "severity": severity,
        "location": {"path": path, "lines": {"begin": line}},
    }
