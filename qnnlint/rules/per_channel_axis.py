"""Per-channel scales along an axis that HTP does not apply them to."""

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.defects import defects_of
from qnnlint.rules.shared.numbers import SIMULATOR
from qnnlint.target import HTP

_MODEL = """g (float[8,2] x) => (float[8,2] y)
<float s = {0.03}, uint8 z = {128}, int8[2,2] w = {50, 60, 70, -80}, float[2] w_scale = {0.01, 0.002}> {
  xq = QuantizeLinear(x, s, z)
  xd = DequantizeLinear(xq, s, z)
  wd = DequantizeLinear<axis = %d>(w, w_scale)
  m = MatMul(xd, wd)
  mq = QuantizeLinear(m, s, z)
  y = DequantizeLinear(mq, s, z)
}"""

INFO = RuleInfo(
    id="per-channel-axis",
    severity="error",
    evidence="measured",
    targets=(HTP,),
    summary="a MatMul or Gemm weight has per-channel scales along its input axis",
    what="Finds a quantised MatMul or Gemm whose weight has one scale for each input feature, not for each output, "
    "or whose blocks run along the outputs.",
    why="HTP applies per-channel scales to the outputs. It refuses a Conv whose scales lie along another axis, but "
    "takes a MatMul or Gemm and gives wrong numbers.",
    remedy="Quantise along the output axis: the last one for MatMul and Gemm, and the first for Gemm with `transB=1`. "
    "In `onnxruntime.quantization` that is `extra_options={'QDQOpTypePerChannelSupportToAxis': {'MatMul': 1}}`.",
    proof=f"{SIMULATOR} Results were 35% to 82% off with 8-bit and 16-bit activations, square weights or not.",
    bad=(Example("A scale for each row", _MODEL % 0),),
    good=(Example("A scale for each column", _MODEL % 1),),
)
RULE = Rule(INFO, defects_of(INFO.id))
