"""What a rule is, what it is given and what it says."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

if TYPE_CHECKING:
    from qnnlint.config.settings import Settings
    from qnnlint.evidence import Evidence, Severity
    from qnnlint.finding import Fix, RuleInfo
    from qnnlint.model.graph import Graph, Node, Tensor
    from qnnlint.placement.placement import Placement
    from qnnlint.rewrites.rewrite import Rewrite
    from qnnlint.runtime_check.accuracy import Accuracy
    from qnnlint.runtime_check.observations import Observations
    from qnnlint.schemas.estimate import EstimateReport
    from qnnlint.target import Target

T = TypeVar("T")


@dataclass(eq=False)
class Context:
    """Everything that a rule may look at."""

    graph: Graph
    target: Target
    placement: Placement
    settings: Settings
    # The placement if these dimensions were fixed as well; reads the model again.
    placement_with: Callable[[dict[str, int]], Placement]
    runtime: Observations | None = None
    accuracy: Accuracy | None = None
    estimate: EstimateReport | None = field(default=None, kw_only=True)
    # The graph if these dimensions were fixed as well, which costs far less than its placement.
    read_with: Callable[[Mapping[str, int]], Graph] | None = None
    _shared: dict[Any, Any] = field(default_factory=dict)

    def graph_with(self, dims: Mapping[str, int]) -> Graph:
        return self.read_with(dims) if self.read_with and dims else self.graph

    def shared(self, analysis: Callable[[Context], T]) -> T:
        """Run an analysis once, however many rules need it."""
        if analysis not in self._shared:
            self._shared[analysis] = analysis(self)
        return self._shared[analysis]  # type: ignore[no-any-return]


class Wording(NamedTuple):
    """What a finding says."""

    message: str
    help: str
    details: Sequence[str] = ()


class CommonCause(NamedTuple):
    """Makes one finding of diagnostics that differ in their text, and even in their rule."""

    key: Hashable
    # What to say of them all, the most severe first. None keeps the words of the first.
    words: Callable[[Sequence[Diagnostic]], Wording | None]
    everywhere: bool = False  # the cause lies in no one place, so source lines do not split the finding


@dataclass(eq=False)
class Diagnostic:
    """One thing that a rule has to say. The engine adds the fingerprint, module and source line.

    Diagnostics of one rule that have the same text and key are merged into one finding, so a message that
    names no node makes a repeated layer one finding.
    """

    message: str  # the cause; lower case, no full stop
    help: str  # the exact remedy; further lines are commands or alternatives
    nodes: Sequence[Node] = ()  # the model's own nodes: the cause first
    tensors: Sequence[Tensor] = ()
    affected: Sequence[Node] = ()  # further nodes that merely suffer from `nodes`
    key: str = ""  # tells apart one rule's findings at one place; stable across retraining and re-export
    severity: Severity | None = None  # the rule's own by default
    evidence: Evidence | None = None
    details: Sequence[str] = ()
    fix: Fix | None = None  # the engine derives it from `rewrites`; without those it is shown as advice
    is_fallback: bool = False  # says why its nodes are on the CPU, and so is charged with their cost
    stands_alone: bool = False  # merged only with its counterparts in other layers, whatever its text
    whole_model: bool = False  # about no one place: it gets no module or source line, and is never split by them
    cause: str = ""  # a permanent id for its kind within the rule, such as a defect's id
    rewrites: Sequence[str | Rewrite] = ()  # those that mend it, the best first: built-in ones by id, or the rule's own
    refused: bool = False  # the target does not take its nodes as they are; `--fix` mends these first
    fails: bool = False  # it stops the session or its first run, so a fix is worth a fallback
    common_cause: CommonCause | None = None
    only_speed: bool = False  # `--fix` mends it last, lets it arise from other fixes, and with `--estimate` measures it

    @property
    def is_fixable(self) -> bool:
        """Whether `--fix` would do something about it, once the engine has asked its rewrites."""
        return self.fix is not None and self.fix.automatic


Check = Callable[[Context], Iterable[Diagnostic]]


class Rule(NamedTuple):
    """Each rule module exposes one of these as `RULE`."""

    info: RuleInfo
    check: Check
