"""Permutations of axes."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from qnnlint.model.graph import Node

Perm = tuple[int, ...]
T = TypeVar("T")


def perm_of(node: Node | None) -> Perm | None:
    """The permutation of a Transpose that states a valid one."""
    if node is None or node.op_type != "Transpose" or node.domain or node.input(0) is None or node.output() is None:
        return None
    perm = node.attributes.get("perm")
    return perm if isinstance(perm, tuple) and set(perm) == set(range(len(perm))) and int in map(type, perm) else None


def permuted(items: Sequence[T], perm: Sequence[int]) -> tuple[T, ...]:
    return tuple([items[axis] for axis in perm])


def inverse(perm: Perm) -> Perm:
    return tuple(sorted(range(len(perm)), key=perm.__getitem__))


def channels_last(rank: int) -> Perm:
    return (0, *range(2, rank), 1)


def channels_first(rank: int) -> Perm:
    return (0, rank - 1, *range(1, rank - 1))


def normalised(axes: Iterable[int] | None, rank: int) -> list[int] | None:
    """Axes counted from the front, or None if any is out of range or repeated."""
    if axes is None:
        return None
    found = [axis + rank if axis < 0 else axis for axis in axes]
    return found if len(set(found)) == len(found) and all(0 <= axis < rank for axis in found) else None


def without_axes(perm: Perm, removed: Sequence[int]) -> Perm:
    """The same reordering, once these axes of its operand are gone."""
    kept = [axis for axis in perm if axis not in removed]
    return tuple(sorted(kept).index(axis) for axis in kept)


def with_axes(perm: Perm, added: Sequence[int]) -> Perm:
    """The same reordering, around new axes that stay where they are."""
    rank = len(perm) + len(added)
    moved = iter(permuted([axis for axis in range(rank) if axis not in added], perm))
    return tuple(axis if axis in added else next(moved) for axis in range(rank))
