"""An operand that fp16 holds, but that HTP's approximation of the op does not cover."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.defects import defects_of
from qnnlint.rules.shared.numbers import SIMULATOR
from qnnlint.target import HTP

if TYPE_CHECKING:
    pass


def _unary(op_type: str) -> str:
    return f"g (float[4,64] x) => (float[4,64] y) {{\n  y = {op_type}(x)\n}}"


_DIV = "g (float[4,64] x, float[4,64] d) => (float[4,64] y) {\n  y = Div(x, d)\n}"
_MOD = "g (int64[64] x) => (int64[64] y) <int64[1] seven = {7}> {\n  y = Mod(x, seven)\n}"

INFO = RuleInfo(
    id="operand-out-of-range",
    severity="warning",
    evidence="measured",
    targets=(HTP,),
    summary="an operand lies outside the range in which HTP computes the op correctly",
    what="Finds operands that probably pass the limits below, for inputs of about unit size or within `--input-range`.",
    why="HTP approximates these ops in fp16, integer Mod included, and does not check the operand. The result is "
    "finite and wrong. Rotary position embeddings that are computed in the model pass the limit of Sin within a few "
    "hundred tokens.",
    remedy="Bring the operand into range: clip before Exp, scale both sides of a Div, reduce angles or look them up in "
    "a table, and write Mod as `x - x / n * n`.",
    proof=SIMULATOR,
    bad=(
        Example("A large divisor", _DIV, flags="--input-range 20000:30000"),
        Example("Exp of a very negative number", _unary("Exp"), flags="--input-range=-150:0"),
        Example("Large angles", _unary("Sin"), flags="--input-range 0:4000"),
        Example("The remainder of a token id", _MOD, flags="--input-range 0:30000"),
    ),
    good=(
        Example("A divisor within the limit", _DIV, flags="--input-range 1000:16000"),
        Example("Exp within the limit", _unary("Exp"), flags="--input-range=-80:0"),
    ),
)
RULE = Rule(INFO, defects_of(INFO.id))
