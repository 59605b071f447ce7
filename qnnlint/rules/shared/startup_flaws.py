"""Turns what start-up found amiss into diagnostics."""

from collections.abc import Iterator

from qnnlint.evidence import Severity
from qnnlint.rules.rule import Check, Context, Diagnostic
from qnnlint.target.options.flaw import Outcome, Topic

_SEVERITIES: dict[Outcome, Severity] = {
    "fails": "error",
    "crashes": "error",
    "run-fails": "error",
    "harmful": "error",
    "all-cpu": "warning",
    "defeated": "warning",
    "advice": "note",
}


def flaws_about(topic: Topic, causes_from_keys: str = "") -> Check:
    """Where the flaws' keys are fixed words, `causes_from_keys` is the prefix that makes a cause of each."""

    def check(context: Context) -> Iterator[Diagnostic]:
        for flaw, nodes, tensors in context.placement.startup.flaws:
            if flaw.topic == topic:
                yield Diagnostic(
                    flaw.message,
                    flaw.remedy,
                    nodes=nodes,
                    tensors=tensors,
                    affected=tuple(context.placement.cpu_nodes) if flaw.outcome == "all-cpu" else (),
                    key=flaw.key,
                    cause=causes_from_keys + flaw.key.replace("_", "-") if causes_from_keys else flaw.cause,
                    severity=_SEVERITIES[flaw.outcome],
                    evidence=flaw.evidence,
                    whole_model=True,
                )

    return check
