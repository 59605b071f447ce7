"""Hidden folders for unfinished files. Each is locked while its run lives, so a later run can sweep a dead one's."""

from __future__ import annotations

import hashlib
import random
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from qnnlint.errors import UsageError

_PREFIX = ".qnnlint-"
_LOCK = "qnnlint.lock"
_MARK = "qnnlint.scratch"  # made once the lock is held; a folder without it may be the user's, and is left alone
_LONGEST_WAIT_SECONDS = 60


@contextmanager
def scratch_folder(parent: Path, label: str = "") -> Iterator[Path]:
    """A folder in `parent`, from which a file reaches its place there by a rename. Leaving the block removes it."""
    parent.mkdir(parents=True, exist_ok=True)
    sweep(parent)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX + label, dir=parent)).absolute()
    try:
        with FileLock(folder / _LOCK):
            (folder / _MARK).touch()
            yield folder
    finally:
        _remove(folder)


def sweep(parent: Path) -> None:
    """Remove the scratch folders that killed runs left in `parent`."""
    for folder in _marked(parent, ""):
        with suppress(OSError):  # which includes the timeout of a lock that is held
            with FileLock(folder / _LOCK, timeout=0):
                pass
            _remove(folder)


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Let one run at a time read and rewrite a file. A plain lock file would stay behind in the user's repository."""
    label = hashlib.sha256(path.name.casefold().encode(errors="replace")).hexdigest()[:8] + "-"
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while True:
        # Each run makes its folder before it looks for others, so of two runs at least one sees the other.
        with scratch_folder(path.parent, label) as own:
            others = [folder for folder in _marked(path.parent, label) if folder.name != own.name]
            if not others:
                yield
                return
        if time.monotonic() > deadline:
            raise UsageError(f"another run is writing {path}; if none is, remove {others[0]}")
        time.sleep(random.uniform(0.01, 0.1))


def _marked(parent: Path, label: str) -> Iterator[Path]:
    for folder in parent.glob(f"{_PREFIX}{label}*"):
        with suppress(OSError):
            if not folder.is_symlink() and (folder / _MARK).exists():
                yield folder


def _remove(folder: Path) -> None:
    try:
        shutil.rmtree(folder, ignore_errors=True)
    except BaseException:  # a signal must not leave half of it
        shutil.rmtree(folder, ignore_errors=True)
        raise
