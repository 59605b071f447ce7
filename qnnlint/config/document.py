"""YAML and TOML as one tree of text values that know their line.

Values stay as they were typed: `true` is not `1` to the runtime, and `2.10` is not `2.1`.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from qnnlint.errors import UsageError
from qnnlint.text_file import read_text

MAX_CONFIG_BYTES = 1 << 20
MAX_VALUES = 50_000  # with YAML aliases expanded
MAX_DEPTH = 16
_TOO_MANY = f"more than the limit of {MAX_VALUES:,} values"
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH}"
_QUOTED = r""""(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""


class ConfigError(UsageError):
    """A mistake whose message already names the file and line."""


class Entry(NamedTuple):
    value: str | list[Entry] | dict[str, Entry] | None
    path: Path
    line: int

    def error(self, message: str) -> ConfigError:
        return ConfigError(f"{self.path}:{self.line}: {message}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Give this place to any mistake found inside."""
        try:
            yield
        except ConfigError:
            raise
        except UsageError as error:
            raise self.error(str(error)) from None

    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self.error("expected a single value here")
        return self.value

    def items(self) -> list[Entry]:
        """A list; one value alone counts as a list of one."""
        return self.value if isinstance(self.value, list) else [] if self.value is None else [self]

    def mapping(self) -> dict[str, Entry]:
        if isinstance(self.value, str | list):
            raise self.error("expected `key: value` pairs here")
        return self.value or {}


def read_document(path: Path) -> Entry | None:
    """The settings in a file. None for a `pyproject.toml` that has no `[tool.qnnlint]`."""
    text = read_text(path, MAX_CONFIG_BYTES, "a configuration file")
    try:
        return _read_toml(path, text) if path.suffix.lower() == ".toml" else _read_yaml(path, text)
    except RecursionError:
        raise ConfigError(f"{path}:1: {_TOO_DEEP}") from None


def _error_at(path: Path, text: str, position: int, message: str) -> ConfigError:
    return Entry(None, path, text.count("\n", 0, position) + 1).error(message)


def _check_yaml_size(path: Path, text: str) -> None:
    """Count values by their punctuation, since the parser would take many seconds to read too many of them."""
    values = 0
    brackets: list[str] = []
    for match in re.finditer(
        rf"(?<![^\s,:\[{{])(?:{_QUOTED}|#.*)|[\[\]{{}}]|,(?!\s*+[\]}}])|(?:(?<!\S)[-?]|:)(?!\S)", text
    ):
        mark = match[0]
        if mark in ("]", "}"):
            del brackets[-1:]
        elif mark in ("[", "{"):
            brackets.append(mark)
        if brackets and mark in ("[", "{", ","):
            values += 1 if brackets[-1] == "[" else 2
        elif not brackets and mark in ("-", "?", ":"):
            values += 2 if mark == ":" else 1
        if values > MAX_VALUES or len(brackets) > 4 * MAX_DEPTH:
            raise _error_at(path, text, match.start(), _TOO_MANY if values > MAX_VALUES else _TOO_DEEP)


def _read_yaml(path: Path, text: str) -> Entry:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    _check_yaml_size(path, text)
    try:
        root = YAML(typ="safe", pure=True).compose(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise ConfigError(f"{path}:{mark.line + 1 if mark else 1}: not valid YAML: {problem}") from None
    return Entry(None, path, 1) if root is None else _YamlTree(path).entry(root, root.start_mark.line + 1, 0)


class _YamlTree:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.values = 0

    def entry(self, node: Any, line: int, depth: int) -> Entry:
        here = Entry(None, self.path, line)
        self.values += 1
        if self.values > MAX_VALUES:
            raise here.error(f"{_TOO_MANY}, with YAML aliases expanded")
        if depth > MAX_DEPTH:
            raise here.error(f"values or YAML aliases are {_TOO_DEEP}")
        if node.id == "scalar":
            return here if str(node.tag).endswith(":null") else here._replace(value=node.value)
        if node.id == "sequence":
            return here._replace(value=[self.entry(item, item.start_mark.line + 1, depth + 1) for item in node.value])
        inherited: dict[str, Entry] = {}
        own: dict[str, Entry] = {}
        for key_node, value_node in node.value:
            key = self.entry(key_node, key_node.start_mark.line + 1, depth + 1)
            value = self.entry(value_node, key.line, depth + 1)
            if key.text() == "<<":
                for base in reversed(value.items()):
                    inherited.update(base.mapping())
            elif own.setdefault(key.text(), value) is not value:
                raise key.error(f"'{key.text()}' is given twice")
        return here._replace(value={**inherited, **own})


def _read_toml(path: Path, text: str) -> Entry | None:
    is_pyproject = path.name.lower() == "pyproject.toml"
    if is_pyproject and not re.search(r"(?i)tool\W++qnnlint|^[ \t]*+qnnlint\s*(\.|=\s*\{)", text, re.MULTILINE):
        return None  # another tool's file, broken or not, is none of our business
    import tomllib

    # tomllib takes quadratic time over the parts of one key.
    if deep := re.search(
        rf"(?m)(?:^|[{{,])[ \t\[]*+(?:(?:[\w-]++|{_QUOTED})[ \t]*+\.[ \t]*+){{{4 * MAX_DEPTH}}}", text
    ):
        raise _error_at(path, text, deep.start(), _TOO_DEEP)
    try:
        data = tomllib.loads(text, parse_float=str)
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        raise ConfigError(f"{path}:{line[1] if line else len(text.splitlines())}: not valid TOML: {error}") from None
    tools = data.get("tool")
    table = (
        next((t for name, t in tools.items() if name.lower() == "qnnlint"), None) if isinstance(tools, dict) else None
    )
    if table is None and is_pyproject:
        return None
    found = None if table is None else re.search(r"(?im)^[^#\n]*tool\W+qnnlint", text)
    start, table = found.start() if found else 0, data if table is None else table
    if _count(table, 0) > MAX_VALUES:
        raise _error_at(path, text, start, _TOO_MANY)
    return _TomlTree(path, text, start).entry(table, start)


def _count(value: Any, depth: int) -> int:
    """The values in a TOML table, counted as in YAML, where a key is one too."""
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, dict):
        return 1 + sum(1 + _count(item, depth + 1) for item in value.values())
    return 1 + sum(_count(item, depth + 1) for item in value) if isinstance(value, list) else 1


class _TomlTree:
    """tomllib keeps no positions, so each key or item is looked for after the one before it."""

    def __init__(self, path: Path, text: str, position: int) -> None:
        self.path = path
        self.position = position
        self.newlines = [match.start() for match in re.finditer("\n", text)]
        self.places: dict[tuple[str, bool], list[int]] = {}  # by word, and by whether it is a key there
        for match in re.finditer(rf"#.*|({_QUOTED}|[\w-]++)(?=([ \t]*+[=.\]])?)", text):
            if word := match[1]:
                for is_key in {False, bool(match[2])}:
                    self.places.setdefault((word.strip("\"'"), is_key), []).append(match.start())

    def find(self, word: str, parent: int, *, is_key: bool = False) -> int:
        places = self.places.get((word, is_key), [])
        for start in (self.position, parent):
            if (index := bisect_left(places, start)) < len(places):
                self.position = places[index] + 1
                return places[index]
        return parent

    def entry(self, value: Any, at: int) -> Entry:
        here = Entry(None, self.path, bisect_left(self.newlines, at) + 1)
        if isinstance(value, dict):
            return here._replace(value={key: self.entry(value[key], self.find(key, at, is_key=True)) for key in value})
        if isinstance(value, list):
            return here._replace(value=[self.entry(v, self.find(v, at) if isinstance(v, str) else at) for v in value])
        return here._replace(value=str(value).lower() if isinstance(value, bool) else str(value))
