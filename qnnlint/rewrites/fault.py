"""What the rewrites are given: a placed model, and one thing that is wrong with it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

if TYPE_CHECKING:
    from qnnlint.model.graph import Graph, Node
    from qnnlint.placement.placement import Placement
    from qnnlint.rewrites.rewrite import Rewrite
    from qnnlint.target import Target

T = TypeVar("T")


@dataclass(eq=False)
class PlacedModel:
    """A model, with where its nodes run on one target."""

    graph: Graph
    target: Target
    placement: Placement
    max_memory: int | None = None  # the user's budget, in bytes
    _shared: dict[Any, Any] = field(default_factory=dict)

    def shared(self, analysis: Callable[[PlacedModel], T]) -> T:
        """Run an analysis once, however many faults need it."""
        if analysis not in self._shared:
            self._shared[analysis] = analysis(self)
        return self._shared[analysis]  # type: ignore[no-any-return]


class Fault(NamedTuple):
    """Something to mend, with the rewrites that may do it."""

    reporter: str  # only passed on, for the account of what was mended
    nodes: Sequence[Node]  # the cause first
    affected: Sequence[Node]
    rewrites: Sequence[str | Rewrite]  # the best first
    refused: bool  # the target does not take the nodes as they are
    fails: bool  # the session or its first run does, so a mend is worth a fallback
    only_speed: bool = False  # nothing is wrong but the time that it takes
