"""Markdown for a job summary or a pull request comment."""

from collections.abc import Iterator, Sequence

from qnnlint.finding import Finding, Result
from qnnlint.report import Report, phrases
from qnnlint.report.escaping import code_span, for_markdown

_MOST_BYTES = 900_000  # GitHub drops a job summary of over 1 MiB


def render(report: Report) -> str:
    results = report.results
    overview = phrases.chip_table(results) or [
        ["model", "target", "verdict"],
        *([result.path, phrases.target_label(result.target), phrases.verdict(result)] for result in results),
    ]
    lines, size = [], 0
    unchecked = ["", f"{for_markdown(words.capitalize())}."] if (words := phrases.not_run(results)) else []
    for line in (
        "## qnnlint",
        "",
        *_table(overview),
        *unchecked,
        *(line for result in results for line in _section(result)),
    ):
        size += len(line.encode()) + 1
        if size > _MOST_BYTES:
            lines += ["", "The report is cut short here; `--format json` holds all of it."]
            break
        lines.append(line)
    return "\n".join(lines) + "\n"


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    for number, row in enumerate(rows):
        yield f"| {' | '.join(map(for_markdown, row))} |"
        if not number:
            yield "|" + "---|" * len(row)


def _section(result: Result) -> Iterator[str]:
    memory = phrases.memory(result)
    rows = [("memory", memory)] * bool(memory) + phrases.extra_rows(result)
    if not (result.findings or result.errors or rows):
        return
    yield from ("", f"### {for_markdown(result.path)} on {phrases.target_label(result.target)}", "")
    for problem in result.errors:
        yield f"- **not checked**: {for_markdown(problem.message)}"
    for finding in result.findings:
        yield from _finding(finding)
    if rows:
        yield from ("", *_table([("", ""), *rows]))


def _finding(finding: Finding) -> Iterator[str]:
    yield f"- **{finding.severity}** {code_span(finding.rule)} {for_markdown(finding.message)}"
    if finding.source is not None:
        source = finding.source
        yield f"  - source: {for_markdown(f'{source.path}:{source.line}')} {code_span(source.text or ' ')}"
    advice, *commands = finding.help.split("\n")
    labelled = (
        ("where", phrases.subject(finding)),
        ("module", phrases.module_label(finding)),
        *(("note", detail) for detail in finding.details),
        ("cost", phrases.cost(finding)),
        ("help", advice),
        *(("help", command) for command in commands),
        ("fix", phrases.fix_hint(finding)),
        ("evidence", finding.evidence),
    )
    for label, text in labelled:
        if text:
            yield f"  - {label}: {for_markdown(text)}"
