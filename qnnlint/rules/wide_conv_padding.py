"""A 1-D float Conv whose padding is wide for its length."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.defects import defects_of
from qnnlint.rules.shared.numbers import SIMULATOR
from qnnlint.target import HTP

if TYPE_CHECKING:
    pass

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
RULE = Rule(INFO, defects_of(INFO.id))
