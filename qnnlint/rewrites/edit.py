"""What a fix is, before anything is changed. `qnnlint.fix` applies these."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from qnnlint.model.graph import Node, Tensor

T = TypeVar("T")

SAMPLE = 6  # nodes that are tried when a lint merely asks whether there is a fix


class Remedy(NamedTuple):
    """A kind of fix, as users see it."""

    id: str
    description: str  # imperative, lower case, no full stop
    safe: bool = True  # keeps the results within rounding, and the interface


class Edit(NamedTuple):
    """Replaces one node. Whatever only that node read is removed with it."""

    node: Node
    replacement: tuple[Node, ...]  # in topological order; writes those tensors of `node` that are read
    remedies: tuple[Remedy, ...]  # the principal one first


class Change(NamedTuple):
    """What is applied, or rolled back, as a whole."""

    rule: str
    remedies: tuple[Remedy, ...]  # the principal one first
    edits: tuple[Edit, ...] = ()  # none for a remedy that works on the whole model
    interface: tuple[tuple[Tensor, Tensor], ...] = ()  # inputs and outputs, each with its new type and shape

    @property
    def safe(self) -> bool:
        return all(remedy.safe for remedy in self.remedies)

    @property
    def remedy(self) -> Remedy:
        return _telling(self.remedies)

    @property
    def description(self) -> str:
        return self.remedy.description

    def parts(self) -> list[tuple[Remedy, list[Node]]]:
        """What to tell the user: any remedy for the whole, then each edit under its own and what makes it unsafe."""
        whole: list[tuple[Remedy, list[Node]]] = [(self.remedies[0], [])] if self.interface or not self.edits else []
        for edit in self.edits:
            whole += [(remedy, [edit.node]) for remedy in dict.fromkeys((edit.remedies[0], _telling(edit.remedies)))]
        return whole


def _telling(remedies: Sequence[Remedy]) -> Remedy:
    """The principal remedy, unless another makes the whole unsafe."""
    return next((remedy for remedy in remedies if not remedy.safe), remedies[0])


class Request(NamedTuple):
    """Which changes are wanted."""

    unsafe: bool = False
    sample: bool = False  # look at a few nodes only: enough to say whether there is a fix
    barred: frozenset[tuple[str, str]] = frozenset()  # what was rolled back: remedy ids, each with a node's name or ""

    def allows(self, remedy: Remedy, node: Node) -> bool:
        return (self.unsafe or remedy.safe) and (remedy.id, node.name) not in self.barred


def change_of(rule: str, edits: Sequence[Edit]) -> Change:
    return Change(rule, tuple(dict.fromkeys(remedy for edit in edits for remedy in edit.remedies)), tuple(edits))


class InapplicableError(Exception):
    """A recipe does not fit this node."""


# A recipe reads attributes and shapes as a valid model has them. On an invalid one it fails in one of these ways.
NO_FIT = (InapplicableError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


def require(condition: object) -> None:
    if not condition:
        raise InapplicableError


def present(value: T | None) -> T:
    if value is None:
        raise InapplicableError("a value is not known")
    return value
