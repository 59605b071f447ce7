"""8-bit activations whose rounding errors probably add up to a wrong result."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qnnlint.analysis.rounding import Rounding
from qnnlint.finding import Example, RuleInfo
from qnnlint.ops.ranges.constants import Constants
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.numbers import Numbers
from qnnlint.rules.shared.quantised import ABSURD
from qnnlint.wording import count, figure, percent

if TYPE_CHECKING:
    from qnnlint.analysis.rounding import Charge, Kind

_MODEL = """g (float[4,4] x) => (float[4,4] y)
<float[4] gain = {1, 1, 1, 1}, float scale = {%s}, %s zero = {%s}> {
  xq = QuantizeLinear(x, scale, zero)
  xd = DequantizeLinear(xq, scale, zero)
  normalised = LayerNormalization(xd, gain)
  yq = QuantizeLinear(normalised, scale, zero)
  y = DequantizeLinear(yq, scale, zero)
}"""

INFO = RuleInfo(
    id="coarse-activations",
    severity="warning",
    evidence="measured",
    summary="8-bit activations are so coarse that their rounding probably spoils the result",
    what="Adds up the rounding error on the way to each output, at the ops where the file shows how large a step is "
    "beside the typical value: the result of a norm, the input of a depthwise Conv, and the input of a Gelu or a "
    "Sigmoid. An estimate that matches a cosine of 0.99 draws a warning, and over half of that error a note. It is "
    "silent once `--reference` and `--inputs` have measured the loss.",
    why="One scale covers all the channels of a tensor. In trained transformers and MobileNets a few channels are far "
    "larger than the others, which are left with a handful of steps. No single layer is at fault, and the NPU and the "
    "CPU drift apart as well, since each rounds in its own way.",
    remedy="Quantise with `activation_type=QuantType.QUInt16`. Or measure the loss with `--reference float.onnx "
    "--inputs data/`, and add `--fix --unsafe-fixes` to raise only the layers that need it.",
    proof="Measured on trained models, on the CPU provider against the float model and on the HTP simulator against "
    "the CPU provider. The estimate was fitted to some architectures and scored on others; docs/figures.md has both. "
    "It does not see the loss in the weights or in ordinary convolutions, so silence proves nothing.",
    bad=(Example("A range that outliers have stretched to 150, in 8 bits", _MODEL % (0.6, "uint8", 128)),),
    good=(
        Example("The same range in 16 bits", _MODEL % (0.0023, "uint16", 32768)),
        Example("A range without outliers, in 8 bits", _MODEL % (0.03, "uint8", 128)),
    ),
)

_WRONG, _DOUBTFUL = 0.02, 0.01  # an error of 2% of the power gives a cosine of 0.99
_SHOWN = 3
_OPS: dict[Kind, str] = {"norm": "norm", "depthwise": "depthwise Conv", "gate": "activation function"}
_STEPS: dict[Kind, str] = {
    "norm": "a step of the result of {name} is {share} of its typical value",
    "depthwise": "a step of the input of {name} moves its result by {share} of the typical value",
    "gate": "the input of {name} moves in steps of {step}",
}
_HELP = (
    "quantise with activation_type=QuantType.QUInt16\n"
    "or measure the loss with --reference FLOAT_MODEL --inputs SAMPLES, "
    "and add --fix --unsafe-fixes to raise only the layers that need it"
)


def check(ctx: Context) -> Iterator[Diagnostic]:
    encodings = ctx.shared(Numbers).ranges.encodings
    if _is_measured(ctx) or any(encoding.reach >= 0.99 * ABSURD for encoding in encodings.values()):
        return  # quantisation-loss or absurd-scale says more
    rounding = Rounding(ctx.graph, encodings, Constants(scan=ctx.settings.scan_weights))
    output = max(ctx.graph.outputs, key=lambda tensor: rounding.at(tensor).error, default=None)
    if output is None or (trail := rounding.at(output)).error <= _DOUBTFUL:
        return
    charges = sorted(trail.charges(), key=lambda charge: -charge.error)
    kind = max(_OPS, key=lambda kind: sum(charge.error for charge in charges if charge.kind == kind))
    blamed = [charge for charge in charges if charge.kind == kind]
    is_wrong = trail.error >= _WRONG
    details = [_describe(charge) for charge in blamed[:_SHOWN]]
    if is_wrong:
        details.append("all 14 trained models with so much rounding had a cosine below 0.99 to their float model")
    yield Diagnostic(
        f"8-bit rounding at {count(len(blamed), _OPS[kind])} {'probably spoils' if is_wrong else 'may spoil'} "
        f"the output '{output.name}'",
        _HELP,
        # The finding stays where it is in a baseline, whichever layers a new calibration makes the worst.
        affected=[charge.node for charge in blamed],
        tensors=[output],
        severity="warning" if is_wrong else "note",
        details=details,
        whole_model=True,
    )


def _is_measured(ctx: Context) -> bool:
    accuracy = ctx.accuracy
    if accuracy is None or accuracy.inputs_generated:
        return False
    return any(summary.against == "quantisation" for summary in accuracy.summaries)


def _describe(charge: Charge) -> str:
    return _STEPS[charge.kind].format(name=charge.node.name, share=percent(charge.step), step=figure(charge.step))


RULE = Rule(INFO, check)
