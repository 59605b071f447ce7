"""What the rules about numbers share: the ranges, and which nodes HTP computes in fp16."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from qnnlint.analysis.saturation import Saturation
from qnnlint.ops.ranges.propagate import Ranges
from qnnlint.ort.verdict import NO_FLOAT
from qnnlint.qnn.profile import profile_of
from qnnlint.qnn.surroundings import Surroundings

if TYPE_CHECKING:
    from qnnlint.rules.rule import Context

SIMULATOR = "Measured on the HTP simulator of onnxruntime-qnn 2.7.0 against the CPU provider, not on a device."


class Numbers(Surroundings):
    """Get it with `ctx.shared(Numbers)`."""

    def __init__(self, ctx: Context) -> None:
        placement, settings = ctx.placement, ctx.settings
        # A float op that fails the session on a chip without float computes nothing, rightly or wrongly.
        never_built = {unit for unit, refusal in placement.refusals.items() if refusal.cause == NO_FLOAT}
        super().__init__(
            profile_of(ctx.target),
            ctx.graph,
            placement.graph,
            Ranges(ctx.graph, settings.input_ranges, scan_weights=settings.scan_weights),
            [[unit for unit in partition if unit not in never_built] for partition in placement.partitions],
            placement.qnn_nodes,
            [crossing.tensor for crossing in placement.crossings if crossing.to_cpu],
            placement.cancelled,
        )

    @cached_property
    def saturation(self) -> Saturation:
        return Saturation(self.model, self.ranges)
