"""Per-channel scales along an axis that HTP does not apply them to."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.model.values import float_attribute, floats
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.numbers import SIMULATOR
from qnnlint.rules.shared.quantised import qdq_groups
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


def check(ctx: Context) -> Iterator[Diagnostic]:
    for unit in qdq_groups(ctx, "MatMul", "Gemm"):
        weight = unit.input(1)
        if weight is None or weight.quant is None or weight.quant.per_tensor or weight.rank < 2:
            continue
        wanted = 0 if float_attribute(unit.node, "transB", 0) else weight.rank - 1
        axis = int(float_attribute(weight.quant.node, "axis", 1)) % weight.rank
        nodes = (*unit.node.origins, *weight.quant.node.origins)
        if weight.quant.block_size:
            if axis == wanted:
                message = (
                    f"the weight of this {unit.op_type} is cut into blocks along its output axis, and HTP misreads them"
                )
                yield Diagnostic(
                    message, "quantise it in blocks along the input axis", nodes, [weight.tensor], key="blocks"
                )
        elif (
            axis != wanted and (scales := floats(weight.quant.scale)) is not None and scales.max() > 1.02 * scales.min()
        ):
            yield Diagnostic(
                f"the weight of this {unit.op_type} has its scales along the input axis, "
                "and HTP applies them to the outputs",
                f"quantise it along axis {wanted}: "
                f"extra_options={{'QDQOpTypePerChannelSupportToAxis': {{'{unit.op_type}': {wanted}}}}}",
                nodes,
                [weight.tensor],
            )


RULE = Rule(INFO, check)
