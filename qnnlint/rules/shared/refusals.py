"""From placement's refusals to diagnostics."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from qnnlint.model.graph import Node
from qnnlint.ort.verdict import (
    AFFINITY,
    BACKEND_DOWN,
    CONTEXT,
    CONTEXT_EXISTS,
    EXTERNAL_DATA,
    GPU_QDQ,
    IMPOSSIBLE_SIZE,
    IO_OFFLOAD,
    OBSERVED,
    OPTION,
    Effect,
    Refusal,
)
from qnnlint.rules.rule import Context, Diagnostic
from qnnlint.rules.shared.common_causes import common_cause

# Causes that have a rule of their own, or that the user asked for.
REPORTED_ELSEWHERE = frozenset(
    {AFFINITY, BACKEND_DOWN, CONTEXT, CONTEXT_EXISTS, EXTERNAL_DATA, GPU_QDQ, IMPOSSIBLE_SIZE, IO_OFFLOAD, OPTION}
)


def diagnostic(message: str, refusal: Refusal, nodes: Sequence[Node], fallback_help: str) -> Diagnostic:
    return Diagnostic(
        f"{message}: {refusal.reason}",
        refusal.remedy or fallback_help,
        nodes=nodes,
        key=refusal.cause,
        evidence=refusal.evidence,
        is_fallback=refusal.effect == "cpu",
        cause=refusal.defect or refusal.cause,
    )


def mendable(ctx: Context, message: str, refusal: Refusal, nodes: Sequence[Node], fallback_help: str) -> Diagnostic:
    """A diagnostic that `--fix` answers with the refusal's own rewrites, or else by searching for a replacement."""
    said = diagnostic(message, refusal, nodes, fallback_help)
    said.refused, said.rewrites = True, [*refusal.rewrites]
    said.common_cause = common_cause(ctx, refusal, nodes)
    if refusal.effect != "run-fails":
        said.rewrites.append("remove-unused-nodes")
    if refusal.blames_node:
        said.rewrites.append("legalise")
    return said


def failures(ctx: Context, outcomes: dict[Effect, str]) -> Iterator[Diagnostic]:
    """A diagnostic for each failure whose effect is among `outcomes`, which says it in words."""
    from qnnlint.rules.shared.size_advice import FIXED_IN_THE_FILE, with_size_advice

    for refusal, nodes in ctx.placement.failures:
        if refusal.effect in outcomes and refusal.cause not in (*REPORTED_ELSEWHERE, OBSERVED):
            message = outcomes[refusal.effect] + (f" at {nodes[0].qualified_type}" if nodes else "")
            if refusal.cause == "invalid-node" and (fault := ctx.placement.size_faults.get(nodes[0])):
                refusal = refusal._replace(reason=fault.misfit.reason, remedy=FIXED_IN_THE_FILE)
            said = mendable(ctx, message, refusal, nodes, "replace the node with an accepted form")
            yield replace(with_size_advice(ctx, said) if refusal.cause == "invalid-node" else said, fails=True)
