"""A formula that the provider takes for another, because it matches the wiring alone."""

from __future__ import annotations

from collections.abc import Iterator
from math import isclose, sqrt
from typing import TYPE_CHECKING

from qnnlint.finding import Example, RuleInfo
from qnnlint.model.values import scalar
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.numbers import SIMULATOR, Numbers
from qnnlint.target import HTP
from qnnlint.wording import figure

if TYPE_CHECKING:
    from qnnlint.model.graph import Node
    from qnnlint.qnn.unit import Unit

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

_TOLERANCE = 0.02


def check(ctx: Context) -> Iterator[Diagnostic]:
    for unit in ctx.shared(Numbers).units:
        if unit.fusion == "GeluFusion" and not _is_gelu(unit):
            yield Diagnostic(
                "these nodes are wired like a Gelu but have other constants, and the provider runs a plain Gelu",
                "use Gelu's own constants (sqrt(2), 1 and 0.5), and scale its input and output with further Muls",
                unit.origins,
                key="gelu",
                rewrites=("approximate-erf",),
            )
        elif unit.fusion == "L2NormFusion":
            yield from _l2_norm(ctx, unit)


def _constant(node: Node) -> float | None:
    return next((scalar(tensor) for tensor in node.reads() if tensor.constant), None)


def _is_gelu(unit: Unit) -> bool:
    """Whether it computes x * (0.5 * Erf(x / sqrt(2)) + 0.5), however the factors are spread."""
    erf = next(node for node in unit.nodes if node.op_type == "Erf")
    add = next(node for node in unit.nodes if node.op_type == "Add")
    inner, weight, offset, found = None, 1.0, _constant(add), 0
    for node in unit.nodes:
        value = _constant(node) if node.op_type in ("Div", "Mul") else None
        if value is None:
            continue
        found += 1
        if node.output() is erf.input(0):
            inner = value if node.op_type == "Mul" or not value else 1 / value
        else:
            weight *= value
            if offset is not None and node.output() not in add.inputs:
                offset *= value
    if inner is None or offset is None or found != 2:
        return False
    pairs = ((inner, sqrt(0.5)), (weight, 0.5), (offset, 0.5))
    return all(isclose(actual, wanted, rel_tol=_TOLERANCE) for actual, wanted in pairs)


def _l2_norm(ctx: Context, unit: Unit) -> Iterator[Diagnostic]:
    norm, add = (next(node for node in unit.nodes if node.op_type == op) for op in ("ReduceL2", "Add"))
    likely = ctx.shared(Numbers).ranges.of(norm.output()).likely
    added = abs(_constant(add) or 0.0)
    if added > _TOLERANCE * (likely.mean * likely.doubt if likely else 1.0):
        yield Diagnostic(
            f"the provider turns x / (ReduceL2(x) + {figure(added)}) into an LpNormalization, and drops the sum",
            "write the norm as Sqrt(ReduceSum(x * x)), which is not fused",
            unit.origins,
            key="l2-norm",
            severity="warning" if likely else "note",
            rewrites=("approximate-erf",),
        )


RULE = Rule(INFO, check)
