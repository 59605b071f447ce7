"""Standard output and standard error, whatever they are connected to."""

from __future__ import annotations

import errno
import io
import os
import shutil
import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

from qnnlint.errors import UsageError
from qnnlint.report.escaping import for_log

if TYPE_CHECKING:
    from rich.console import RenderableType

    from qnnlint.report.text import Line

_LOG_SECONDS = 10
_READER_LEFT = (errno.EPIPE, errno.EINVAL) if sys.platform == "win32" else (errno.EPIPE, errno.ESHUTDOWN)


def use_utf8() -> None:
    """In a file or a pipe, Windows would write its ANSI code page, which no reader of a report expects."""
    for stream in (sys.stdout, sys.stderr):
        if sys.platform == "win32" and isinstance(stream, io.TextIOWrapper) and "PYTHONIOENCODING" not in os.environ:
            stream.reconfigure(encoding="utf-8", errors=stream.errors)


def _write(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError as failure:
        # Python flushes once more as it exits, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if failure.errno not in _READER_LEFT and stream is sys.stdout:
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

    if sys.platform == "win32":
        import colorama

        colorama.just_fix_windows_console()  # cmd's own window prints escapes unless it is asked not to
    console = Console(force_terminal=True, no_color=False, markup=False, emoji=False, highlight=False)
    with console.capture() as captured:
        console.print(renderable, soft_wrap=not wrap)
    out(captured.get())


def out_styled(lines: Iterable[Line]) -> None:
    from rich.text import Text

    out_rich(Text("\n").join(Text.assemble(*line) for line in lines))


class Status:
    """Progress on standard error: one line that is rewritten on a terminal, and elsewhere a line now and then."""

    def __init__(self) -> None:
        self._on_terminal = sys.stderr is not None and sys.stderr.isatty()
        self._shown = 0
        self._logged = time.monotonic()

    def show(self, text: str) -> None:
        """For quick steps, which a log is better without."""
        if self._on_terminal:
            line = for_log(text)[: shutil.get_terminal_size().columns - 1]
            _write(sys.stderr, f"\r{line.ljust(self._shown)}\r")
            self._shown = len(line)

    def report(self, text: str) -> None:
        """For work that may take minutes."""
        self.show(text)
        if not self._on_terminal and time.monotonic() - self._logged >= _LOG_SECONDS:
            say(text)
            self._logged = time.monotonic()

    def clear(self) -> None:
        if self._shown:
            self.show("")
