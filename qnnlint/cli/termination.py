"""Lets a run that is told to end clean up first, as it does on Ctrl-C."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


class _Terminated(BaseException):
    """Unwinds the stack, past every handler of ordinary errors."""


def _die_of(number: int) -> None:
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """A signal leaves the block as an exception does, and only then ends the process."""
    owner = os.getpid()
    received: list[int] = []

    def unwind(number: int, _frame: object) -> None:
        if os.getpid() != owner:  # a forked worker has nothing of its own to clean up
            _die_of(number)
        received.append(number)
        if len(received) == 1:  # a second must not cut the cleaning short
            raise _Terminated

    handled = [number for number in _ENDINGS if signal.getsignal(number) == signal.SIG_DFL]  # nohup ignores one
    for number in handled:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        if received:
            _die_of(received[0])
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
