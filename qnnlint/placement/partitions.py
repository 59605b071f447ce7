"""How the provider divides the nodes that it takes into partitions, and what is copied between them."""

from collections.abc import Container, Sequence

from qnnlint.model.graph import Node, Tensor
from qnnlint.placement.placement import Crossing
from qnnlint.qnn.unit import Unit


def form_partitions(
    units: Sequence[Unit], taken: Container[Unit], settled: Sequence[list[Unit]] = ()
) -> list[list[Unit]] | None:
    """The provider sweeps the graph in waves, one partition to a wave, whose nodes need not be connected.

    `settled` are partitions made earlier, each now one node that is not taken. None if the runtime rejects the result.
    """
    supported = [unit in taken for unit in units] + [False] * len(settled)
    if all(supported):
        return [list(units)] if units else []
    sweep = _Sweep([[unit] for unit in units] + list(settled), supported)
    if sweep.is_tangled():
        return None
    partitions: dict[int, list[Unit]] = {}
    for unit, is_taken, wave in zip(units, supported, sweep.waves, strict=False):
        if is_taken:
            partitions.setdefault(wave, []).append(unit)
    return [partitions[wave] for wave in sorted(partitions)]


class _Sweep:
    """A wave runs on through any piece that is not taken, unless that piece reads the wave's own results."""

    def __init__(self, pieces: list[list[Unit]], supported: list[bool]) -> None:
        self._supported = supported
        self._children: list[list[int]] = [[] for _ in pieces]
        self._operands = [0] * len(pieces)
        self._captures = [0] * len(pieces)
        members = [(number, node) for number, piece in enumerate(pieces) for unit in piece for node in unit.nodes]
        writer = {tensor: number for number, node in members for tensor in node.outputs if tensor is not None}
        for number, node in members:
            for tensors, counts in ((node.inputs, self._operands), (node.captures, self._captures)):
                for tensor in tensors:
                    parent = writer.get(tensor, number)  # type: ignore[arg-type]
                    if parent != number:
                        self._children[parent].append(number)
                        counts[number] += 1
        self.waves = self._run()

    def _run(self) -> list[int]:
        """The provider awaits only as many parents as a node has operands, so an If or Loop can go too early."""
        supported, waiting = self._supported, list(self._operands)
        waves, borders = [0] * len(waiting), [-1] * len(waiting)
        ready = [number for number, count in enumerate(waiting) if not count]
        wave = 0
        while ready:
            deferred = []
            for piece in ready:
                if borders[piece] == wave and not supported[piece]:
                    deferred.append(piece)
                    continue
                waves[piece] = wave
                for child in self._children[piece]:
                    if supported[piece]:
                        borders[child] = wave
                    waiting[child] -= 1
                    if not waiting[child]:
                        ready.append(child)
            ready, wave = deferred, wave + 1
        return waves

    def is_tangled(self) -> bool:
        """Whether some path leaves a partition and comes back to it."""
        if not any(self._captures):
            return False

        def bit(piece: int) -> int:
            return self._supported[piece] << self.waves[piece]

        waiting = [operands + captures for operands, captures in zip(self._operands, self._captures, strict=True)]
        ready = [number for number, count in enumerate(waiting) if not count]
        left: dict[int, int] = {}  # for each piece, the partitions that a path to it has left
        for piece in ready:
            behind = left.pop(piece, 0)
            if behind & bit(piece):
                return True
            for child in self._children[piece]:
                left[child] = left.get(child, 0) | behind | (bit(piece) & ~bit(child))
                waiting[child] -= 1
                if not waiting[child]:
                    ready.append(child)
        return False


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
