"""An attention mask that calibration never saw at work, and so quantised to zero."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qnnlint.finding import Example, RuleInfo
from qnnlint.model.values import scalar
from qnnlint.ops.quantisation import Q
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.numbers import SIMULATOR, Numbers
from qnnlint.wording import figure

if TYPE_CHECKING:
    from qnnlint.model.graph import Node
    from qnnlint.ops.quantisation import Encoding

_MODEL = """g (bool[1,8] keep, float[4,8] x) => (float[4,8] y)
<float shown = {0}, float hidden = {-100}, float mask_scale = {%s}, uint16 mask_zero = {%s},
 float scale = {0.002}, uint16 zero = {60000}> {
  mask = Where(keep, shown, hidden)
  mask_q = QuantizeLinear(mask, mask_scale, mask_zero)
  mask_d = DequantizeLinear(mask_q, mask_scale, mask_zero)
  x_q = QuantizeLinear(x, scale, zero)
  x_d = DequantizeLinear(x_q, scale, zero)
  sum = Add(x_d, mask_d)
  sum_q = QuantizeLinear(sum, scale, zero)
  scores = DequantizeLinear(sum_q, scale, zero)
  y = Softmax(scores)
}"""

INFO = RuleInfo(
    id="erased-mask",
    severity="note",
    evidence="measured",
    summary="an attention mask is quantised to zero, so padding is no longer hidden",
    what="Finds, in a quantised model with a Softmax, a Where or Mul with a mask value of -50 or below whose result is "
    "quantised to a range without negative numbers.",
    why="When no calibration input has padding, the mask is zero throughout and gets a range that holds nothing else. "
    "The model is right on inputs without padding, and on all others it attends to the padding.",
    remedy="If inputs are ever padded, set the mask value to -100 in the float model, and calibrate again with padded "
    "inputs among the data.",
    proof=f"{SIMULATOR} The quantised model is wrong on the CPU too, so the reference is the float model.",
    bad=(Example("Calibrated without padding", _MODEL % ("1.526e-9", 0)),),
    good=(Example("Calibrated with padding", _MODEL % ("0.001526", 65535)),),
)

_MASK = -50.0
_NOTHING = 0.01


def check(ctx: Context) -> Iterator[Diagnostic]:
    if not ctx.graph.nodes_of("Softmax"):
        return
    for quantiser in ctx.graph.nodes_of(Q):
        masker = ctx.graph.producer(quantiser.input(0))
        if masker is None or masker.op_type not in ("Mul", "Where"):
            continue
        encoding = ctx.shared(Numbers).ranges.encodings.get(quantiser)
        value = min((scalar(tensor) or 0.0 for tensor in masker.reads()), default=0.0)
        if encoding is not None and value <= _MASK and _holds_no_mask(masker, encoding):
            yield Diagnostic(
                f"a mask value of {figure(value)} is quantised to zero, so padded inputs give wrong results",
                "if inputs are ever padded, use a mask value of -100 and calibrate again with padded inputs",
                [masker, quantiser],
            )


def _holds_no_mask(masker: Node, encoding: Encoding) -> bool:
    # A Mul of negative values is rightly positive. A tensor of zeros gets a tiny range, or else a scale of 1.
    saw_only_zeros = encoding.high < _NOTHING or encoding.scale == 1
    return encoding.low > -_NOTHING and (masker.op_type == "Where" or saw_only_zeros)


RULE = Rule(INFO, check)
