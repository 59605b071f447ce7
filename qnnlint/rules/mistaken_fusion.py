"""A formula that the provider takes for another, because it matches the wiring alone."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.defects import defects_of
from qnnlint.rules.shared.numbers import SIMULATOR
from qnnlint.target import HTP

if TYPE_CHECKING:
    pass

_GELU = """g (float[4,8] x) => (float[4,8] y) <float width = {%s}, float one = {1}, float half = {0.5}> {
  scaled = Div(x, width)
  erf = Erf(scaled)
  shifted = Add(erf, one)
  gated = Mul(x, shifted)
  y = Mul(gated, half)
}"""

INFO = RuleInfo(
    id="mistaken-fusion",
    severity="error",
    evidence="measured",
    targets=(HTP,),
    summary="the provider replaces a formula with a Gelu or an L2 norm that it only resembles",
    what="Finds nodes that are wired like a Gelu but have other constants, and `x / (ReduceL2(x) + c)` where `c` is "
    "more than an epsilon.",
    why="The provider's fusions match the wiring and never read the constants. It runs a plain Gelu or LpNormalization "
    "in place of what the model says.",
    remedy="Break the pattern: write the norm as `Sqrt(ReduceSum(x * x))`, or scale the input and output of a true "
    "Gelu.",
    proof=SIMULATOR,
    bad=(
        Example("A gate that is wider than Gelu's", _GELU % "4"),
        Example(
            "A soft normalisation",
            """g (float[4,8] x) => (float[4,8] y) <int64[1] last = {-1}, float one = {1}> {
  length = ReduceL2(x, last)
  softened = Add(length, one)
  y = Div(x, softened)
}""",
        ),
    ),
    good=(Example("A true Gelu", _GELU % "1.4142135"),),
)
RULE = Rule(INFO, defects_of(INFO.id))
