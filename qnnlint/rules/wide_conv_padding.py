"""A 1-D float Conv whose padding is wide for its length."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.numbers import SIMULATOR, Numbers
from qnnlint.target import HTP

if TYPE_CHECKING:
    from qnnlint.model.graph import Node

_MODEL = """g (float[1,2,64] x) => (float[1,1,64] y) <float[1,2,3] w = {1, 2, 3, -3, 1, 2}> {
  y = Conv<dilations = [%d], pads = [%d, %d]>(x, w)
}"""

INFO = RuleInfo(
    id="wide-conv-padding",
    severity="error",
    evidence="measured",
    targets=(HTP,),
    summary="a 1-D float Conv is wrong when its padding is more than an eighth of its length",
    what="Finds a float Conv over one row, with stride 1 and equal padding that keeps the length, where the length is "
    "a multiple of 8 and less than 8 times the padding. Depthwise and quantised convolutions are not affected.",
    why="The result is 50% off or more, with no message. The boundary suggests that HTP folds the row into 8 pieces "
    "and lets each see only its neighbours. The dilated convolutions of vocoders and TCNs meet it on short chunks.",
    remedy="Add one to the padding at the end and Slice the last element off the result, or use a length that is no "
    "multiple of 8, or at least 8 times the padding. A Pad node does not help, since the runtime folds it back in.",
    proof=f"{SIMULATOR} The condition held in each of 259 random convolutions, of which 79 were wrong, and on "
    "SM8450, SM8550, SM8650, SM8750 and SC8480XP.",
    bad=(Example("Padding of 9 on a length of 64", _MODEL % (9, 9, 9)),),
    good=(Example("Padding of 8", _MODEL % (8, 8, 8)),),
)

_PIECES = 8


def check(ctx: Context) -> Iterator[Diagnostic]:
    numbers = ctx.shared(Numbers)
    for node in numbers.fp16_of("Conv"):
        conv = numbers.fp16[node].node  # with any Pad folded in
        wrong = _length_and_padding(node, conv.attributes.get("pads") if conv.op_type == "Conv" else None)
        if wrong:
            length, padding = wrong
            yield Diagnostic(
                f"HTP computes a 1-D Conv wrongly when its padding ({padding}) is over an eighth of its length "
                f"({length})",
                f"pad by [{padding}, {padding + 1}] and Slice the last element off the result\n"
                f"or use a length that is no multiple of {_PIECES}, or at least {_PIECES * padding}",
                [node],
                rewrites=("pad-unevenly",),
            )


def _integers(value: object, default: int, count: int) -> tuple[int, ...]:
    fits = isinstance(value, tuple) and len(value) >= count and all(isinstance(each, int) for each in value)
    return value if fits else (default,) * count  # type: ignore[return-value]


def _length_and_padding(node: Node, stated_pads: object) -> tuple[int, int] | None:
    weights, result = ((tensor and tensor.static_shape) or () for tensor in (node.input(1), node.output()))
    source = (node.reads() and node.reads()[0].static_shape) or ()
    if not len(source) == len(weights) == len(result) or any(
        dims[2:-1] not in ((), (1,)) for dims in (source, weights, result)
    ):
        return None
    if len(weights) < 3 or (weights[1] == 1 and weights[0] == source[1]):  # depthwise
        return None
    length, taps = result[-1], weights[-1]
    dilation = _integers(node.attributes.get("dilations"), 1, 1)[-1]
    padding, odd = divmod(dilation * (taps - 1), 2)
    if node.attributes.get("auto_pad") not in ("SAME_UPPER", "SAME_LOWER"):
        pads = _integers(stated_pads, 0, 2)
        odd = odd or not pads[len(pads) // 2 - 1] == pads[-1] == padding
    nearest_tap = dilation if taps % 2 else dilation // 2  # beyond the row, no tap but the centre sees any data
    if odd or _integers(node.attributes.get("strides"), 1, 1)[-1] != 1 or nearest_tap >= length:
        return None
    return (length, padding) if length % _PIECES == 0 and length < _PIECES * padding else None


RULE = Rule(INFO, check)
