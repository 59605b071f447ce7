"""One renderer per format, over the same results. Each is imported only when it is asked for."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from qnnlint.finding import Result, RuleInfo

FORMATS = ("text", "json", "sarif", "github", "gitlab", "markdown", "html")


class Report(NamedTuple):
    results: Sequence[Result]
    rules: Mapping[str, RuleInfo]
    sarif_category: str = "qnnlint"
    fail_on: Sequence[str] = ()  # for each result, since each model may have its own configuration
    unwritten: Sequence[str] = ()  # why a baseline or an earlier report of this run could not be written


def render(report: Report, format_name: str) -> str:
    """The whole report, without colour."""
    rendered: str = import_module(f"qnnlint.report.{format_name}").render(report)
    return rendered
