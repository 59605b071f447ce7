"""A fallback in a session that forbids the CPU."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.placement.startup import FORBIDDEN_FALLBACK
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.example_models import ISLAND_MODEL, PLAIN_MODEL
from qnnlint.wording import count


def check(context: Context) -> Iterator[Diagnostic]:
    for refusal, nodes in context.placement.failures:
        if refusal is FORBIDDEN_FALLBACK:
            details = [f"{count(len(nodes), 'node')} on the CPU"]
            yield Diagnostic(refusal.reason, refusal.remedy, nodes, details=details, whole_model=True)


RULE = Rule(
    RuleInfo(
        id="forbidden-fallback",
        severity="error",
        evidence="measured",
        summary="a fallback in a session that forbids the CPU",
        what="Finds nodes that stay on the CPU while `session.disable_cpu_ep_fallback=1` is set.",
        why="Session creation fails, and the runtime's message names no node.",
        remedy="Mend the fallbacks, which other findings explain, or remove the option.",
        proof="Observed with onnxruntime-qnn 2.7.0.",
        bad=(Example("An op with no builder", ISLAND_MODEL, "--session-option session.disable_cpu_ep_fallback=1"),),
        good=(
            Example(
                "A model that runs wholly on the target",
                PLAIN_MODEL,
                "--session-option session.disable_cpu_ep_fallback=1",
            ),
        ),
    ),
    check,
)
