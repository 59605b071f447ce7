"""The causes of each rule: those that it declares, and the defects that it reports."""

from qnnlint.finding import RuleInfo
from qnnlint.qnn.catalogue import DEFECTS
from qnnlint.qnn.defect import Defect

# Which of these reports a refusal depends on its effect, and so on the model.
_RULES_OF_REFUSALS = ("unsupported-op", "session-failure", "run-failure")


def defect_called(cause: str) -> Defect | None:
    return DEFECTS.get(cause)


def defects_reported_by(rule_id: str) -> list[Defect]:
    return [defect for defect in DEFECTS.values() if defect.rule == rule_id]


def causes_of(rule: RuleInfo) -> dict[str, str]:
    """The summary of each of a rule's causes, by id. A rule with one kind of finding has its own id as the cause."""
    defects = {defect.id: defect.condition for defect in defects_reported_by(rule.id)}
    return {**rule.causes, **defects} or {rule.id: rule.summary}


def possible_causes(rule: RuleInfo) -> list[str]:
    """A rule's causes, and the defects that it reports where their effect is not the usual one."""
    if rule.id not in _RULES_OF_REFUSALS:
        return list(causes_of(rule))
    shared = [defect.id for defect in DEFECTS.values() if defect.rule in _RULES_OF_REFUSALS]
    return list(dict.fromkeys([*causes_of(rule), *shared]))
