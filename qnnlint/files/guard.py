"""Knows which files a run reads, so that none of its outputs replaces one.

Whatever reads a user's file calls `protect`, and the writer calls `check_writable`. A file is known by its identity
as well as its name, so a link or another spelling is no way round.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from qnnlint.errors import UsageError

# What each file is to the run, under its real path and under its device and inode numbers.
Roles = dict[str | tuple[int, int], str]

_roles: ContextVar[Roles | None] = ContextVar("protected files", default=None)


@contextmanager
def guarding() -> Iterator[Roles]:
    """Remember the files that are read inside the block. An inner block shares the outer one's record."""
    outer = _roles.get()
    roles = {} if outer is None else outer
    token = _roles.set(roles)
    try:
        yield roles
    finally:
        _roles.reset(token)


def is_guarding() -> bool:
    """False in a run that writes no file, which therefore pays nothing for the guard."""
    return _roles.get() is not None


def take_over(roles: Roles) -> None:
    """Protect the files that a worker process has read."""
    own = _roles.get()
    if own is not None:
        own.update({identity: role for identity, role in roles.items() if identity not in own})


def identities(path: Path) -> Iterator[str | tuple[int, int]]:
    """Two paths are one file if they share any of these."""
    with suppress(OSError, ValueError):
        yield os.path.normcase(os.path.realpath(path))
        status = path.stat()
        if status.st_ino:  # some network drives number no file
            yield status.st_dev, status.st_ino


def is_same_file(path: Path, other: Path | None) -> bool:
    return other is not None and not set(identities(path)).isdisjoint(identities(other))


def protect(path: str | os.PathLike[str], role: str) -> None:
    """Note a file that the run depends on. `role` completes "it is ...", as in `the weights of model.onnx`."""
    roles = _roles.get()
    if roles is not None:
        for identity in identities(Path(path)):
            roles.setdefault(identity, role)


def is_protected(path: Path, role: str) -> bool:
    """Whether the file has been noted in this role already."""
    return (_roles.get() or {}).get(next(identities(path), "")) == role


def check_writable(path: Path) -> None:
    """Raise `UsageError` if the path is a folder, or a file that the run depends on."""
    if os.path.isdir(path):  # noqa: PTH112 - never raises
        raise UsageError(f"cannot write {path}: it is a folder")
    roles = _roles.get() or {}
    for identity in identities(path):
        if identity in roles:
            raise UsageError(f"will not write to {path}: it is {roles[identity]}; choose another name")
