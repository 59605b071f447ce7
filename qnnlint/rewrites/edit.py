"""What a fix is, before anything is changed. `qnnlint.fix` applies these."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from qnnlint.model.graph import Node, Tensor
from qnnlint.rewrites.fault import Fault

T = TypeVar("T")

SAMPLE = 6  # nodes that are tried when a lint merely asks whether there is a fix


class FixKind(NamedTuple):
    """A kind of fix, as users see it."""

    id: str
    description: str  # imperative, lower case, no full stop
    safe: bool = True  # keeps the results within rounding, and the interface
    needs_estimate: bool = False  # makes some models quicker and others slower, so only the compiler can tell


class Edit(NamedTuple):
    """Replaces one node. Whatever only that node read is removed with it."""

    node: Node
    replacement: tuple[Node, ...]  # in topological order; writes those tensors of `node` that are read
    kinds: tuple[FixKind, ...]  # the principal one first


class Change(NamedTuple):
    """What is applied, or rolled back, as a whole."""

    fault: Fault
    kinds: tuple[FixKind, ...]  # the principal one first
    edits: tuple[Edit, ...] = ()  # none for a kind that works on the whole model
    interface: tuple[tuple[Tensor, Tensor], ...] = ()  # inputs and outputs, each with its new type and shape

    @property
    def safe(self) -> bool:
        return all(kind.safe for kind in self.kinds)

    @property
    def kind(self) -> FixKind:
        return _telling(self.kinds)

    @property
    def description(self) -> str:
        return self.kind.description

    def parts(self) -> list[tuple[FixKind, list[Node]]]:
        """What to tell the user: any kind for the whole, then each edit under its own and what makes it unsafe."""
        whole: list[tuple[FixKind, list[Node]]] = [(self.kinds[0], [])] if self.interface or not self.edits else []
        for edit in self.edits:
            whole += [(kind, [edit.node]) for kind in dict.fromkeys((edit.kinds[0], _telling(edit.kinds)))]
        return whole


def _telling(kinds: Sequence[FixKind]) -> FixKind:
    """The principal kind, unless another makes the whole unsafe."""
    return next((kind for kind in kinds if not kind.safe), kinds[0])


class Request(NamedTuple):
    """Which changes are wanted."""

    unsafe: bool = False
    sample: bool = False  # look at a few nodes only: enough to say whether there is a fix
    barred: frozenset[tuple[str, str]] = frozenset()  # what was rolled back: kind ids, each with a node's name or ""
    estimated: bool = False  # the compiler will judge each change that is meant to be quicker

    def allows(self, kind: FixKind, node: Node) -> bool:
        wanted = (self.unsafe or kind.safe) and (self.estimated or not kind.needs_estimate)
        return wanted and (kind.id, node.name) not in self.barred


def change_of(fault: Fault, edits: Sequence[Edit]) -> Change:
    return Change(fault, tuple(dict.fromkeys(kind for edit in edits for kind in edit.kinds)), tuple(edits))


class InapplicableError(Exception):
    """A rewrite does not fit this node."""


# Sizes from a file may be zero or huge. Any other exception is a mistake in the rewrite, and is reported as one.
NO_FIT = (InapplicableError, ZeroDivisionError, OverflowError)


def require(condition: object) -> None:
    if not condition:
        raise InapplicableError


def present(value: T | None) -> T:
    if value is None:
        raise InapplicableError("a value is not known")
    return value
