"""The keys of a configuration file, and what each becomes."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from qnnlint.config import values
from qnnlint.config.choices import Choices
from qnnlint.config.document import Entry
from qnnlint.config.settings import FAIL_ON, Ignore
from qnnlint.target import find_chip
from qnnlint.target.target import runtime_version, target_name
from qnnlint.wording import did_you_mean

T = TypeVar("T")
Schema = Mapping[str, Any]

# The flags' own spellings, and other natural ones.
_SYNONYMS = {
    "targets": "target",
    "socs": "soc",
    "soc-model": "soc",
    "chip": "soc",
    "dim": "dims",
    "shape": "shapes",
    "const": "consts",
    "constants": "consts",
    "ep-option": "ep-options",
    "session-option": "session-options",
    "run-option": "run-options",
    "input-range": "input-ranges",
    "ignores": "ignore",
    "path": "paths",
    "files": "paths",
    "rules": "rule",
    "causes": "cause",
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


def _joined(entry: Entry) -> str:
    return ",".join(item.text() for item in entry.items())


def _options(entry: Entry) -> dict[str, str]:
    return _pairs(entry, lambda _, value: _joined(value))


def _range(entry: Entry) -> tuple[float, float]:
    return values.value_range(":".join(item.text() for item in entry.items()))


def _ranges(entry: Entry) -> dict[str, tuple[float, float]]:
    return _pairs(entry, lambda _, value: _range(value)) if isinstance(entry.value, dict) else {"*": _range(entry)}


class Key(NamedTuple):
    """A key that may stand at the top level and in an override alike. The JSON Schema is generated from these."""

    description: str
    schema: Schema  # of its value, in the canonical spelling
    read: Callable[["ChoiceReader", Entry], dict[str, Any]]  # gives fields of `Choices`


def _one_or_more(item: Schema) -> Schema:
    return {"anyOf": [item, {"type": "array", "items": item}]}


def _mapping_to(value: Schema) -> Schema:
    return {"type": "object", "additionalProperties": value}


_TEXT = {"type": "string"}
TEXTS = _one_or_more(_TEXT)
_SWITCH = {"type": "boolean"}
_WHOLE_NUMBER = {"type": "integer", "minimum": 0}
_SHARE = {"anyOf": [{"type": "number", "minimum": 0, "maximum": 1}, {"type": "string", "pattern": "%$"}]}
_OPTIONS = _mapping_to(_one_or_more({"type": ["string", "number", "boolean"]}))
_RANGE = {"anyOf": [_TEXT, {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}]}
_IGNORE_PARTS = {
    "rule": TEXTS,
    "cause": {**TEXTS, "description": "Kinds of finding, of the given rules if there are any."},
    "node": {**TEXTS, "description": "Node names; * and ? are wildcards."},
    "op-type": TEXTS,
}
_IGNORE = {
    "type": "object",
    "additionalProperties": False,
    "required": ["reason"],
    "anyOf": [{"required": [part]} for part in _IGNORE_PARTS],
    "properties": {**_IGNORE_PARTS, "reason": _TEXT},
}

KEYS = {
    "target": Key(
        "The backend.",
        _one_or_more({"enum": ["qnn-htp", "qnn-npu", "qnn-gpu"]}),
        lambda _, e: {"targets": each(e, target_name)},
    ),
    "soc": Key(
        "A soc_model number, part name or product name; see --list-socs.",
        _one_or_more({"type": ["string", "integer"]}),
        lambda _, e: {"socs": each(e, lambda name: str(find_chip(name).number))},
    ),
    "runtime-version": Key(
        "The onnxruntime-qnn release on the target.",
        {"type": ["string", "number"]},
        lambda _, e: {"runtime_version": runtime_version(e.text())},
    ),
    "options-from": Key("A genai_config.json to read options from.", _TEXT, lambda r, e: {"options_from": r.path(e)}),
    "ep-options": Key(
        "Provider options, as the application gives them.", _OPTIONS, lambda _, e: {"ep_options": _options(e)}
    ),
    "session-options": Key("Session options.", _OPTIONS, lambda _, e: {"session_options": _options(e)}),
    "run-options": Key("Run options.", _OPTIONS, lambda _, e: {"run_options": _options(e)}),
    "memhandle": Key(
        "Sets enable_htp_shared_memory_allocator=1.", _SWITCH, lambda _, e: {"memhandle": values.boolean(e.text())}
    ),
    "dims": Key(
        "Lint as if these dimensions were fixed.",
        _mapping_to(_WHOLE_NUMBER),
        lambda _, e: {"dims": _pairs(e, lambda name, size: values.dim_size(name, size.text()))},
    ),
    "shapes": Key(
        "Lint as if these inputs had these shapes, such as x: [1, 3, 48, 320].",
        _mapping_to({"anyOf": [_TEXT, _one_or_more(_WHOLE_NUMBER)]}),
        lambda _, e: {"shapes": _pairs(e, lambda name, sizes: values.shape(name, _joined(sizes)))},
    ),
    "consts": Key(
        "Lint as if these inputs were constants, such as sr: 16000.",
        _OPTIONS,
        lambda _, e: {"consts": _pairs(e, lambda name, value: values.constant(name, _joined(value)))},
    ),
    "cut-at": Key("Lint as if the model ended at these tensors.", TEXTS, lambda _, e: {"cut_at": each(e, str)}),
    "select": Key("Run only these rules, or all.", TEXTS, lambda r, e: {"select": r.rules(e)}),
    "extend-select": Key("Run these opt-in rules as well.", TEXTS, lambda r, e: {"extend_select": r.rules(e)}),
    "ignore": Key(
        "Rule ids and causes, or entries with a `reason` and any of `rule`, `cause`, `node` and `op-type`, which "
        "must all match. A `node` may hold wildcards.",
        _one_or_more({"anyOf": [_TEXT, _IGNORE]}),
        lambda r, e: r.ignores(e),
    ),
    "fail-on": Key(
        "The least severity that exits 1.", {"enum": list(FAIL_ON)}, lambda _, e: {"fail_on": values.fail_on(e.text())}
    ),
    "input-ranges": Key(
        "[low, high] for every input, or by input name.",
        {"anyOf": [_RANGE, _mapping_to(_RANGE)]},
        lambda _, e: {"input_ranges": _ranges(e)},
    ),
    "scan-weights": Key(
        "Stream large weights too, for NaN, Inf and range.",
        _SWITCH,
        lambda _, e: {"scan_weights": values.boolean(e.text())},
    ),
    "baseline": Key("A file made by --write-baseline.", _TEXT, lambda r, e: {"baseline": r.path(e)}),
    "max-partitions": Key(
        "Fail on more partitions than this.",
        _WHOLE_NUMBER,
        lambda _, e: {"max_partitions": values.whole_number(e.text(), "max-partitions")},
    ),
    "max-memory": Key(
        "Fail if weights, live activations, inputs and outputs take more than this, such as 200MB.",
        {"type": ["string", "integer"]},
        lambda _, e: {"max_memory": values.byte_count(e.text())},
    ),
    "latency-budget": Key(
        "Milliseconds that a run may take. It applies with --estimate, and with --runtime-check on a device.",
        {"type": ["number", "string"]},
        lambda _, e: {"latency_budget": values.milliseconds(e.text())},
    ),
    "max-latency-growth": Key(
        "With --estimate and --compare, fail if the cycles grow by more than this, such as 2%.",
        {"type": ["number", "string"]},
        lambda _, e: {"max_latency_growth": values.growth(e.text())},
    ),
    "min-compute-share": Key(
        "Fail on less compute on the target than this.",
        _SHARE,
        lambda _, e: {"min_compute_share": values.share(e.text())},
    ),
}


class ChoiceReader:
    """Reads the `KEYS` of one file."""

    def __init__(self, folder: Path, known_rules: Collection[str]) -> None:
        self.folder = folder
        self.known_rules = known_rules

    def read(self, entries: Iterable[tuple[str, Entry]]) -> Choices:
        chosen: dict[str, Any] = {}
        for key, entry in entries:
            with entry.blamed():
                chosen.update(KEYS[key].read(self, entry))
        return Choices(**chosen)

    def path(self, entry: Entry) -> Path:
        return self.folder / entry.text().replace("\\", "/")

    def rules(self, entry: Entry, *, or_causes: bool = False) -> tuple[str, ...]:
        parse = values.rules_or_causes if or_causes else values.rule_ids
        lists = each(entry, lambda text: parse([text], self.known_rules))
        return tuple(rule for rules in lists for rule in rules)

    def ignores(self, entry: Entry) -> dict[str, Any]:
        items = entry.items()
        names = entry._replace(value=[item for item in items if not isinstance(item.value, dict)])
        return {
            "skip": self.rules(names, or_causes=True),
            "ignores": tuple(self._ignore(item) for item in items if isinstance(item.value, dict)),
        }

    def _ignore(self, entry: Entry) -> Ignore:
        parts = dict(keyed(entry, (*_IGNORE_PARTS, "reason")))
        nothing = entry._replace(value=None)
        ignore = Ignore(
            self._ignored_rules(parts.get("rule", nothing), parts.get("cause", nothing)),
            each(parts.get("node", nothing), str),
            each(parts.get("op-type", nothing), str.strip),
            " ".join(each(parts.get("reason", nothing), str.strip)),
        )
        if not (ignore.rules or ignore.names_nodes):
            raise entry.error("an ignore needs a `rule`, a `cause`, a `node` or an `op-type`")
        if not ignore.reason:
            raise entry.error("an ignore needs a `reason`, so that the next reader knows why")
        return ignore

    def _ignored_rules(self, rule: Entry, cause: Entry) -> tuple[str, ...]:
        if cause.value is None:
            return self.rules(rule, or_causes=True)
        rules = self.rules(rule)
        lists = each(cause, lambda text: values.causes_of(rules, text, self.known_rules))
        if not any(lists):
            raise cause.error("`cause` names no cause")
        return tuple(name for names in lists for name in names)
