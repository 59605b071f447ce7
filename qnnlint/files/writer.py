"""The one way in which an output reaches the disk: checked against the run's inputs, and whole or not at all."""

from __future__ import annotations

import os
import re
import stat
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from qnnlint.errors import UsageError, os_reason
from qnnlint.files.guard import check_writable

Writer = Callable[[IO[bytes]], object]
_PATIENCE_SECONDS = 2  # a virus scanner or another run holds a file for a moment


def is_stream(path: Path) -> bool:
    """Whether the path is a device, a pipe or an open descriptor, which is written to and not replaced."""
    if re.fullmatch(r"/dev/std(out|err)|/(dev|proc/self)/fd/\d+", path.as_posix()):
        return True
    with suppress(OSError, ValueError):
        return stat.S_IFMT(path.stat().st_mode) not in (stat.S_IFREG, stat.S_IFDIR)
    return False


def write_text(path: Path, text: str) -> None:
    """Write a report or the like as UTF-8. The path may be a stream, or a link, which is followed."""
    data = text.encode(errors="backslashreplace")
    with naming(path):
        if is_stream(path):
            path.write_bytes(data)
        else:
            write_files({Path(os.path.realpath(path)) if path.is_symlink() else path: lambda file: file.write(data)})


def write_files(writers: Mapping[Path, Writer]) -> None:
    """Write files that belong together. None takes its name until all are complete; then they do, in this order.

    A link is replaced and not followed, since a model's link may lead into a download cache.
    """
    from qnnlint.files.scratch import scratch_folder

    for path in writers:
        check_writable(path)
    with ExitStack() as stack:
        folders: dict[Path, Path] = {}
        staged: dict[Path, Path] = {}
        for number, (path, write) in enumerate(writers.items()):
            with naming(path):
                if path.parent not in folders:
                    folders[path.parent] = stack.enter_context(scratch_folder(path.parent))
                staged[path] = folders[path.parent] / str(number)
                with staged[path].open("wb") as file:
                    write(file)
        move_into_place(staged)


def move_into_place(staged: Mapping[Path, Path]) -> None:
    """Give each destination, in order, the finished file that lies in a `scratch_folder` beside it."""
    for path, finished in staged.items():
        check_writable(path)
        if is_stream(path):
            raise UsageError(f"cannot write {path}: it is not a regular file")
        with naming(path):
            if sys.platform == "win32" and path.is_file():
                _require_replaceable(path)
            with finished.open("r+b") as file:
                os.fsync(file.fileno())
            _inherit_access(finished, path)
    try:
        _rename(staged)
    except UsageError:
        raise
    except BaseException:  # a signal must not leave an old model beside new weights
        _rename({path: finished for path, finished in staged.items() if finished.exists()})
        raise


def _require_replaceable(path: Path) -> None:
    """Windows replaces no file that is open or read-only. That must be known before any of a set is replaced."""
    if not os.access(path, os.W_OK):
        raise UsageError(f"cannot write {path}: it is read-only")
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            path.rename(path)
            return
        time.sleep(0.05)
    raise UsageError(f"cannot write {path}: another program has it open, or you may not replace it")


def _rename(staged: Mapping[Path, Path]) -> None:
    for path, finished in staged.items():
        with naming(path):
            finished.replace(path)


def _inherit_access(new: Path, old: Path) -> None:
    """Keep the mode of a file that is replaced, and its owner where that is allowed."""
    with suppress(FileNotFoundError):
        status = old.lstat()
        if stat.S_ISREG(status.st_mode):
            if hasattr(os, "chown"):
                with suppress(OSError):
                    os.chown(new, status.st_uid, status.st_gid)
            with suppress(PermissionError):  # a FAT or network drive has no modes
                new.chmod(stat.S_IMODE(status.st_mode))


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn the system's refusal into a `UsageError` that names the output."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {path}: {os_reason(error)}") from None
