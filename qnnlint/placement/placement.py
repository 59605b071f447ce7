"""The answer: where each node runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.ort.verdict import FATAL_EFFECTS, Failure, Refusal
from qnnlint.placement.sizes import SizeFault
from qnnlint.placement.startup import Startup
from qnnlint.qnn.unit import Unit

Session = Literal["ok", "fails", "unknown"]


class Crossing(NamedTuple):
    """A tensor that is copied between the CPU and a partition on every run, the model's inputs and outputs aside."""

    tensor: Tensor
    partition: int
    to_cpu: bool


@dataclass(eq=False)
class Placement:
    """When the session fails, this still says how the nodes would have been placed."""

    startup: Startup
    failures: list[Failure]

    # In terms of the graph that the runtime has simplified, in the model's own layout.
    graph: Graph
    units: list[Unit]  # in topological order; also holds what the layout rewrite and function expansion add
    refusals: dict[Unit, Refusal]  # every unit that is not plainly accepted, whatever the effect
    partitions: list[list[Unit]]
    crossings: list[Crossing]
    wiring: dict[Unit, Unit]  # each of `units` as it finally runs; only in this form do their tensors connect
    cancelled: list[Unit] = field(default_factory=list, kw_only=True)  # Transposes that the layout rewrite took out

    # In terms of the model's own nodes that still execute.
    qnn_nodes: dict[Node, int] = field(default_factory=dict)  # with its partition; includes the unknown nodes
    cpu_nodes: dict[Node, Refusal] = field(default_factory=dict)
    unknown_nodes: dict[Node, Refusal] = field(default_factory=dict)
    # Nodes on the target beside which the runtime adds a Transpose or Reshape that falls back.
    helped_by_cpu: dict[Node, Refusal] = field(default_factory=dict)
    compute: dict[Node, float] = field(default_factory=dict)  # estimated arithmetic operations
    size_faults: dict[Node, SizeFault] = field(default_factory=dict)
    htp_weight_bytes: int = field(default=0, kw_only=True)  # as HTP stores them

    # The model as written, and the optimiser that removed each node which no longer executes.
    original: Graph = field(kw_only=True)
    removed_by: dict[Node, str] = field(kw_only=True)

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
        on_cpu = sum(self.compute.get(node, 0.0) for node in self.cpu_nodes)
        if not on_cpu:
            return 0.0 if self.cpu_nodes and not self.qnn_nodes else 1.0
        return sum(self.compute.get(node, 0.0) for node in self.qnn_nodes) / self.total_compute
