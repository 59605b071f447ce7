"""A quantisation scale that is not a positive, finite number."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from qnnlint.finding import Example, RuleInfo
from qnnlint.model.values import float_attribute, floats
from qnnlint.ops.quantisation import DQ, Q
from qnnlint.ops.ranges.constants import BUDGET
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.numbers import SIMULATOR, Numbers

if TYPE_CHECKING:
    from qnnlint.evidence import Severity
    from qnnlint.model.graph import Node, Tensor

_MODEL = """g (float[1,2,4,4] x) => (float[1,2,4,4] y)
<float s = {0.04}, uint8 z = {128}, int8[2,2,1,1] w = {50, 60, 70, -80}, float[2] w_scale = {0.01, %s}> {
  xq = QuantizeLinear(x, s, z)
  xd = DequantizeLinear(xq, s, z)
  wd = DequantizeLinear<axis = 0>(w, w_scale)
  c = Conv(xd, wd)
  cq = QuantizeLinear(c, s, z)
  y = DequantizeLinear(cq, s, z)
}"""

_CAUSES = {"not finite": "non-finite-scale", "negative": "negative-scale", "zero": "zero-scale"}

INFO = RuleInfo(
    id="invalid-scale",
    severity="error",
    evidence="measured",
    summary="a quantisation scale is zero, negative or not finite",
    what="Finds a QuantizeLinear or DequantizeLinear with such a scale. A zero scale for a channel whose weights are "
    "all zero is harmless, and so is a negative scale of a weight that is dequantised for a float op.",
    why="A scale of NaN or infinity means that calibration met one, most often a mask of `-inf`. On an activation it "
    "stops the session. A zero or negative scale is accepted, and HTP's integer ops then give wrong numbers.",
    remedy="Replace an infinite mask with -100 and calibrate again. Against zero scales, give the quantiser "
    "`extra_options={'MinimumRealRange': 0.0001}`.",
    proof=f"{SIMULATOR} A quantised Conv was over 100% off with a weight scale of zero, NaN or below zero.",
    causes={cause: f"a scale is {fault}" for fault, cause in _CAUSES.items()},
    bad=(Example("A zero scale for one channel", _MODEL % "0"), Example("A negative scale", _MODEL % "-0.01")),
    good=(Example("Positive scales", _MODEL % "0.005"),),
)

_SMALLEST = float(np.finfo(np.float32).tiny)
_REMEDIES = {
    "not finite": "remove the NaN or infinity that calibration met (use -100 for a mask), and calibrate again",
    "negative": "quantise again with positive scales, negating the integers instead",
    "zero": "quantise again with extra_options={'MinimumRealRange': 0.0001}",
}


def check(ctx: Context) -> Iterator[Diagnostic]:
    for node in ctx.graph.nodes_of(Q, DQ):
        source, scale = node.input(0), node.input(1)
        if source is None or scale is None or not scale.constant:
            continue
        summary = ctx.shared(Numbers).ranges.constants.summary(scale)
        low = summary.range.low
        severity: Severity | None = "error"
        if summary.nans or summary.infinities:
            fault = "not finite"
        elif -inf < low < 0:
            fault = "negative"
            severity = severity if not source.constant or _feeds_quantised_op(ctx, node) else None
        elif low == 0 or (0 < low < _SMALLEST and not source.constant):
            fault = "zero"
            severity = _zero_severity(ctx, node, source, scale) if source.constant else severity
        else:
            continue
        if severity is not None:
            message = f"a quantisation scale is {fault}"
            details = []
            if source.constant and (values := ctx.shared(Numbers).ranges.of(source)).likely and values.bound == inf:
                details = [f"the constant {source.name} holds {'-inf' if values.low == -inf else 'inf'}"]
            yield Diagnostic(
                message,
                _REMEDIES[fault],
                [node],
                [scale],
                key=fault,
                severity=severity,
                details=details,
                cause=_CAUSES[fault],
            )


def _feeds_quantised_op(ctx: Context, node: Node) -> bool:
    fp16, on_target = ctx.shared(Numbers).fp16, ctx.placement.qnn_nodes
    return ctx.target.is_htp and any(r in on_target and r not in fp16 for r in ctx.graph.consumers(node.output()))


def _zero_severity(ctx: Context, node: Node, weights: Tensor, scale: Tensor) -> Severity | None:
    """Elsewhere than in an integer op a zero scale just gives zeros, which may be meant."""
    if not _feeds_quantised_op(ctx, node):
        return None
    values, scales, zero_points = weights.value(BUDGET), floats(scale), floats(node.input(2))
    if values is None or scales is None or not values.size or node.attributes.get("block_size"):
        return "note"
    axis = int(float_attribute(node, "axis", 1)) % max(values.ndim, 1)
    if scales.size > 1 and values.shape[axis : axis + 1] != scales.shape:
        return "note"
    channels = (np.moveaxis(values, axis, 0) if scales.size > 1 else values).reshape(scales.size, -1).astype(np.float64)
    if zero_points is not None and zero_points.size == scales.size:
        channels -= zero_points[:, None]
    return "error" if channels[scales == 0].any() else None


RULE = Rule(INFO, check)
