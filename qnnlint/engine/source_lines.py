"""Finds the line of the user's own code behind a stack frame from the exporting machine."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from qnnlint.errors import UsageError
from qnnlint.finding import Source
from qnnlint.model.provenance import Frame
from qnnlint.text_file import read_text

_NOT_THE_USERS = frozenset({"site-packages", "dist-packages", "node_modules", "__pycache__"})
_MOST_FOLDERS = 5000


class SourceFinder:
    """Only files found by walking the repository are opened; a path from a model merely picks among them."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._found: dict[Frame, Source | None] = {}

    def innermost(self, frames: list[Frame]) -> Source | None:
        for frame in frames:
            if frame not in self._found:
                self._found[frame] = self._locate(frame)
            if self._found[frame] is not None:
                return self._found[frame]
        return None

    def _locate(self, frame: Frame) -> Source | None:
        parts = re.split(r"[\\/]", frame.path)
        if _NOT_THE_USERS.intersection(parts):
            return None
        candidates = self._files_by_name.get(parts[-1], [])
        for path in sorted(candidates, key=lambda path: (-_shared_ending(path.parts, parts), path)):
            source = self._line_in(path, frame)
            if source is not None:
                return source
        return None

    def _line_in(self, path: Path, frame: Frame) -> Source | None:
        try:
            lines = [line.strip() for line in read_text(self._root / path).split("\n")]
        except UsageError:
            return None
        if frame.code:  # the file may have been edited since the export
            numbers = [number for number, line in enumerate(lines, 1) if line == frame.code]
        else:
            numbers = [frame.line] if _could_be_at(lines, frame) else []
        if not numbers:
            return None
        number = min(numbers, key=lambda number: abs(number - frame.line))
        return Source(path.as_posix(), number, lines[number - 1])

    @cached_property
    def _files_by_name(self) -> dict[str, list[Path]]:
        files: dict[str, list[Path]] = {}
        for folder, names in islice(self._folders(), _MOST_FOLDERS):
            for name in names:
                if name.endswith(".py") and (folder / name).is_file() and not (folder / name).is_symlink():
                    files.setdefault(name, []).append((folder / name).relative_to(self._root))
        return files

    def _folders(self) -> Iterator[tuple[Path, list[str]]]:
        for folder, children, names in os.walk(self._root):
            is_environment = "pyvenv.cfg" in names
            children[:] = sorted(c for c in children if not (is_environment or c[0] == "." or c in _NOT_THE_USERS))
            yield Path(folder), names


def _could_be_at(lines: list[str], frame: Frame) -> bool:
    """With no code to compare, a file of the same name must at least have a statement there, below that `def`."""
    if not 0 < frame.line <= len(lines) or lines[frame.line - 1][:1] in ("", "#"):
        return False
    opening = f"def {frame.function}("
    return frame.function.startswith("<") or any(line.startswith(opening) for line in lines[: frame.line - 1])


def _shared_ending(left: tuple[str, ...], right: list[str]) -> int:
    pairs = zip(reversed(left), reversed(right), strict=False)
    return next((shared for shared, (one, other) in enumerate(pairs) if one != other), min(len(left), len(right)))
