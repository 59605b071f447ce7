"""Folds the ops into a tree of boxes, so that no level of the drawing holds more than a reader can take in.

The top level is the order of a run: inputs, partitions with the CPU's work between them, outputs. Below it come
islands, then modules, then runs of consecutive ops.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from qnnlint.report.html.ops import OpGraph
from qnnlint.wording import count

_MOST_REGIONS = 120
_MOST_CHILDREN = 32
_RUNS = 10  # how many boxes a level that is too long is cut into
_LEAST_MODULE_OPS = 4
_MOST_MODULE_DEPTH = 12
_MOST_LOOSE_ENDS = 4


class Group(NamedTuple):
    title: str
    kind: str  # an op's kind, or `mixed`
    children: Sequence[Group | int]


Box = Group | int


def ops_in(box: Box) -> list[int]:
    return [box] if isinstance(box, int) else [op for child in box.children for op in ops_in(child)]


class Regions:
    def __init__(self, graph: OpGraph, device: str) -> None:
        self._graph = graph
        self._device = device
        self._modules = [op.module.split(".")[:_MOST_MODULE_DEPTH] if op.module else [] for op in graph.ops]

    def top_level(self) -> list[Box]:
        return [*self._ends("input"), *self._in_runs(list(self._in_run_order()), _MOST_REGIONS), *self._ends("output")]

    def module_of(self, ops: Iterable[int]) -> str:
        """The deepest module that holds most of the ops."""
        paths = [self._modules[op] for op in ops]
        most, shared = 0.6 * len(paths), list[str]()
        while names := Counter(path[len(shared)] for path in paths if len(path) > len(shared)):
            name, times = names.most_common(1)[0]
            if times < most:
                break
            shared.append(name)
            paths = [path for path in paths if path[: len(shared)] == shared]
        return ".".join(shared)

    def _ends(self, kind: str) -> list[Box]:
        ends: list[Box] = [number for number, op in enumerate(self._graph.ops) if op.kind == kind]
        if len(ends) <= _MOST_LOOSE_ENDS:
            return ends
        return [Group(count(len(ends), kind), kind, self._in_runs(ends, _MOST_CHILDREN))]

    def _in_run_order(self) -> Iterator[Group]:
        partitions: dict[int, list[int]] = {}
        for number, op in enumerate(self._graph.ops):
            if op.partition is not None:
                partitions.setdefault(op.partition, []).append(number)
        islands = self._islands()
        for stage in sorted(partitions.keys() | islands.keys()):
            boxes = [Group("CPU island", "cpu", self._by_module(ops, "cpu")) for ops in islands.get(stage, ())]
            if len(boxes) > 1:
                yield Group(count(len(boxes), "CPU island"), "cpu", self._in_runs(boxes, _MOST_CHILDREN))
            else:
                yield from boxes
            if stage in partitions:
                yield Group(f"{self._device} partition {stage + 1}", "qnn", self._by_module(partitions[stage], "qnn"))

    def _stages(self) -> dict[int, int]:
        """For each op on the CPU, the first partition that can run after it."""
        ops, edges = self._graph.ops, self._graph.edges  # the edges are ordered by their target
        stages = {number: 0 for number, op in enumerate(ops) if op.kind == "cpu"}
        fed = {number for number, op in enumerate(ops) if op.kind != "cpu"}
        for source, target, *_ in edges:
            if source in fed and target in stages:
                fed.add(target)
                partition = ops[source].partition
                stages[target] = max(stages[target], stages.get(source, 0) if partition is None else partition + 1)
        # Work on weights alone could run first of all, but belongs beside its earliest reader.
        needed: dict[int, int] = {}
        for source, target, *_ in reversed(edges):
            if source not in fed:
                stage = stages.get(target, ops[target].partition or 0)
                stages[source] = needed[source] = min(stage, needed.get(source, stage))
        return stages

    def _islands(self) -> dict[int, list[list[int]]]:
        """By stage, the connected sets of ops on the CPU."""
        stages = self._stages()
        neighbours: dict[int, list[int]] = {op: [] for op in stages}
        for source, target, *_ in self._graph.edges:
            if source in stages and stages[source] == stages.get(target):
                neighbours[source].append(target)
                neighbours[target].append(source)
        islands: dict[int, list[list[int]]] = {}
        seen: set[int] = set()
        for first in (op for op in stages if op not in seen):
            island = [first]
            seen.add(first)
            for op in island:
                found = set(neighbours[op]) - seen
                seen |= found
                island += found
            islands.setdefault(stages[first], []).append(sorted(island))
        return islands

    def _by_module(self, ops: list[int], kind: str, depth: int = 0) -> list[Box]:
        if len(ops) <= _MOST_CHILDREN:
            return list(ops)
        modules: dict[str, list[int]] = {}
        for op in ops:
            if len(self._modules[op]) > depth:
                modules.setdefault(".".join(self._modules[op][: depth + 1]), []).append(op)
        if any(len(members) > len(ops) - _LEAST_MODULE_OPS for members in modules.values()):
            return self._by_module(ops, kind, depth + 1)  # a box around nearly everything would tell nothing
        grouped = {name: members for name, members in modules.items() if len(members) >= _LEAST_MODULE_OPS}
        boxes: dict[int, Box] = {op: op for op in ops}
        for name, members in grouped.items():
            for op in members:
                del boxes[op]
            boxes[members[-1]] = Group(name, kind, self._by_module(members, kind, depth + 1))
        return self._in_runs([boxes[last] for last in sorted(boxes)], _MOST_CHILDREN)

    def _in_runs(self, boxes: Sequence[Box], most: int) -> list[Box]:
        if len(boxes) <= most:
            return list(boxes)
        length = math.ceil(len(boxes) / min(_RUNS, math.ceil(2 * len(boxes) / _MOST_CHILDREN)))
        runs = [boxes[start : start + length] for start in range(0, len(boxes), length)]
        return [self._run(run, f"part {number} of {len(runs)}") for number, run in enumerate(runs, 1)]

    def _run(self, boxes: Sequence[Box], title: str) -> Group:
        ops = [self._graph.ops[op] for box in boxes for op in ops_in(box)]
        partitions = {op.partition + 1 for op in ops if op.partition is not None}
        kinds = {"qnn" if op.kind == "unknown" else op.kind for op in ops}
        if len(partitions) > 1:
            title = f"partitions {min(partitions):,} to {max(partitions):,}{' and CPU' * ('cpu' in kinds)}"
        return Group(title, kinds.pop() if len(kinds) == 1 else "mixed", self._in_runs(boxes, _MOST_CHILDREN))
