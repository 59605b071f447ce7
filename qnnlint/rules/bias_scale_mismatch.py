"""A quantised bias whose scale HTP does not read."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.defects import defects_of
from qnnlint.rules.shared.numbers import SIMULATOR
from qnnlint.target import HTP

if TYPE_CHECKING:
    pass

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
RULE = Rule(INFO, defects_of(INFO.id))
