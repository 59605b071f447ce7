"""Finds the rules: every module here that has a `RULE`, and those that other packages offer."""

from __future__ import annotations

import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from qnnlint.rules.causes import possible_causes
from qnnlint.rules.rule import Rule

if TYPE_CHECKING:
    from qnnlint.config.settings import Settings

ENTRY_POINT_GROUP = "qnnlint.rules"


class Registry(NamedTuple):
    rules: dict[str, Rule]  # by id, in order
    problems: list[str]  # plug-ins that could not be loaded

    @property
    def names(self) -> list[str]:
        """Every rule's id, and every `rule/cause`."""
        causes = (f"{rule_id}/{cause}" for rule_id, rule in self.rules.items() for cause in possible_causes(rule.info))
        return [*self.rules, *causes]

    def run_by(self, settings: Settings) -> list[str]:
        """The ids of the rules that can speak under these settings."""
        chosen = (rule.info for rule in self.rules.values() if settings.runs(rule.info))
        has_reference = settings.data.reference is not None
        return [
            info.id
            for info in chosen
            if (settings.runtime is not None or (settings.estimate and info.uses_estimate) or not info.needs_runtime)
            and (has_reference or not info.needs_reference)
        ]


def own_rules() -> dict[str, Rule]:
    names = (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if not module.ispkg)
    found = (getattr(import_module(f"qnnlint.rules.{name}"), "RULE", None) for name in names)
    return dict(sorted((rule.info.id, rule) for rule in found if rule is not None))


@cache
def registry() -> Registry:
    from importlib.metadata import entry_points

    rules = own_rules()
    problems = []
    for entry_point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry_point: entry_point.name):
        try:
            rule = entry_point.load()
            if not isinstance(rule, Rule):
                raise TypeError(f"{entry_point.value} is not a qnnlint.Rule")
            if rules.setdefault(rule.info.id, rule) is not rule:
                raise ValueError(f"the id '{rule.info.id}' is taken")
        except Exception as error:
            problems.append(f"cannot load the rule plug-in '{entry_point.name}': {error}")
    return Registry(rules, problems)
