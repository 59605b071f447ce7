"""The model's memory, worked out once for the rules and the result."""

from qnnlint.analysis.memory import Memory, memory_of
from qnnlint.rules.rule import Context


def memory(ctx: Context) -> Memory:
    return memory_of(ctx.graph, ctx.target, ctx.placement)
