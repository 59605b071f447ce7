"""Which sizes a model can take, found by resolving its shapes again with others."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from qnnlint.model.graph import Graph, Node
from qnnlint.placement.sizes import misfits, running_nodes
from qnnlint.wording import listing

_NODE_BUDGET = 10_000  # resolved in all the trials together, at about 40 microseconds each
_FEWEST_TRIALS, _MOST_TRIALS = 2, 120
_LADDER = (256, 512, 1024, 64, 32, 4096, 16384, 8, 2)  # not 1, which may fit only by broadcasting
_FAR = 16  # a size that still fits when it is this many times larger has no bound worth telling
_PRIMES = (7, 5, 3, 2)

Sizes = Mapping[str, int]


class OutOfTrialsError(Exception):
    """Finding out more would make the lint slow."""


class Bounds(NamedTuple):
    """What is known of the sizes that fit a dimension. 0 means nothing."""

    multiple: int = 0
    least: int = 0
    most: int = 0

    @property
    def only(self) -> int | None:
        return self.least if self.least == self.most > 0 else None

    def __str__(self) -> str:
        if self.only:
            return f"{self.only}"
        limits = [f"at least {self.least}"] * (self.least > max(self.multiple, 1))
        if self.most:
            limits = [f"from {self.least} to {self.most}" if limits else f"at most {self.most}"]
        return listing([f"a multiple of {self.multiple}"] * (self.multiple > 1) + limits)


def faults_of(graph: Graph) -> dict[Node, str]:
    """The nodes that cannot take their operands' sizes, in the order in which they run, each with the complaint."""
    found, invalid = misfits(graph), graph.info.invalid_nodes
    faults = {node: found[node].reason if node in found else invalid[node] for node in (*invalid, *found)}
    return {node: faults[node] for node in running_nodes(graph) if node in faults} | faults if faults else {}


class Trials:
    def __init__(self, graph: Graph, graph_with: Callable[[Sizes], Graph], spared: Sequence[str] = ()) -> None:
        """`spared` names the nodes that are at fault whatever the sizes."""
        self._graph_with = graph_with
        self._spared = set(spared)
        self._left = min(max(_NODE_BUDGET // (sum(1 for _ in graph.walk()) or 1), _FEWEST_TRIALS), _MOST_TRIALS)
        self._first_faults: dict[frozenset[tuple[str, int]], int | None] = {}
        self._ratios: dict[frozenset[tuple[str, int]], list[float]] = {}

    def first_fault(self, sizes: Sizes) -> int | None:
        """How many nodes run before one meets a size that it cannot take; None if all do."""
        key = frozenset(sizes.items())
        if key not in self._first_faults:
            if not self._left:
                raise OutOfTrialsError
            self._left -= 1
            graph = self._graph_with(sizes)
            faulty = [node for node in faults_of(graph) if node.name not in self._spared]
            first = next(((at, node) for at, node in enumerate(running_nodes(graph)) if node in faulty), None)
            self._first_faults[key] = first[0] if first else 0 if faulty else None
            self._ratios[key] = _ratios(first[1]) if first else []
        return self._first_faults[key]

    def fits(self, sizes: Sizes) -> bool:
        return self.first_fault(sizes) is None

    def fitting(self, start: Sizes, free: Sequence[str]) -> dict[str, int] | None:
        """Sizes that fit, and differ from `start` only in the free dimensions. Each step gets further in."""
        sizes = dict(start)
        groups = [free, *([name] for name in free if len(free) > 1)] if free else []
        with suppress(OutOfTrialsError):
            while (reached := self.first_fault(sizes)) is not None:
                others = (other for group in groups for other in self._alternatives(sizes, group))
                better = next((other for other in others if self._gets_past(other, reached)), None)
                if better is None:
                    return None
                sizes = better
            return sizes
        return None

    def _gets_past(self, sizes: Sizes, place: int) -> bool:
        reached = self.first_fault(sizes)
        return reached is None or reached > place

    def _alternatives(self, sizes: Sizes, group: Sequence[str]) -> Iterator[dict[str, int]]:
        """Likely sizes, and then those between one that is too small for some node and one too large for another."""

        def at(size: int) -> dict[str, int]:
            return {**sizes, **dict.fromkeys(group, size)}

        yield {**sizes, **{name: sizes[name] + -sizes[name] % 32 for name in group}}
        scaled = (round(sizes[group[0]] * ratio) for ratio in self._ratios[frozenset(sizes.items())])
        yield from (at(size) for size in scaled if size > 1)
        yield from map(at, _LADDER)
        yield from map(at, dict.fromkeys(size for name, size in sizes.items() if name not in group))
        for low, high in pairwise(sorted(_LADDER)):
            while high - low > 1 and self.first_fault(at(low)) != self.first_fault(at(high)):
                yield at(middle := (low + high) // 2)
                same = self.first_fault(at(middle)) == self.first_fault(at(low))
                low, high = (middle, high) if same else (low, middle)

    def tied(self, sizes: Sizes, names: Sequence[str]) -> list[list[str]]:
        """The dimensions in groups that must be equal, as when an exporter names each input's length afresh."""
        groups = [[name] for name in names]
        with suppress(OutOfTrialsError):
            for size in dict.fromkeys(sizes[name] for name in names):
                equal = [name for name in names if sizes[name] == size]
                bound = [name for name in equal if len(equal) > 1 and not self.fits({**sizes, name: 2 * size})]
                if len(bound) > 1 and any(
                    self.fits({**sizes, **dict.fromkeys(bound, other)}) for other in (2 * size, size // 2 or 3)
                ):
                    groups = [bound, *(group for group in groups if group[0] not in bound)]
        return groups

    def bounds(self, sizes: Sizes, group: Sequence[str], *, most: int = 0) -> Bounds:
        """Of some equal dimensions, with the others at `sizes`, which fit. `most` is a bound that is known already."""
        size, known = sizes[group[0]], Bounds(most=most)

        def fits(other: int) -> bool:
            return other == size or self.fits({**sizes, **dict.fromkeys(group, other)})

        with suppress(OutOfTrialsError):
            step = 1
            if size > 1 and not (fits(size + 1) and fits(size + size // 2 + 1)) and fits(2 * size):
                step = _period(size, fits)
                known = known._replace(multiple=step)
            least = _edge(size // step, 1, lambda steps: fits(steps * step)) if size > step else 1
            known = known._replace(least=step * (1 if least == 2 and fits(step) else least))
            if not most and not fits(far := _FAR * max(size, 256 // step * step)):
                known = known._replace(most=step * _edge(size // step, far // step, lambda steps: fits(steps * step)))
        return known


def _ratios(node: Node) -> list[float]:
    """By how much two operands differ, where they do on one axis alone."""
    shapes = [x.static_shape[::-1] for x in node.reads()[:2] if x.static_shape]
    unlike = [pair for pair in zip(*shapes, strict=False) if len(set(pair)) == 2 and min(pair) > 1]
    return [unlike[0][1] / unlike[0][0], unlike[0][0] / unlike[0][1]] if len(unlike) == 1 else []


def _period(size: int, fits: Callable[[int], bool]) -> int:
    """The least divisor by which a size can grow. Each is tried twice, since a stride's rounding lets some by."""
    step = size
    for prime in _PRIMES:
        while step % prime == 0 and fits(size + step // prime) and fits(size + step - step // prime):
            step //= prime
    return step


def _edge(good: int, bad: int, fits: Callable[[int], bool]) -> int:
    """The last number that fits on the way from `good` to `bad`. The two ends are the likeliest."""
    forward = 1 if bad > good else -1
    if fits(bad - forward):
        return bad - forward
    bad -= forward
    while forward > 0 and 2 * good < bad and fits(2 * good):
        good *= 2
    if not fits(good + forward):
        return good
    bad = min(bad, 2 * good) if forward > 0 else bad
    while abs(bad - good) > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if fits(middle) else (good, middle)
    return good
