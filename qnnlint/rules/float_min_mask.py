"""A mask value that is harmless in float and ruins quantisation."""

from collections.abc import Iterator

from qnnlint.analysis.saturation import NEGATIVE
from qnnlint.finding import Example, RuleInfo
from qnnlint.qnn.surroundings import is_float
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.numbers import SIMULATOR, Numbers
from qnnlint.target import HTP
from qnnlint.wording import figure

_MODEL = """g (bool[1,8] keep, float[4,8] scores) => (float[4,8] y) <float hidden = {%s}> {
  masked = Where(keep, scores, hidden)
  y = Softmax(masked)
}"""

INFO = RuleInfo(
    id="float-min-mask",
    severity="note",
    evidence="measured",
    targets=(HTP,),
    summary="a mask value of -3.4e38 will ruin the model if it is quantised",
    what="Finds, in a float model with a Softmax, a hugely negative constant that only serves as a mask.",
    why="In float it does no harm. A quantiser, though, stretches the scale of the masked scores until it covers that "
    "value, and every real score then rounds to the same integer. `absurd-scale` reports the result.",
    remedy="If the model is to be quantised, first replace the value with -100, which still hides a position from "
    "Softmax.",
    proof=f"{SIMULATOR} The float model is right. After `quantize_static` with 16-bit activations, the bad example "
    "attends uniformly and the good one is right.",
    bad=(Example("The smallest float32", _MODEL % "-3.4028235e38"),),
    good=(Example("A value that is low enough", _MODEL % "-100"),),
)

_MASK = -60000.0  # takes in the smallest float16 too


def check(ctx: Context) -> Iterator[Diagnostic]:
    if not ctx.graph.nodes_of("Softmax", "Attention") or ctx.graph.nodes_of("QuantizeLinear"):
        return
    numbers = ctx.shared(Numbers)
    for node in ctx.graph.nodes_of("Add", "Attention", "ConstantOfShape", "Expand", "Mul", "Slice", "Trilu", "Where"):
        for position, tensor in enumerate(node.inputs if node.op_type != "ConstantOfShape" else node.outputs):
            if tensor is None or not (tensor.stored or node.op_type == "ConstantOfShape") or not is_float(tensor):
                continue
            values = numbers.ranges.of(tensor)
            if values.likely is None or values.low > _MASK or values.high > -_MASK:
                continue
            saturation = numbers.saturation
            if not NEGATIVE & (saturation.matters_to(node, position) if tensor.stored else saturation.matters(tensor)):
                yield Diagnostic(
                    f"a mask value of {figure(values.low)} is harmless in float, but would ruin quantisation",
                    "if this model is to be quantised, replace the value with -100 first",
                    [node],
                    [tensor],
                    rewrites=("clamp-mask",),
                )


RULE = Rule(INFO, check)
