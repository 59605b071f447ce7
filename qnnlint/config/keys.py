"""The keys of a configuration file, and what each becomes."""

from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from qnnlint.config import values
from qnnlint.config.choices import Choices
from qnnlint.config.document import Entry
from qnnlint.config.settings import Ignore
from qnnlint.target import find_chip
from qnnlint.target.target import runtime_version, target_name
from qnnlint.wording import did_you_mean

T = TypeVar("T")

# The flags' own spellings, and other natural ones.
_SYNONYMS = {
    "targets": "target",
    "socs": "soc",
    "soc-model": "soc",
    "chip": "soc",
    "dim": "dims",
    "ep-option": "ep-options",
    "session-option": "session-options",
    "run-option": "run-options",
    "input-range": "input-ranges",
    "ignores": "ignore",
    "path": "paths",
    "files": "paths",
    "rules": "rule",
    "nodes": "node",
    "op-types": "op-type",
}


def keyed(entry: Entry, known: Collection[str]) -> Iterator[tuple[str, Entry]]:
    """A mapping's entries under their canonical keys, which ignore letter case and `_` against `-`."""
    seen = set()
    for written, value in entry.mapping().items():
        key = written.strip().lower().replace("_", "-")
        key = _SYNONYMS.get(key, key)
        if key not in known:
            raise value.error(f"unknown key '{written}'{did_you_mean(key, known)}")
        if key in seen:
            raise value.error(f"'{key}' is given twice")
        seen.add(key)
        if value.value is not None:
            yield key, value


def each(entry: Entry, parse: Callable[[str], T]) -> tuple[T, ...]:
    parsed = []
    for item in entry.items():
        with item.blamed():
            parsed.append(parse(item.text()))
    return tuple(parsed)


def _pairs(entry: Entry, parse: Callable[[str, Entry], T]) -> dict[str, T]:
    parsed = {}
    for name, value in entry.mapping().items():
        with value.blamed():
            parsed[name] = parse(name, value)
    return parsed


def _options(entry: Entry) -> dict[str, str]:
    return _pairs(entry, lambda _, value: ",".join(item.text() for item in value.items()))


def _range(entry: Entry) -> tuple[float, float]:
    return values.value_range(":".join(item.text() for item in entry.items()))


def _ranges(entry: Entry) -> dict[str, tuple[float, float]]:
    return _pairs(entry, lambda _, value: _range(value)) if isinstance(entry.value, dict) else {"*": _range(entry)}


class ChoiceReader:
    """Reads the keys that may stand at the top level and in an override alike."""

    def __init__(self, folder: Path, known_rules: Collection[str]) -> None:
        self.known_rules = known_rules
        self.parsers: dict[str, Callable[[Entry], dict[str, Any]]] = {
            "target": lambda e: {"targets": each(e, target_name)},
            "soc": lambda e: {"socs": each(e, lambda name: str(find_chip(name).number))},
            "runtime-version": lambda e: {"runtime_version": runtime_version(e.text())},
            "options-from": lambda e: {"options_from": folder / e.text().replace("\\", "/")},
            "ep-options": lambda e: {"ep_options": _options(e)},
            "session-options": lambda e: {"session_options": _options(e)},
            "run-options": lambda e: {"run_options": _options(e)},
            "memhandle": lambda e: {"memhandle": values.boolean(e.text())},
            "dims": lambda e: {"dims": _pairs(e, lambda name, size: values.dim_size(name, size.text()))},
            "select": lambda e: {"select": self._rules(e)},
            "extend-select": lambda e: {"extend_select": self._rules(e)},
            "ignore": self._ignores,
            "fail-on": lambda e: {"fail_on": values.fail_on(e.text())},
            "input-ranges": lambda e: {"input_ranges": _ranges(e)},
            "scan-weights": lambda e: {"scan_weights": values.boolean(e.text())},
            "baseline": lambda e: {"baseline": folder / e.text().replace("\\", "/")},
            "max-partitions": lambda e: {"max_partitions": values.whole_number(e.text(), "max-partitions")},
            "min-compute-share": lambda e: {"min_compute_share": values.share(e.text())},
        }

    def read(self, entries: Iterable[tuple[str, Entry]]) -> Choices:
        chosen: dict[str, Any] = {}
        for key, entry in entries:
            with entry.blamed():
                chosen.update(self.parsers[key](entry))
        return Choices(**chosen)

    def _rules(self, entry: Entry) -> tuple[str, ...]:
        lists = each(entry, lambda text: values.rule_ids([text], self.known_rules))
        return tuple(rule for rules in lists for rule in rules)

    def _ignores(self, entry: Entry) -> dict[str, Any]:
        items = entry.items()
        return {
            "skip": self._rules(entry._replace(value=[item for item in items if not isinstance(item.value, dict)])),
            "ignores": tuple(self._ignore(item) for item in items if isinstance(item.value, dict)),
        }

    def _ignore(self, entry: Entry) -> Ignore:
        parts = dict(keyed(entry, ("rule", "node", "op-type", "reason")))
        nothing = entry._replace(value=None)
        ignore = Ignore(
            self._rules(parts.get("rule", nothing)),
            each(parts.get("node", nothing), str),
            each(parts.get("op-type", nothing), str.strip),
            " ".join(each(parts.get("reason", nothing), str.strip)),
        )
        if not (ignore.rules or ignore.names_nodes):
            raise entry.error("an ignore needs a `rule`, a `node` or an `op-type`")
        if not ignore.reason:
            raise entry.error("an ignore needs a `reason`, so that the next reader knows why")
        return ignore
