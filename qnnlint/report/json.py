"""The JSON report. Its keys are a promise: they are only ever added to."""

import json
import math
from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from typing import Any

from typing_extensions import TypedDict

from qnnlint.finding import NOT_IN_JSON
from qnnlint.report import Report
from qnnlint.target import Target
from qnnlint.version import __version__

SCHEMA_VERSION = 1


class TargetReport(TypedDict):
    """The backend, chip, release and options that a result is for."""

    name: str
    soc: int
    soc_assumed: bool
    runtime: str
    ep_options: dict[str, str]
    session_options: dict[str, str]
    run_options: dict[str, str]
    dims: dict[str, int]
    shapes: dict[str, list[int]]
    consts: dict[str, str]
    """Each value as comma-separated numbers."""
    cut_at: list[str]


def render(report: Report) -> str:
    document = {
        "schema_version": SCHEMA_VERSION,
        "tool": {"name": "qnnlint", "version": __version__},
        "results": _plain(report.results),
    }
    return dumps(document)


def dumps(document: object) -> str:
    """ASCII only, and with `##[` spelt so that a CI runner does not take it for a command."""
    return json.dumps(document, indent=2, allow_nan=False).replace("##", "#\\u0023") + "\n"


@cache
def _keys(kind: type) -> list[str]:
    if kind is Target:
        return list(TargetReport.__annotations__)
    return [field.name for field in fields(kind) if field.metadata != NOT_IN_JSON]


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None  # JSON has no NaN or infinity, and a measurement may be either
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    kind: type = type(value)
    return {key: _plain(getattr(value, key)) for key in _keys(kind)}
