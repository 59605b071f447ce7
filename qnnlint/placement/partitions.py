"""How the provider divides the nodes that it takes into partitions, and what is copied between them."""

from collections.abc import Container, Sequence

from qnnlint.model.graph import Node, Tensor
from qnnlint.placement.placement import Crossing
from qnnlint.placement.unit import Unit


def form_partitions(
    units: Sequence[Unit], taken: Container[Unit], settled: Sequence[list[Unit]] = ()
) -> list[list[Unit]]:
    """The provider sweeps the graph in waves, one partition to a wave, whose nodes need not be connected.

    A wave runs on through any node that it does not take, unless that node reads the wave's own results. `settled`
    are partitions made earlier, each now one node that is not taken.
    """
    pieces = [[unit] for unit in units] + list(settled)
    supported = [unit in taken for unit in units] + [False] * len(settled)
    if len(units) == sum(supported) and not settled:
        return [list(units)] if units else []
    waves: dict[int, list[Unit]] = {}
    for unit, is_taken, wave in zip(units, supported, _waves(pieces, supported), strict=False):
        if is_taken:
            waves.setdefault(wave, []).append(unit)
    return [waves[wave] for wave in sorted(waves)]


def _waves(pieces: list[list[Unit]], supported: list[bool]) -> list[int]:
    writer = {
        tensor: number
        for number, piece in enumerate(pieces)
        for unit in piece
        for node in unit.nodes
        for tensor in node.outputs
        if tensor is not None
    }
    children: list[list[int]] = [[] for _ in pieces]
    waiting = [0] * len(pieces)
    for number, piece in enumerate(pieces):
        for unit in piece:
            for node in unit.nodes:
                for tensor in node.inputs + node.captures:
                    parent = writer.get(tensor, number)  # type: ignore[arg-type]
                    if parent != number:
                        children[parent].append(number)
                        waiting[number] += 1
    waves = [0] * len(pieces)
    ready = [number for number, count in enumerate(waiting) if not count]
    for parent in ready:
        for child in children[parent]:
            wave = waves[parent] + (supported[parent] and not supported[child])
            if wave > waves[child]:
                waves[child] = wave
            waiting[child] -= 1
            if not waiting[child]:
                ready.append(child)
    return waves


def is_lone_qdq(partition: list[Unit]) -> bool:
    """The provider gives such a partition back."""
    return len(partition) == 1 and len(partition[0].nodes) == 1 and partition[0].node.is_qdq


def crossings(units: Sequence[Unit], partitions: Sequence[list[Unit]]) -> list[Crossing]:
    """Each tensor that one side computes and another reads. A partition hands on to the next through the CPU."""
    if len(partitions) == 1 and len(partitions[0]) == len(units):
        return []
    side: dict[Node, int | None] = dict.fromkeys(node for unit in units for node in unit.nodes)
    side.update((node, number) for number, partition in enumerate(partitions) for u in partition for node in u.nodes)
    written: dict[Tensor | None, int | None] = {tensor: side[node] for node in side for tensor in node.writes()}
    found: dict[Crossing, None] = {}
    for node, here in side.items():
        for tensor in node.inputs + node.captures:
            there = written.get(tensor, here)
            if there != here and tensor is not None:
                if there is not None:
                    found[Crossing(tensor, there, to_cpu=True)] = None
                if here is not None:
                    found[Crossing(tensor, here, to_cpu=False)] = None
    return list(found)
