"""Where the reports go."""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from qnnlint.cli import console
from qnnlint.cli.flag_choices import pairs
from qnnlint.config.values import one_of
from qnnlint.errors import UsageError
from qnnlint.report import FORMATS, Report, render
from qnnlint.text_file import os_reason


class Output(NamedTuple):
    format: str
    path: Path | None  # None: standard output


def outputs_from(args: argparse.Namespace) -> list[Output]:
    asked = [(args.format, str(args.output or "-")), *pairs(args.report, "--report", "FORMAT=FILE")]
    if not all(path for _, path in asked):
        raise UsageError("--report takes FORMAT=FILE, and the file is missing")
    return [Output(one_of(name, FORMATS, "format"), None if path == "-" else Path(path)) for name, path in asked]


def check_destinations(destinations: Iterable[Path | None], inputs: Iterable[str | Path | None]) -> None:
    """A slip of the hand must not put a report in a model's place, or in another report's."""
    written = [path for path in destinations if path is not None and not _is_stream(path)]
    taken = {os.path.realpath(path) for path in inputs if path is not None} if written else set()
    for path in written:
        if path.is_dir():
            raise UsageError(f"cannot write {path}: it is a folder")
        if os.path.realpath(path) in taken or path.name.lower().endswith((".onnx", ".onnx.data", ".onnx_data")):
            raise UsageError(f"will not write to {path}: it is a model, an input or another report of this run")
        taken.add(os.path.realpath(path))


def _is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file() and not path.is_dir()


def write_report(report: Report, output: Output, colour: str) -> None:
    if output.path is not None:
        write_file(output.path, render(report, output.format))
    elif output.format == "text" and console.wants_colour(colour):
        from qnnlint.report.text import styled_lines

        console.out_styled(styled_lines(report))
    else:
        console.out(render(report, output.format))


def write_file(path: Path, text: str) -> None:
    """Whole or not at all."""
    data = text.encode(errors="backslashreplace")
    try:
        if _is_stream(path) or path.parts[:2] == ("/", "dev"):
            path.write_bytes(data)
            return
        final = Path(os.path.realpath(path))
        final.parent.mkdir(parents=True, exist_ok=True)
        partial = final.with_name(f".{final.name}.{os.getpid()}.partial")
        try:
            partial.write_bytes(data)
            partial.replace(final)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {os_reason(error)}") from None
