"""Finds the rules: every module here that is named after one, and those that other packages offer.

A module is imported only once its rule is asked for.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from qnnlint.rules.rule import Rule

if TYPE_CHECKING:
    from qnnlint.config.settings import Settings
    from qnnlint.finding import RuleInfo

T = TypeVar("T")

ENTRY_POINT_GROUP = "qnnlint.rules"


class _OnDemand(Mapping[str, T]):
    def __init__(self, ids: Collection[str], load: Callable[[str], T]) -> None:
        self._ids, self._load = ids, load

    def __getitem__(self, rule_id: str) -> T:
        if rule_id not in self._ids:
            raise KeyError(rule_id)
        return self._load(rule_id)

    def __contains__(self, rule_id: object) -> bool:
        return rule_id in self._ids

    def __iter__(self) -> Iterator[str]:
        return iter(self._ids)

    def __len__(self) -> int:
        return len(self._ids)


class _Names(Collection[str]):
    """Every rule's id, and every `rule/cause`."""

    def __init__(self, infos: Mapping[str, RuleInfo]) -> None:
        self._infos = infos

    @cached_property
    def _causes(self) -> list[str]:
        from qnnlint.rules.causes import possible_causes

        return [f"{rule_id}/{cause}" for rule_id, info in self._infos.items() for cause in possible_causes(info)]

    def __contains__(self, name: object) -> bool:
        return name in self._infos or name in self._causes

    def __iter__(self) -> Iterator[str]:
        yield from self._infos
        yield from self._causes

    def __len__(self) -> int:
        return len(self._infos) + len(self._causes)


class Registry:
    def __init__(self, plug_ins: Mapping[str, Rule], problems: list[str]) -> None:
        ids = dict.fromkeys(sorted([*own_rules(), *plug_ins]))
        self.rules: Mapping[str, Rule] = _OnDemand(ids, lambda rule_id: plug_ins.get(rule_id) or _own_rule(rule_id))
        self.infos: Mapping[str, RuleInfo] = _OnDemand(ids, lambda rule_id: self.rules[rule_id].info)
        self.names: Collection[str] = _Names(self.infos)
        self.problems = problems  # plug-ins that could not be loaded

    def run_by(self, settings: Settings) -> list[str]:
        """The ids of the rules that can speak under these settings."""
        chosen = (info for info in self.infos.values() if settings.runs(info))
        has_reference = settings.data.reference is not None
        return [
            info.id
            for info in chosen
            if (settings.runtime is not None or (settings.estimate and info.uses_estimate) or not info.needs_runtime)
            and (has_reference or not info.needs_reference)
        ]


@cache
def _own_rule(rule_id: str) -> Rule:
    rule: Rule = import_module(f"qnnlint.rules.{rule_id.replace('-', '_')}").RULE
    return rule


@cache
def own_rules() -> Mapping[str, Rule]:
    """An id has two words or more, and the other modules here have one."""
    names = (path.stem for path in Path(__file__).parent.glob("[a-z]*_*.py"))
    return _OnDemand(dict.fromkeys(sorted(name.replace("_", "-") for name in names)), _own_rule)


@cache
def registry() -> Registry:
    from importlib.metadata import distributions, entry_points

    plug_ins: dict[str, Rule] = {}
    problems = []
    # Parsing every package's entry points takes three times as long as finding that none is ours.
    has_any = any(ENTRY_POINT_GROUP in (each.read_text("entry_points.txt") or "") for each in distributions())
    for entry_point in sorted(
        entry_points(group=ENTRY_POINT_GROUP) if has_any else (), key=lambda entry_point: entry_point.name
    ):
        try:
            rule = entry_point.load()
            if not isinstance(rule, Rule):
                raise TypeError(f"{entry_point.value} is not a qnnlint.Rule")
            if rule.info.id in own_rules() or plug_ins.setdefault(rule.info.id, rule) is not rule:
                raise ValueError(f"the id '{rule.info.id}' is taken")
        except Exception as error:
            problems.append(f"cannot load the rule plug-in '{entry_point.name}': {error}")
    return Registry(plug_ins, problems)
