"""Finds and names the differences between two answers to one job."""

import json
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple


class Difference(NamedTuple):
    kind: str  # differences are listed by this
    reference: object = None
    candidate: object = None
    is_new_key: bool = False


def between(reference: dict[str, Any], candidate: dict[str, Any]) -> Iterator[Difference]:
    old, new = reference.get("files", {}), candidate.get("files", {})
    if old.keys() != new.keys():
        yield Difference("files written", list(old), list(new))
    for name in old.keys() & new.keys():
        lines = [pair for pair in zip_longest(old[name]["nodes"], new[name]["nodes"]) if pair[0] != pair[1]]
        if lines:
            yield Difference("fixed model: nodes", *lines[0])
        elif old[name] != new[name]:
            yield Difference("fixed model: same nodes, other bytes", old[name]["sha256"], new[name]["sha256"])
    if "report" in reference and "report" in candidate:
        yield from _values("exit code", reference["exit"], candidate["exit"])
        yield from _values("", reference["report"], candidate["report"])
    elif reference != candidate:
        yield Difference("no report", *({**answer, "report": "report" in answer} for answer in (reference, candidate)))


def _values(path: str, old: Any, new: Any, rule: str = "") -> Iterator[Difference]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            inner = f"{path}.{key}".removeprefix(".")
            if key not in old:
                yield Difference(inner, is_new_key=True)
            elif key not in new:
                yield Difference(f"{inner}: key lost", old[key])
            else:
                yield from _values(inner, old[key], new[key], rule)
    elif path == "results.findings":
        yield from _findings(path, old, new)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new) and _are_objects(old + new):
        for pair in zip(old, new, strict=True):
            yield from _values(path, *pair, rule)
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        both_lists = isinstance(old, list) and isinstance(new, list)
        reordered = both_lists and sorted(map(json.dumps, old)) == sorted(map(json.dumps, new))
        yield Difference(path + (f" of {rule}" if rule else "") + (": order only" if reordered else ""), old, new)


def _are_objects(items: list[Any]) -> bool:
    return all(isinstance(item, dict) for item in items)


def _findings(path: str, old: list[dict[str, Any]], new: list[dict[str, Any]]) -> Iterator[Difference]:
    """Findings are paired by fingerprint, so that one more or less does not make the rest differ."""
    before, after = ({finding["fingerprint"]: finding for finding in findings} for findings in (old, new))
    if (len(old) - len(before)) != (len(new) - len(after)):
        yield Difference("findings that share a fingerprint", len(old) - len(before), len(new) - len(after))
    for fingerprint, finding in {**before, **after}.items():
        if fingerprint not in after:
            yield Difference(f"fingerprint lost: {finding['rule']}", finding["message"])
        elif fingerprint not in before:
            yield Difference(f"fingerprint gained: {finding['rule']}", None, finding["message"])
        else:
            yield from _values(path, before[fingerprint], after[fingerprint], finding["rule"])
    if [key for key in before if key in after] != [key for key in after if key in before]:
        yield Difference("order of findings", *([finding["message"] for finding in each] for each in (old, new)))
