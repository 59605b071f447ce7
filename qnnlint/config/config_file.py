"""A configuration file: where it is found, and what it says for one model."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from qnnlint.config import values
from qnnlint.config.choices import Choices
from qnnlint.config.document import Entry, read_document
from qnnlint.config.keys import KEYS, ChoiceReader, keyed
from qnnlint.config.patterns import Patterns
from qnnlint.errors import UsageError

CONFIG_VERSION = 1
FILE_NAMES = ("qnnlint.yaml", "qnnlint.yml", ".qnnlint.yaml", ".qnnlint.yml", "pyproject.toml")


class Override(NamedTuple):
    paths: Patterns
    choices: Choices


class Config(NamedTuple):
    folder: Path | None = None  # None: there is no file
    base: Choices = Choices()
    overrides: tuple[Override, ...] = ()
    exclude: Patterns = Patterns()

    def choices_for(self, model: Path | None) -> Choices:
        choices = self.base
        for override in self.overrides:
            if model is not None and self._matches(override.paths, model):
                choices = choices.then(override.choices)
        return choices

    def excludes(self, model: Path) -> bool:
        return self._matches(self.exclude, model)

    def _matches(self, patterns: Patterns, model: Path) -> bool:
        if not patterns.compiled:
            return False
        try:
            relative = Path(os.path.relpath(model, self.folder)).as_posix()
        except ValueError:  # another drive
            relative = model.as_posix()
        return patterns.match(relative)


def read_config(path: Path, known_rules: Collection[str]) -> Config:
    """Read a file that the user named."""
    document = read_document(path)
    if document is None:
        raise UsageError(f"{path}: has no [tool.qnnlint] table")
    return _config(document, known_rules)


def _config(document: Entry, known_rules: Collection[str]) -> Config:
    folder = document.path.parent
    _check_version(document)
    reader = ChoiceReader(folder, known_rules)
    entries = dict(keyed(document, (*KEYS, "version", "overrides", "exclude", "$schema")))
    nothing = document._replace(value=None)
    return Config(
        folder,
        reader.read((key, entry) for key, entry in entries.items() if key in KEYS),
        tuple(_override(item, reader) for item in entries.get("overrides", nothing).items()),
        Patterns.read(entries.get("exclude", nothing)),
    )


def _check_version(document: Entry) -> None:
    """Before the keys, since a newer format would trip on those first."""
    for key, entry in document.mapping().items():
        with entry.blamed():
            if key.lower() == "version" and values.whole_number(entry.text(), "version", 1) > CONFIG_VERSION:
                raise UsageError(f"format version {entry.text()} is newer than this qnnlint reads; upgrade qnnlint")


def _override(entry: Entry, reader: ChoiceReader) -> Override:
    entries = dict(keyed(entry, (*KEYS, "paths")))
    if "paths" not in entries:
        raise entry.error("an override needs `paths`")
    return Override(Patterns.read(entries.pop("paths")), reader.read(entries.items()))


class ConfigFinder:
    """The nearest file above a model wins, and files are not merged."""

    def __init__(self, known_rules: Collection[str]) -> None:
        self._known_rules = known_rules
        self._by_folder: dict[Path, Config] = {}

    def nearest(self, model: Path) -> Config:
        # Not resolved: a link belongs to the folder that it lies in.
        return self._in_or_above(Path(os.path.normpath(model.absolute())).parent)

    def _in_or_above(self, folder: Path) -> Config:
        if folder not in self._by_folder:
            found = self._in(folder)
            if found is None:
                found = Config() if folder.parent == folder else self._in_or_above(folder.parent)
            self._by_folder[folder] = found
        return self._by_folder[folder]

    def _in(self, folder: Path) -> Config | None:
        shown = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
        for name in FILE_NAMES:
            document = read_document(shown / name) if os.path.isfile(folder / name) else None  # noqa: PTH113 - never raises
            if document is not None:
                return _config(document, self._known_rules)
        return None
