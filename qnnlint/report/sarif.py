"""SARIF 2.1.0 as GitHub code scanning wants it: one run for each target, covering every model."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import sarif_om as sarif

from qnnlint.evidence import SEVERITY_ORDER
from qnnlint.finding import Finding, Result, RuleInfo
from qnnlint.report import Report, phrases
from qnnlint.report.json import dumps
from qnnlint.report.markdown_parts import sentence
from qnnlint.report.rule_docs import explain
from qnnlint.target import HTP
from qnnlint.version import __version__
from qnnlint.wording import count, listing, printable

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_MOST_RESULTS = 25_000  # GitHub rejects a run with more
_MOST_DESCRIPTION = 1024
_MOST_NAMES = 100
_PRECISION = {"measured": "very-high", "source": "high", "documented": "high", "reported": "medium"}
_Found = tuple[Result, Finding]


def _by_target(report: Report) -> dict[str, list[Result]]:
    by_target: dict[str, list[Result]] = {}
    for result in report.results:
        by_target.setdefault(result.target.name, []).append(result)
    return by_target or {HTP: []}


def render(report: Report) -> str:
    runs = [_run(report, target, results) for target, results in _by_target(report).items()]
    return dumps(_plain(sarif.SarifLog(schema_uri=_SCHEMA, version="2.1.0", runs=runs)))


def _run(report: Report, target: str, results: Sequence[Result]) -> Any:
    rules = [rule for rule in report.rules.values() if target in rule.targets]
    index = {rule.id: number for number, rule in enumerate(rules)}
    kept, left_out = _within_limit(results)
    found = [_result(result, finding, index[finding.rule]) for result, finding in kept]
    problems = [
        sarif.Notification(
            level="error",
            message=_message(f"{result.repository_path}: {problem.message}"),
            locations=[_model(result, 1)],
        )
        for result in results
        for problem in result.errors
    ]
    if left_out:
        problems.append(sarif.Notification(level="error", message=_message(_say_left_out(left_out))))
    driver = sarif.ToolComponent(name="qnnlint", semantic_version=__version__, rules=[_rule(rule) for rule in rules])
    return sarif.Run(
        tool=sarif.Tool(driver=driver),
        automation_details=sarif.RunAutomationDetails(id=f"{report.sarif_category.rstrip('/')}/{target}/"),
        invocations=[sarif.Invocation(execution_successful=not problems, tool_execution_notifications=problems)],
        results=found,
    )


def _within_limit(results: Sequence[Result]) -> tuple[list[_Found], list[_Found]]:
    """The findings that fit in a run, the worst first, and the rest.

    Every model keeps its worst finding. After that severity decides, and within a severity the models take turns.
    """
    found: list[_Found] = []
    priorities = []
    for result in results:
        turns: Counter[str] = Counter()
        for finding in sorted(result.findings, key=lambda finding: SEVERITY_ORDER[finding.severity]):
            priorities.append((bool(turns), SEVERITY_ORDER[finding.severity], turns[finding.severity]))
            turns[finding.severity] += 1
            found.append((result, finding))
    ranked = sorted(range(len(found)), key=priorities.__getitem__)
    kept = sorted(ranked[:_MOST_RESULTS], key=lambda position: (priorities[position][1], position))
    return [found[position] for position in kept], [found[position] for position in ranked[_MOST_RESULTS:]]


def _say_left_out(left_out: Sequence[_Found]) -> str:
    severities: Counter[str] = Counter(finding.severity for _, finding in left_out)
    what = listing([count(severities[severity], severity) for severity in SEVERITY_ORDER if severity in severities])
    models = count(len({result.repository_path for result, _ in left_out}), "model")
    return (
        f"the SARIF report leaves out {what} of {models}, since GitHub takes {_MOST_RESULTS:,} results in a run;"
        " the JSON report has them all"
    )


def omissions(report: Report) -> list[str]:
    """What the report leaves out, in a line for each target."""
    left_out = (_within_limit(results)[1] for results in _by_target(report).values())
    return [_say_left_out(findings) for findings in left_out if findings]


def _rule(rule: RuleInfo) -> Any:
    manual = explain(rule)
    return sarif.ReportingDescriptor(
        id=rule.id,
        name=rule.id.title().replace("-", ""),
        short_description=sarif.MultiformatMessageString(text=sentence(rule.summary)[:_MOST_DESCRIPTION]),
        full_description=sarif.MultiformatMessageString(text=f"{rule.what} {rule.why}"[:_MOST_DESCRIPTION]),
        help=sarif.MultiformatMessageString(text=manual, markdown=manual),
        default_configuration=sarif.ReportingConfiguration(level=rule.severity),
        properties={
            "tags": ["onnx", "qnn", rule.evidence],
            "precision": _PRECISION[rule.evidence],
            "problem.severity": "recommendation" if rule.severity == "note" else rule.severity,
        },
    )


def _result(result: Result, finding: Finding, rule_index: int) -> Any:
    model = _model(result, finding.line or 1)
    model.id = 1
    return sarif.Result(
        rule_id=finding.rule,
        rule_index=rule_index,
        level=finding.severity,
        message=_message(f"{phrases.one_paragraph(result, finding)}.", *f"Help: {finding.help}".split("\n")),
        locations=[_location(*phrases.location(result, finding))],
        related_locations=[model] if finding.source is not None else None,
        partial_fingerprints={"primaryLocationLineHash": finding.fingerprint},
        properties={
            "cause": finding.cause,
            "evidence": finding.evidence,
            "module": finding.module,
            "nodes": finding.nodes[:_MOST_NAMES],
        },
    )


def _model(result: Result, line: int) -> Any:
    return _location(result.repository_path, line)


def _location(path: str, line: int) -> Any:
    uri = quote(path.replace("\\", "/"), errors="surrogateescape")
    return sarif.Location(
        physical_location=sarif.PhysicalLocation(
            artifact_location=sarif.ArtifactLocation(uri=uri, uri_base_id="%SRCROOT%"),
            region=sarif.Region(start_line=line, start_column=1, end_line=line, end_column=2),
        )
    )


def _message(*lines: str) -> Any:
    """Brackets would make a link, and braces a placeholder."""
    text = "\n".join(re.sub(r"[\\\[\]]", r"\\\g<0>", printable(line)) for line in lines)
    return sarif.Message(text=re.sub(r"[{}]", r"\g<0>\g<0>", text))


def _plain(value: Any) -> Any:
    """sarif-om has no serialiser. Defaults are left out, but for `level`: absent, it would mean the rule's."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    fields = getattr(value, "__attrs_attrs__", None)
    if fields is None:
        return value
    return {
        field.metadata["schema_property_name"]: _plain(item)
        for field in fields
        if (item := getattr(value, field.name)) is not None and (field.name == "level" or item != _default(field))
    }


def _default(field: Any) -> Any:
    return field.default.factory() if hasattr(field.default, "factory") else field.default
