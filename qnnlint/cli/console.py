"""Standard output and standard error, whatever they are connected to."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

from qnnlint.errors import UsageError
from qnnlint.report.escaping import for_log

if TYPE_CHECKING:
    from rich.console import RenderableType

    from qnnlint.report.text import Line


def _write(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError as failure:
        # Python flushes once more as it exits, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(failure, BrokenPipeError) and stream is sys.stdout:
            raise UsageError(f"cannot write to standard output: {failure.strerror}") from None


def out(text: str) -> None:
    """A reader that has left is no error."""
    if sys.stdout is not None:
        _write(sys.stdout, text)


def say(message: str) -> None:
    if sys.stderr is not None:
        _write(sys.stderr, f"qnnlint: {for_log(message)}\n")


def error(message: str) -> None:
    say(f"error: {message}")


def wants_colour(choice: str) -> bool:
    if choice != "auto":
        return choice == "always"
    if os.environ.get("NO_COLOR"):
        return False
    on_terminal = sys.stdout is not None and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    return on_terminal or bool(os.environ.get("FORCE_COLOR"))


def out_rich(renderable: RenderableType, *, wrap: bool = False) -> None:
    from rich.console import Console

    console = Console(force_terminal=True, no_color=False, markup=False, emoji=False, highlight=False)
    with console.capture() as captured:
        console.print(renderable, soft_wrap=not wrap)
    out(captured.get())


def out_styled(lines: Iterable[Line]) -> None:
    from rich.text import Text

    out_rich(Text("\n").join(Text.assemble(*line) for line in lines))


class Status:
    """One line of progress on standard error, shown only on a terminal."""

    def __init__(self) -> None:
        self._enabled = sys.stderr is not None and sys.stderr.isatty()
        self._shown = 0

    def show(self, text: str) -> None:
        if self._enabled:
            line = for_log(text)[: shutil.get_terminal_size().columns - 1]
            _write(sys.stderr, f"\r{line.ljust(self._shown)}\r")
            self._shown = len(line)

    def clear(self) -> None:
        if self._shown:
            self.show("")
