"""The answer: where each node runs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.placement.unit import Unit
from qnnlint.placement.verdict import FATAL_EFFECTS, Failure, Refusal

Session = Literal["ok", "fails", "unknown"]


class Crossing(NamedTuple):
    """A tensor that is copied between the CPU and a partition on every run."""

    tensor: Tensor
    partition: int
    to_cpu: bool


@dataclass(eq=False)
class Placement:
    """When the session fails, this still says how the nodes would have been placed."""

    # In terms of the graph that the runtime has simplified.
    graph: Graph
    units: list[Unit]  # in topological order
    refusals: dict[Unit, Refusal]  # every unit that is not plainly accepted, whatever the effect
    partitions: list[list[Unit]]
    crossings: list[Crossing]

    # In terms of the model's own nodes that still execute.
    qnn_nodes: dict[Node, int]  # with the index of the partition; includes the unknown nodes
    cpu_nodes: dict[Node, Refusal]
    unknown_nodes: dict[Node, Refusal]
    compute: dict[Node, float]  # estimated arithmetic operations
    failures: list[Failure]

    @property
    def session(self) -> Session:
        if any(failure.refusal.effect in FATAL_EFFECTS for failure in self.failures):
            return "fails"
        return "unknown" if self.unknown_nodes else "ok"

    @cached_property
    def total_compute(self) -> float:
        return sum(self.compute.values())

    @property
    def compute_share(self) -> float:
        """The share of estimated compute that runs on the target."""
        if not self.cpu_nodes:
            return 1.0
        on_target = sum(self.compute.get(node, 0.0) for node in self.qnn_nodes)
        return on_target / self.total_compute if self.total_compute else 0.0
