"""A defect is one thing that a backend gets wrong or cannot build, declared once beside the op that it concerns.

Three decorators declare one, by the stage at which it shows: `@refusal`, `@late_failure` and `@miscomputation`. The
decorated function is the matcher. Its name is the defect's permanent id, and its docstring states the condition.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from string import Template
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Required, TypedDict, Unpack

from qnnlint.ort.verdict import Effect, Refusal
from qnnlint.target import HTP

if TYPE_CHECKING:
    from qnnlint.evidence import Evidence, Severity
    from qnnlint.model.graph import Node, Tensor
    from qnnlint.qnn.examples import Examples
    from qnnlint.qnn.partition import Partition
    from qnnlint.qnn.profile import Profile
    from qnnlint.qnn.surroundings import Surroundings
    from qnnlint.qnn.unit import Unit
    from qnnlint.target import Chip

Stage = Literal["check", "finalise", "run"]
ANY_OP = "*"
_RULES: dict[Effect, str] = {"cpu": "unsupported-op", "run-fails": "run-failure"}


class Chips(NamedTuple):
    """The chips on which a defect shows."""

    words: str
    include: Callable[[Chip], bool]


EVERY_CHIP = Chips("every chip", lambda _: True)
FROM_V73 = Chips("v73 and later", lambda chip: chip.arch >= 73)


class Match(NamedTuple):
    """A matcher's answer, where `True` would not say enough. Whatever is left out comes from the declaration."""

    words: Mapping[str, object] = {}  # for the `$names` in the message and the remedy
    severity: Severity | None = None
    effect: Effect | None = None
    nodes: Sequence[Node] | None = None  # the model's own, the cause first; by default those of the unit
    affected: Sequence[Node] = ()
    tensors: Sequence[Tensor] = ()
    details: Sequence[str] = ()


Answer = Match | bool | None


class Declaration(TypedDict, total=False):
    """What a decorator takes after the op types. `Defect` explains each."""

    message: Required[str]
    remedy: Required[str]
    examples: Required[Examples]
    rewrites: tuple[str, ...]
    since: str
    fixed_in: str
    chips: Chips
    backends: tuple[str, ...]
    evidence: Evidence
    key: str


class Defect(NamedTuple):
    id: str
    condition: str  # a Markdown sentence or two
    stage: Stage
    rule: str  # the one that reports it
    effect: Effect | Literal["wrong"]
    severity: Severity
    op_types: tuple[str, ...]  # or the names of the provider's fusions, or ANY_OP
    matcher: Callable[[Unit, Any], Answer]
    message: str  # lower case, no full stop; `$op` and `$chip` are filled in, and so are a match's words
    remedy: str
    examples: Examples
    rewrites: tuple[str, ...] = ()  # the ids of those that avoid it, the best first
    since: str = ""  # the first release that has it; empty for the oldest that was measured
    fixed_in: str = ""  # the first release that no longer has it
    chips: Chips = EVERY_CHIP
    backends: tuple[str, ...] = (HTP,)
    evidence: Evidence = "measured"
    key: str = "$id"  # what its fingerprints were released with, where that is not the id

    def at(self, unit: Unit, answer: Answer) -> Occurrence:
        """Where the matcher has answered yes."""
        return Occurrence(self, unit, answer if isinstance(answer, Match) else Match())


class Occurrence(NamedTuple):
    """A defect at one unit of a model."""

    defect: Defect
    unit: Unit
    match: Match

    @property
    def severity(self) -> Severity:
        return self.match.severity or self.defect.severity

    @property
    def nodes(self) -> tuple[Node, ...]:
        return self.unit.origins if self.match.nodes is None else tuple(self.match.nodes)

    def in_words(self, profile: Profile) -> tuple[str, str, str]:
        """The message, the remedy and the key of the fingerprint."""
        defect, words = (
            self.defect,
            {"id": self.defect.id, "op": self.unit.op_type, "chip": profile.chip.part, **self.match.words},
        )
        message, remedy, key = (
            Template(text).substitute(words) for text in (defect.message, defect.remedy, defect.key)
        )
        if defect.fixed_in:
            remedy = or_upgrade(remedy, defect.fixed_in)
        return message, remedy, key

    def as_refusal(self, profile: Profile) -> Refusal:
        defect, (reason, remedy, key) = self.defect, self.in_words(profile)
        assert defect.effect != "wrong"
        effect = self.match.effect or defect.effect
        return Refusal(key, reason, remedy, defect.evidence, effect, defect=defect.id, rewrites=defect.rewrites)


def or_upgrade(remedy: str, fixed_in: str) -> str:
    upgrade = f"upgrade onnxruntime-qnn: this is fixed in {fixed_in}"
    return f"{remedy}\nor {upgrade}" if remedy else upgrade


DECLARED: dict[str, Defect] = {}  # complete once `qnnlint.qnn.catalogue` is imported


def refusal(
    *op_types: str, effect: Effect = "fails", **declared: Unpack[Declaration]
) -> Callable[[Callable[[Unit, Profile], Answer]], Defect]:
    """Declare a form of one unit that falls back, fails or crashes, whatever lies around it."""
    severity: Severity = "warning" if effect == "cpu" else "error"
    return _declare("check", _RULES.get(effect, "session-failure"), effect, severity, op_types, declared)


def late_failure(
    *op_types: str, effect: Effect = "fails", **declared: Unpack[Declaration]
) -> Callable[[Callable[[Unit, Partition], Answer]], Defect]:
    """Declare a failure that depends on a unit's neighbours. The matcher sees the graph after the layout rewrite."""
    return _declare("finalise", _RULES.get(effect, "session-failure"), effect, "error", op_types, declared)


def miscomputation(
    *op_types: str, rule: str = "miscomputed-op", severity: Severity = "error", **declared: Unpack[Declaration]
) -> Callable[[Callable[[Unit, Surroundings], Answer]], Defect]:
    """Declare a form that runs and gives wrong numbers. The matcher sees the graph in the model's own layout."""
    return _declare("run", rule, "wrong", severity, op_types, declared)


def _declare(
    stage: Stage,
    rule: str,
    effect: Effect | Literal["wrong"],
    severity: Severity,
    op_types: tuple[str, ...],
    declared: Declaration,
) -> Callable[[Callable[[Unit, Any], Answer]], Defect]:
    def register(matcher: Callable[[Unit, Any], Answer]) -> Defect:
        name, condition = matcher.__name__.replace("_", "-"), " ".join((matcher.__doc__ or "").split())
        defect = Defect(name, condition, stage, rule, effect, severity, op_types, matcher, **declared)
        if DECLARED.setdefault(name, defect) is not defect:
            raise ValueError(f"the defect {name} is declared twice")
        return defect

    return register
