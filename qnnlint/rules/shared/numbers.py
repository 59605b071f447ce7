"""What the rules about numbers share: the ranges, and which nodes HTP computes in fp16."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from qnnlint.analysis.saturation import Saturation
from qnnlint.model.dtypes import FLOATS
from qnnlint.ops.ranges.propagate import Ranges
from qnnlint.ops.traits import MOVES

if TYPE_CHECKING:
    from collections.abc import Iterator

    from qnnlint.model.graph import Graph, Node, Tensor
    from qnnlint.qnn.unit import Unit
    from qnnlint.rules.rule import Context

FP16_ROUNDS_TO_ZERO = 2.0**-25  # half of the smallest subnormal
STATE_THE_RANGE = "if the inputs are not of about unit size, state their range with --input-range [NAME=]LOW:HIGH"
SIMULATOR = "Measured on the HTP simulator of onnxruntime-qnn 2.7.0 against the CPU provider, not on a device."

_FIRST_BF16_SOC = 88
_MOST_MOVES = 32  # nodes looked through on the way to a tensor's real readers


class Numbers:
    """Get it with `ctx.shared(Numbers)`. Each part is worked out when it is first needed."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    @cached_property
    def ranges(self) -> Ranges:
        settings = self._ctx.settings
        return Ranges(self._ctx.graph, settings.input_ranges, scan_weights=settings.scan_weights)

    @cached_property
    def saturation(self) -> Saturation:
        return Saturation(self._ctx.graph, self.ranges)

    @cached_property
    def units(self) -> list[Unit]:
        """The units that run on the target."""
        return [unit for partition in self._ctx.placement.partitions for unit in partition]

    @cached_property
    def fp16(self) -> dict[Node, Unit]:
        """The model's nodes that HTP computes in fp16, in order, each with its unit. bf16 has the range of float32."""
        target = self._ctx.target
        if target.flag("htp_bf16_enable") and target.soc >= _FIRST_BF16_SOC:
            return {}
        unit_of = {
            node: unit for unit in self.units if not unit.is_qdq_group and not unit.node.is_qdq for node in unit.origins
        }
        on_target = self._ctx.placement.qnn_nodes
        return {
            node: unit_of[node]
            for node in self._ctx.graph.nodes
            if node in unit_of and node in on_target and not node.is_qdq and _touches_float(node)
        }

    def fp16_of(self, *op_types: str) -> list[Node]:
        return [node for node in self._ctx.graph.nodes_of(*op_types) if node in self.fp16]


def _touches_float(node: Node) -> bool:
    return is_float(node.output()) or is_float(node.input(0))


def is_float(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.dtype in FLOATS


def real_readers(graph: Graph, tensor: Tensor | None, *also_through: str) -> Iterator[tuple[Node, Tensor]]:
    """The nodes that compute with a tensor, past any that only move or cast it, each with what it reads."""
    pending = [] if tensor is None else [tensor]
    for _ in range(_MOST_MOVES):
        if not pending:
            return
        current = pending.pop()
        for reader in graph.consumers(current)[:_MOST_MOVES]:
            op = reader.op_type
            if (op in MOVES or op == "Cast" or op in also_through) and reader.input(0) is current:
                pending += reader.writes()
            else:
                yield reader, current


def figure(value: float) -> str:
    """`2,000`, `0.25`, `-3.4e38`."""
    if 100 <= abs(value) < 1e6:
        return f"{value:,.0f}"
    if abs(value) >= 1e99:
        return "-inf" if value < 0 else "inf"
    return f"{value:.3g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
