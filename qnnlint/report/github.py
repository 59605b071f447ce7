"""GitHub Actions annotations. A step shows only ten of each level, so the worst come first."""

from qnnlint.evidence import SEVERITY_ORDER
from qnnlint.report import Report, phrases
from qnnlint.report.escaping import for_log

_COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}


def render(report: Report) -> str:
    lines = [
        _command("error", result.repository_path, 1, "qnnlint", f"{result.path}: {problem.message}")
        for result in report.results
        for problem in result.errors
    ]
    found = [(result, finding) for result in report.results for finding in result.findings]
    for result, finding in sorted(found, key=lambda pair: SEVERITY_ORDER[pair[1].severity]):
        text = [phrases.one_paragraph(result, finding), *f"help: {finding.help}".split("\n")]
        path, line = phrases.location(result, finding)
        lines.append(_command(_COMMANDS[finding.severity], path, line, f"qnnlint ({finding.rule})", *text))
    return "".join(lines)


def _command(name: str, path: str, line: int, title: str, *text: str) -> str:
    return f"::{name} file={_property(path)},line={line},title={_property(title)}::{'%0A'.join(map(_data, text))}\n"


def _data(text: str) -> str:
    return for_log(text).replace("%", "%25")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
