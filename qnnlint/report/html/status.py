"""The page's first line: whether the run passed, and why."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from qnnlint.report import Report, phrases
from qnnlint.report.exit_code import CLEAN, FINDINGS, NOT_CHECKED, exit_code, failing_findings, thresholds
from qnnlint.report.html.blocks import Tone
from qnnlint.wording import count, listing

_WORDS: dict[int, tuple[str, Tone]] = {
    CLEAN: ("Passed", "good"),
    FINDINGS: ("Failed", "error"),
    NOT_CHECKED: ("Incomplete", "error"),
}


@dataclass(frozen=True)
class Status:
    code: int
    word: str
    tone: Tone
    reason: str

    def __str__(self) -> str:
        return f"{self.word}. {self.reason} Exit code {self.code}."


def run_status(report: Report) -> Status:
    code = exit_code(report)
    return Status(code, *_WORDS[code], " ".join(_reasons(report)))


def result_statuses(report: Report) -> list[tuple[str, Tone]]:
    """What the run's status would be if each result were the only one."""
    return [
        _WORDS[NOT_CHECKED if result.errors else FINDINGS if failing else CLEAN]
        for result, failing in zip(report.results, failing_findings(report), strict=True)
    ]


def _reasons(report: Report) -> Iterator[str]:
    results, by_result, levels = report.results, failing_findings(report), thresholds(report)
    if not results:
        yield "No model was linted."
    if unchecked := dict.fromkeys(result.path for result in results if result.errors):
        yield f"{listing(unchecked, most=2)} could not be fully checked."
    yield from (f"An output is missing: {problem}." for problem in report.unwritten)
    if failing := [finding for findings in by_result for finding in findings]:
        flag = _flag([level for level, findings in zip(levels, by_result, strict=True) if findings])
        yield f"{phrases.tally(failing)} at or above {flag}."
    elif results and not unchecked:
        # Here the result says that something is wrong, and the run passes all the same.
        loud = [
            (level, it)
            for level, result in zip(levels, results, strict=True)
            for it in result.findings
            if it.severity != "note"
        ]
        if loud:
            yield f"{_flag([level for level, _ in loud])} lets {phrases.tally(it for _, it in loud)} through."
        elif "never" in levels:
            yield "No errors or warnings."
        else:
            yield f"Nothing at or above {_flag(levels)}."
    if baselined := sum(result.baselined for result in results):
        yield f"The baseline hides {count(baselined, 'finding')}."
    if ignored := sum(result.ignored for result in results):
        yield f"{count(ignored, 'finding')} ignored."
    if not_run := phrases.not_run(results):
        yield f"{not_run[0].upper()}{not_run[1:]}."


def _flag(levels: list[str]) -> str:
    return f"--fail-on={listing(dict.fromkeys(levels), last='or')}"
