"""Cuts a failing model down to the fewest nodes that fail in the same way."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.runtime_check.export import part_of
from qnnlint.runtime_check.far_side.worker import CREATE, FIRST_RUN, SAMPLES
from qnnlint.runtime_check.native_log import gist
from qnnlint.runtime_check.observations import Culprit, Stop
from qnnlint.runtime_check.trials import OutOfTimeError, Trials

if TYPE_CHECKING:
    from qnnlint.model.graph import Array
    from qnnlint.target import Target

T = TypeVar("T")
_FIRST_WINDOW = 4
_PATIENCE = 3  # how many deadlines a part must outlast to be called hung


def find_culprit(
    graph: Graph, target: Target, stop: Stop, feeds: Mapping[str, Array], trials: Trials, named: Sequence[Node]
) -> Culprit | str:
    """The smallest failing set of nodes that the budget allows, or why there is none.

    If the runtime has `named` nodes, the set holds one of them.
    """
    verdicts: dict[frozenset[Node], bool] = {}

    def fails(part: Graph, patience: float = 1.0) -> bool:
        # A failed run is blamed on the nodes only if the CPU provider can run them with the same inputs.
        only_create = stop.phase == CREATE
        runs = trials.run(part, [target], None if only_create else feeds, patience)
        if not (runs and runs[0].stop and _signature(runs[0].stop) == _signature(stop)):
            return False
        return only_create or all(run.stop is None for run in trials.run(part, [None], feeds))

    def nodes_fail(nodes: Sequence[Node]) -> bool:
        key = frozenset(nodes)
        if key not in verdicts:
            part = part_of(graph, nodes)
            verdicts[key] = not set(named or nodes).isdisjoint(part.nodes) and fails(part)
        return verdicts[key]

    computing = [node for node in graph.nodes if _stands_alone(graph, node)]
    smallest: Sequence[Node] = ()
    minimal = False
    try:
        if fails(_trivial(graph)):
            return "a trivial model stops in the same way, so the cause lies in the options, the opsets or the machine"
        for smallest in shrink(computing or graph.nodes, nodes_fail):  # noqa: B007 (the last one counts)
            pass
        minimal = True
        if smallest and stop.outcome == "timeout" and not fails(part_of(graph, smallest), _PATIENCE):
            return "the model seems slow rather than hung: the nodes that miss the deadline finish when given longer"
    except OutOfTimeError:
        if not smallest:
            return f"the search for the nodes at fault ran out of time after {trials.seconds:.0f} s"
    if not smallest:
        return "no part of the graph stops in the same way, so the cause lies in the file rather than in a node"
    return Culprit(tuple(smallest), "bisection", minimal, trials.count, trials.seconds)


def _stands_alone(graph: Graph, node: Node) -> bool:
    """Constants, and the Q and DQ around an op, come and go with the nodes that they serve."""
    if node.op_type == "QuantizeLinear":
        served = [graph.producer(node.input(0))]
    else:
        served = list(graph.consumers(node.output())) if node.is_qdq else []
    constant = all(tensor.constant for tensor in node.writes())
    return not constant and not any(other is not None and not other.is_qdq for other in served)


def _signature(stop: Stop) -> tuple[str | None, ...]:
    return stop.outcome, FIRST_RUN if stop.phase == SAMPLES else stop.phase, stop.signal, gist(stop.message)


def _trivial(graph: Graph) -> Graph:
    x, y = (Tensor(name, "uint8", shape) for name, shape in (("x", (1, 4)), ("y", (4, 1))))
    return Graph([Node("transpose", "Transpose", (x,), (y,))], [x], [y], [], graph.info)


def shrink(items: Sequence[T], fails: Callable[[Sequence[T]], bool]) -> Iterator[Sequence[T]]:
    """Ever smaller failing selections, ending with one from which no single item can go.

    A trial costs about as much as it is large, so the first failing prefix, and then its shortest failing tail, are
    found from the small end. Only what is left then goes through delta debugging.
    """
    whole = items
    for length in _shortest(len(whole), lambda length: fails(whole[:length])):
        yield (items := whole[:length])
    prefix = items
    if prefix is whole and not fails(whole):
        return
    for length in _shortest(len(prefix), lambda length: fails(prefix[-length:])):
        yield (items := prefix[-length:])
    step = max(len(items) // 2, 1)
    while len(items) > 1:
        before, start = len(items), 0
        while start < len(items):
            rest = [*items[:start], *items[start + step :]]
            if rest and fails(rest):
                yield (items := rest)
            else:
                start += step
        if step == 1 and len(items) == before:
            return
        step = max(step // 2, 1)


def _shortest(most: int, fails: Callable[[int], bool]) -> Iterator[int]:
    """A failing length found by doubling, then the least one found by halving. Nothing if even `most` passes."""
    passing, length = 0, min(_FIRST_WINDOW, most)
    while not fails(length):
        if length == most:
            return
        passing, length = length, min(2 * length, most)
    yield length
    yield bisect_left(range(length), True, lo=passing + 1, key=fails)
