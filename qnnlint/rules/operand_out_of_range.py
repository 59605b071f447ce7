"""An operand that fp16 holds, but that HTP's approximation of the op does not cover."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from qnnlint.finding import Example, RuleInfo
from qnnlint.model.dtypes import INTEGERS
from qnnlint.ops.ranges.propagate import STATE_THE_RANGE
from qnnlint.ops.ranges.range import FP16_MAX
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.numbers import SIMULATOR, Numbers
from qnnlint.target import HTP
from qnnlint.wording import figure

if TYPE_CHECKING:
    from qnnlint.model.graph import Node, Tensor
    from qnnlint.ops.ranges.range import Estimate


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
    what="Finds operands that probably pass these limits, for inputs of about unit size or within `--input-range`:\n\n"
    "| Op | Limit | Beyond it |\n|---|---|---|\n"
    "| Div, Reciprocal | a divisor of 16,384, unless it is one constant | 0 |\n"
    "| Div, Reciprocal | a divisor of 1.5e-5 | divides by 1.5e-5 |\n"
    "| Exp, Softplus | -88 | ±131,008 for half of the values |\n"
    "| ReduceLogSumExp | 88 between the values of a row | tens too low |\n"
    "| LogSoftmax | several hundred between the values of a row | tens too low |\n"
    "| Sin, Cos | an angle of 400 | 8% off, and 30% at 1,000 |\n"
    "| Atan | 32,768 | ±131,008 |\n"
    "| Mod of integers | 2,048 | any remainder |",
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


class _Limit(NamedTuple):
    key: str
    op_types: tuple[str, ...]
    excess: Callable[[Estimate], float]  # over 1 when the limit is passed
    problem: str
    remedy: str


def _unless_masked(depth: float) -> float:
    """The usual mask values, -10000 and float-min, happen to give an exact zero."""
    return 0.0 if abs(depth - 1e4) < 50 or depth > 0.99 * FP16_MAX else depth


_DIVIDE = ("Div", "Reciprocal")
_RESCALE = "scale the dividend and the divisor by the same factor, or multiply by a constant reciprocal"
_LIMITS = (
    _Limit("large-divisor", _DIVIDE, lambda x: x.rms / 16384, "gives 0 for a divisor over 16,384", _RESCALE),
    _Limit(
        "small-divisor",
        _DIVIDE,
        lambda x: 1.4e-5 / x.peak if x.peak else 0.0,
        "cannot divide by less than 1.5e-5",
        _RESCALE,
    ),
    _Limit(
        "exp",
        ("Exp", "Softplus"),
        lambda x: _unless_masked(-x.least) / 89,
        "gives ±131,008 for many values below -88",
        "clip its input at -80 from below, which changes no result in fp16",
    ),
    _Limit(
        "spread",
        ("ReduceLogSumExp",),
        lambda x: _unless_masked(x.most - x.least) / 89,
        "is far off when a row's values lie more than 88 apart",
        "clip its input from below, at 80 under the row's maximum",
    ),
    _Limit(
        "spread",
        ("LogSoftmax",),
        lambda x: _unless_masked(x.most - x.least) / 500,
        "is far off when a row's values lie several hundred apart",
        "clip its input from below, at 80 under the row's maximum",
    ),
    _Limit(
        "angle",
        ("Sin", "Cos"),
        lambda x: x.peak / 400,
        "is 8% off or more for angles over 400",
        "compute the table of sines outside the model, and Gather from it",
    ),
    _Limit("atan", ("Atan",), lambda x: x.peak / 32768, "gives ±131,008 beyond 32,768", "clip its input to ±30,000"),
)
_MOD_LIMIT = _Limit(
    "mod",
    ("Mod",),
    lambda x: x.peak / 2048,
    "is computed in fp16 even for integers, and is wrong above 2,048",
    "write it as x - x / n * n, which stays in integers",
)


def check(ctx: Context) -> Iterator[Diagnostic]:
    numbers = ctx.shared(Numbers)
    for limit in _LIMITS:
        for node in numbers.fp16_of(*limit.op_types):
            operand = node.input(1 if node.op_type == "Div" else 0)
            if operand is not None and not numbers.fp16[node].fusion:
                yield from _judge(numbers, limit, node, operand)
    for node in ctx.graph.nodes_of("Mod"):
        operand = node.input(0)
        if operand is not None and operand.dtype in INTEGERS and node in ctx.placement.qnn_nodes:
            found = list(_judge(numbers, _MOD_LIMIT, node, operand))
            if not found and numbers.ranges.of(operand).bound > 2048:  # integers are seldom of unit size
                found = [
                    Diagnostic(
                        f"Mod {_MOD_LIMIT.problem}",
                        _MOD_LIMIT.remedy,
                        [node],
                        key="mod",
                        severity="note",
                        rewrites=("multiply-by-reciprocal", "clip-operand", "lower-mod"),
                    )
                ]
            yield from found


def _judge(numbers: Numbers, limit: _Limit, node: Node, operand: Tensor) -> Iterator[Diagnostic]:
    likely = numbers.ranges.of(operand).likely
    if likely is None:
        return
    if limit.key == "large-divisor":
        # One constant becomes a factor at compile time, and what is beyond fp16 has a rule of its own.
        if (operand.constant and operand.size == 1) or likely.peak > 1.5 * FP16_MAX:
            return
        likely = likely._replace(mean=likely.peak, deviation=0.0) if operand.constant else likely
    excess = limit.excess(likely)
    if excess > 1:
        yield Diagnostic(
            f"{node.op_type} {limit.problem}",
            limit.remedy if operand.constant else f"{limit.remedy}\n{STATE_THE_RANGE}",
            [node],
            [operand],
            key=limit.key,
            severity="warning" if excess > likely.doubt else "note",
            details=[f"{operand.name} spans about {figure(likely.least)} to {figure(likely.most)}"],
            rewrites=("multiply-by-reciprocal", "clip-operand", "lower-mod"),
        )


RULE = Rule(INFO, check)
