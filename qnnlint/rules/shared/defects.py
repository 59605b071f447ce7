"""From declared miscomputations to diagnostics."""

from collections.abc import Iterator

from qnnlint.qnn.defect import Occurrence
from qnnlint.rules.rule import Check, Context, Diagnostic
from qnnlint.rules.shared.numbers import Numbers


def miscomputations(ctx: Context) -> list[Occurrence]:
    return list(ctx.shared(Numbers).miscomputations())


def defects_of(rule_id: str) -> Check:
    """The check of a rule that reports the defects which name it."""

    def check(ctx: Context) -> Iterator[Diagnostic]:
        for found in ctx.shared(miscomputations):
            defect, match = found.defect, found.match
            if defect.rule == rule_id:
                message, remedy, key = found.in_words(ctx.shared(Numbers).profile)
                yield Diagnostic(
                    message,
                    remedy,
                    found.nodes,
                    match.tensors,
                    match.affected,
                    key=key,
                    severity=found.severity,
                    evidence=defect.evidence,
                    details=match.details,
                    cause=defect.id,
                    rewrites=defect.rewrites,
                )

    return check
