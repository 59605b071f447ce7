"""A slow pattern is a form that the compiler estimates at about three times the cycles of a near miss, or more.

`@slow_pattern` declares one. The function is the matcher: its name is the permanent id, and its docstring states
the condition.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from qnnlint.model.graph import Graph, Node
    from qnnlint.qnn.examples import Examples
    from qnnlint.qnn.unit import Unit


class Waste(NamedTuple):
    """One place where a pattern occurs."""

    cycles: float  # roughly how many more it takes than the same work in a good form
    nodes: Sequence[Node]  # of the graph that the runtime has simplified; first the one that a rewrite replaces


Matcher = Callable[["Unit", "Graph"], Waste | None]


class SlowPattern(NamedTuple):
    id: str
    condition: str  # a Markdown sentence or two
    op_types: tuple[str, ...]
    matcher: Matcher
    message: str
    remedy: str
    examples: Examples
    rewrites: tuple[str, ...]  # the ids of those that avoid it, the best first
    erratic: bool  # the compiler's figure leaps with the sizes, so no share is given and it is never a warning


DECLARED: dict[str, SlowPattern] = {}  # complete once `qnnlint.analysis.speed.patterns` is imported


def slow_pattern(
    *op_types: str, message: str, remedy: str, examples: Examples, rewrites: tuple[str, ...] = (), erratic: bool = False
) -> Callable[[Matcher], SlowPattern]:
    """Declare a pattern that is looked for at each unit of these ops."""

    def register(matcher: Matcher) -> SlowPattern:
        name, condition = matcher.__name__.replace("_", "-"), " ".join((matcher.__doc__ or "").split())
        DECLARED[name] = SlowPattern(name, condition, op_types, matcher, message, remedy, examples, rewrites, erratic)
        return DECLARED[name]

    return register
