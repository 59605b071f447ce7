"""A quantised bias whose scale HTP does not read."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qnnlint.finding import Example, RuleInfo
from qnnlint.model.values import floats
from qnnlint.ops.quantisation import encoding_of
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.numbers import SIMULATOR
from qnnlint.rules.shared.quantised import qdq_groups
from qnnlint.target import HTP
from qnnlint.wording import figure

if TYPE_CHECKING:
    from qnnlint.qnn.unit import Unit

_MODEL = """g (float[8,2] x) => (float[8,2] y)
<float s = {0.04}, uint8 z = {128}, int8[2,2] w = {50, 60, 70, -80}, float[2] w_scale = {0.01, 0.005},
 int32[2] b = {%s}, float[2] b_scale = {%s}> {
  xq = QuantizeLinear(x, s, z)
  xd = DequantizeLinear(xq, s, z)
  wd = DequantizeLinear<axis = 1>(w, w_scale)
  bd = DequantizeLinear<axis = 0>(b, b_scale)
  m = Gemm(xd, wd, bd)
  mq = QuantizeLinear(m, s, z)
  y = DequantizeLinear(mq, s, z)
}"""

INFO = RuleInfo(
    id="bias-scale-mismatch",
    severity="error",
    evidence="measured",
    targets=(HTP,),
    summary="the scales of a bias are not the input scale times the weight scales",
    what="Finds a quantised Conv, ConvTranspose or Gemm with per-channel weights whose bias has other scales, and "
    "works out how far that moves the output. Also finds a per-channel bias beside a per-tensor weight.",
    why="With per-channel weights HTP adds the bias integers straight to the accumulator, and never reads their scale. "
    "The provider requantises the bias of a Conv only when a scale is off by more than 1e-5, which with 16-bit "
    "activations is more than the scale itself, and never that of a Gemm. Editing a scale after quantisation does "
    "this.",
    remedy="Quantise the bias again with one scale for each channel: the input's scale times the weight's. Set an "
    "activation's scale through `extra_options={'TensorQuantOverrides': ...}`, so that the quantiser does that itself.",
    proof=f"{SIMULATOR} With scales four times too large, results were 50% to 72% off. Per-tensor weights were right "
    "with any one bias scale, and wrong with several.",
    bad=(Example("A bias with a scale of its own", _MODEL % ("1000, -1000", "0.002, 0.002")),),
    good=(Example("The same bias on the accumulator's scale", _MODEL % ("5000, -10000", "0.0004, 0.0002")),),
)

_REQUANTISED_BEYOND = 1e-5
_HARMLESS, _GRAVE = 0.005, 0.02  # of the output's range


def check(ctx: Context) -> Iterator[Diagnostic]:
    for unit in qdq_groups(ctx, "Conv", "ConvTranspose", "Gemm"):
        yield from _per_channel_bias_alone(unit)
        shift, result, bias = _shift(unit), unit.output(), unit.input(2)
        encoding = encoding_of(result.quant.node) if shift and result is not None and result.quant else None
        if encoding is None or bias is None or bias.quant is None or not shift > _HARMLESS * encoding.span:
            continue
        yield Diagnostic(
            f"the bias scale of this {unit.op_type} is not its input scale times its weight scales, as HTP assumes",
            "quantise the bias again, with input scale * weight scale for each channel",
            (*unit.node.origins, *bias.quant.node.origins),
            [bias.quant.scale],
            severity="error" if shift > _GRAVE * encoding.span else "warning",
            details=[f"{bias.tensor.name} is off by up to {figure(shift)}, in a range of {figure(encoding.span)}"],
        )


def _per_channel_bias_alone(unit: Unit) -> Iterator[Diagnostic]:
    weight, bias = unit.input(1), unit.input(2)
    if not (weight and weight.quant and weight.quant.per_tensor and bias and bias.quant and bias.quant.per_channel):
        return
    if (integers := floats(bias.tensor)) is not None and integers.any():
        yield Diagnostic(
            f"the bias of this {unit.op_type} has a scale for each channel and its weight has one, which HTP misreads",
            "quantise the bias with one scale, or the weight with per_channel=True",
            (*unit.node.origins, *bias.quant.node.origins),
            [bias.quant.scale],
            key="per-channel",
        )


def _shift(unit: Unit) -> float:
    """By how much the bias that HTP adds differs from the model's."""
    data, weight, bias = unit.input(0), unit.input(1), unit.input(2)
    if not (data and data.quant and weight and weight.quant and bias and bias.quant) or not weight.quant.per_channel:
        return 0.0
    encoding, weight_scales, stated = encoding_of(data.quant.node), floats(weight.quant.scale), floats(bias.quant.scale)
    if encoding is None or weight_scales is None or stated is None or stated.size not in (1, weight_scales.size):
        return 0.0
    if not 0 < weight_scales.min() <= weight_scales.max() < 1e30 or not abs(stated).max() < 1e30:
        return 0.0
    gap = abs(stated - encoding.scale * weight_scales)
    if (gap <= 1e-3 * stated).all() or (unit.op_type != "Gemm" and stated.size > 1 and gap.max() > _REQUANTISED_BEYOND):
        return 0.0
    integers = floats(bias.tensor)
    return float((gap * abs(integers)).max()) if integers is not None and integers.size == gap.size else 0.0


RULE = Rule(INFO, check)
