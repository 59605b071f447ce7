"""Findings that a team has accepted for now, so that only new ones fail."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from qnnlint.errors import UsageError
from qnnlint.evidence import SEVERITY_ORDER
from qnnlint.finding import Finding, Result, StaleEntry
from qnnlint.text_file import read_text

BASELINE_VERSION = 1
_MOST_BYTES = 256 << 20
_NEVER_BASELINED = ("over-budget",)  # a budget is a decision of its own: change the budget instead
_Model = tuple[str, str, int]


class Entry(NamedTuple):
    path: str
    target: str
    soc: int
    rule: str
    severity: str
    fingerprint: str
    key: str
    places: Sequence[str]  # of the causes
    nodes: int  # how many it affects
    tensors: int
    message: str  # for the reader; never matched

    @classmethod
    def of(cls, finding: Finding, model: _Model = ("", "", 0)) -> Entry:
        counts = len(finding.nodes), len(finding.tensors)
        return cls(
            *model,
            finding.rule,
            finding.severity,
            finding.fingerprint,
            finding.key,
            finding.places,
            *counts,
            finding.message,
        )

    @property
    def model(self) -> _Model:
        return self.path, self.target, self.soc


def _parts(findings: Iterable[Finding]) -> list[Finding]:
    return [part for finding in findings for part in finding.parts or (finding,)]


def _model_of(result: Result, path: str) -> _Model:
    return path, result.target.name, result.target.soc


class Accepted:
    """The entries for one model and target.

    Matching by place, and not by fingerprint alone, lets a finding lose its first node and stay accepted.
    """

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._at: dict[tuple[str, str, str], list[Entry]] = {}
        for entry in entries:
            for place in entry.places or ("",):
                self._at.setdefault((entry.rule, entry.key, place), []).append(entry)

    @classmethod
    def of(cls, findings: Iterable[Finding]) -> Accepted:
        return cls(map(Entry.of, _parts(findings)))

    def _at_each_place(self, finding: Finding) -> list[list[Entry]]:
        return [self._at.get((finding.rule, finding.key, place), []) for place in finding.places or ("",)]

    def touches(self, finding: Finding) -> list[Entry]:
        """The entries that share a place with the finding."""
        near = (entry for part in _parts([finding]) for entries in self._at_each_place(part) for entry in entries)
        return list({id(entry): entry for entry in near}.values())

    def covers(self, finding: Finding) -> bool:
        """Whether it is known, and has neither spread nor grown worse."""
        if finding.parts:
            return all(map(self.covers, finding.parts))
        entries = self.touches(finding)
        return (
            all(self._at_each_place(finding))
            and len(finding.nodes) <= sum(entry.nodes for entry in entries)
            and (bool(finding.places) or len(finding.tensors) <= sum(entry.tensors for entry in entries))
            and SEVERITY_ORDER[finding.severity] >= min(SEVERITY_ORDER[entry.severity] for entry in entries)
        )


class Baseline:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._by_model: dict[_Model, list[Entry]] = {}
        for entry in entries:
            self._by_model.setdefault(entry.model, []).append(entry)

    @classmethod
    def read(cls, path: Path) -> Baseline:
        try:
            data = json.loads(read_text(path, _MOST_BYTES, role=None))
        except json.JSONDecodeError as error:
            raise UsageError(f"{path}:{error.lineno}: not a valid baseline: {error.msg}") from None
        except RecursionError:
            data = None
        version = data.get("version") if isinstance(data, dict) else None
        if isinstance(version, int) and version > BASELINE_VERSION:
            raise UsageError(f"{path}: baseline version {version} is newer than this qnnlint reads; upgrade qnnlint")
        if version != BASELINE_VERSION or not isinstance(data.get("findings"), list):
            raise UsageError(f"{path}: not a qnnlint baseline; make one with --write-baseline")
        return cls(_entry(item, f"{path}: finding {number}") for number, item in enumerate(data["findings"], 1))

    def apply(self, result: Result, path: str, rules_run: Iterable[str]) -> Result:
        """Hide the findings that are accepted for the model at `path`, and list the entries that nothing matches."""
        entries = self._by_model.get(_model_of(result, path), [])
        accepted = Accepted(entries)
        new = tuple(finding for finding in result.findings if not accepted.covers(finding))
        live = {id(entry) for finding in result.findings for entry in accepted.touches(finding)}
        checked = () if result.errors else set(rules_run)
        stale = tuple(
            StaleEntry(entry.rule, entry.message, entry.fingerprint)
            for entry in entries
            if id(entry) not in live and entry.rule in checked
        )
        return replace(result, findings=new, baselined=len(result.findings) - len(new), stale_baseline=stale)

    def record(self, result: Result, path: str, rules_run: Iterable[str]) -> None:
        """Accept a result's findings. Entries for other models, and for rules that did not run, stay."""
        if result.errors:
            return
        model, checked = _model_of(result, path), set(rules_run)
        kept = [entry for entry in self._by_model.get(model, []) if entry.rule not in checked]
        found = [Entry.of(part, model) for part in _parts(result.findings) if part.rule not in _NEVER_BASELINED]
        self._by_model[model] = kept + found

    def entries(self) -> list[Entry]:
        every = (entry for entries in self._by_model.values() for entry in entries)
        return sorted(every, key=lambda entry: (entry.model, entry.rule, entry.fingerprint))

    def paths(self) -> set[str]:
        return {path for path, _, _ in self._by_model}

    def copy(self, path: str, new_path: str) -> None:
        """Accept for the model at `new_path` what is accepted for `path`, on every target and chip."""
        for model in [model for model in self._by_model if model[0] == path]:
            self._by_model[new_path, model[1], model[2]] = [e._replace(path=new_path) for e in self._by_model[model]]

    def forget(self, path: str) -> None:
        self._by_model = {model: entries for model, entries in self._by_model.items() if model[0] != path}

    def to_text(self) -> str:
        findings = [entry._asdict() for entry in self.entries()]
        return json.dumps({"version": BASELINE_VERSION, "findings": findings}, indent=2) + "\n"


def _entry(item: Any, where: str) -> Entry:
    kinds = dict.fromkeys(Entry._fields, str) | {"soc": int, "nodes": int, "tensors": int, "places": list}
    for name, kind in kinds.items():
        if not isinstance(item, dict) or not isinstance(item.get(name), kind):
            raise UsageError(f"{where} has no valid '{name}'")
    if item["severity"] not in SEVERITY_ORDER or not all(isinstance(place, str) for place in item["places"]):
        raise UsageError(f"{where} has an invalid 'severity' or 'places'")
    return Entry(**{name: item[name] for name in kinds})
