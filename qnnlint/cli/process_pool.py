"""Worker processes that answer task by task, so that a death costs one task, and that end with the run.

The standard pools give up every task when one worker dies, and their workers outlive a parent that is killed.
"""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple, TypeVar

Task = TypeVar("Task")
Answer = TypeVar("Answer")
_MOST_QUEUED = 8


class Death(NamedTuple):
    """Stands in for the answer of a worker that died."""

    exit_code: int

    def __str__(self) -> str:
        names = {-int(number): number.name for number in signal.Signals}
        return f"died of {names[self.exit_code]}" if self.exit_code in names else f"exited with code {self.exit_code}"


class _Worker:
    def __init__(self, work: Callable[[Any], Any], tasks: Sequence[Any]) -> None:
        # A fork inherits the imports, so start-up is paid once. It is safe only on Linux.
        context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(work, tasks, theirs))
        self.process.start()
        theirs.close()
        self.queued: deque[int] = deque()  # the positions of its tasks; it is working on the first

    def end(self) -> Death:
        self.process.kill()
        self.process.join()
        self.pipe.close()
        return Death(self.process.exitcode or 0)


def run_in_processes(
    work: Callable[[Task], Answer], tasks: Sequence[Task], processes: int
) -> Generator[tuple[int, Answer | Death], None, None]:
    """Each task's position with its answer, in the order in which they are finished."""
    waiting = list(reversed(range(len(tasks))))
    workers: list[_Worker] = []

    def top_up(worker: _Worker) -> None:
        # A short queue spares a worker the wait for its next task, and shrinks so that all finish together.
        while waiting and len(worker.queued) <= min(_MOST_QUEUED, len(waiting) // (4 * processes)):
            worker.queued.append(waiting.pop())
            with suppress(OSError):  # its death shows when it is next read
                worker.pipe.send(worker.queued[-1])

    try:
        while waiting or workers:
            while waiting and len(workers) < processes:
                workers.append(_Worker(work, tasks))
                top_up(workers[-1])
            ready = wait([worker.pipe for worker in workers])
            for worker in [worker for worker in workers if worker.pipe in ready]:
                position = worker.queued.popleft()
                try:
                    answer = worker.pipe.recv()
                    top_up(worker)
                except (EOFError, OSError):
                    worker.process.join(1)  # for its own exit code
                    answer = worker.end()
                    waiting.extend(worker.queued)
                    worker.queued.clear()
                if not worker.queued:
                    worker.end()
                    workers.remove(worker)
                yield position, answer
    finally:
        for worker in workers:
            worker.end()


def _serve(work: Callable[[Any], Any], tasks: Sequence[Any], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it too, and ends its workers
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(work(tasks[pipe.recv()]))


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
        os._exit(1)
