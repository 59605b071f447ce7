"""Does for paths on Windows what a POSIX shell would have done before qnnlint started."""

import glob
import os
from collections.abc import Iterable, Iterator


def expanded(paths: Iterable[str]) -> Iterator[str]:
    """Each path, or the files that its `*`, `**` and `?` match. A pattern that matches nothing stands for itself."""
    for given in paths:
        # In "my models\" the backslash escapes the quote, which no file's name can hold.
        path = os.path.expanduser(given.removesuffix('"'))  # noqa: PTH111 - keeps the spelling
        drive, pattern = os.path.splitdrive(path)  # a drive may be spelt \\?\C:
        matches = []
        if "*" in pattern or "?" in pattern:
            matches = sorted(glob.glob(drive + pattern.replace("[", "[[]"), recursive=True))  # noqa: PTH207 - any root
        yield from matches or [path]
