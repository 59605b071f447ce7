"""Squares that overflow in a decomposed norm."""

from collections.abc import Iterator
from itertools import islice
from math import sqrt

from qnnlint.finding import Example, RuleInfo
from qnnlint.model.graph import Graph, Tensor
from qnnlint.ops.ranges.constants import summarise
from qnnlint.ops.ranges.layers import reduced_elements
from qnnlint.ops.ranges.range import FP16_MAX, Estimate
from qnnlint.ops.traits import MOVES
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.decomposed_norms import DecomposedNorm, decomposed_norms
from qnnlint.rules.shared.numbers import SIMULATOR, Numbers
from qnnlint.target import HTP
from qnnlint.wording import figure

_RMS_NORM = """g (float[4,8] x) => (float[4,8] y)
<float gain = {1000}, float two = {2}, int64[1] last = {-1}, float epsilon = {1e-6}%s> {
  large = Mul(x, gain)
  square = Pow(large, two)
  mean = ReduceMean(square, last)
  steadied = Add(mean, epsilon)
  root = Sqrt(steadied)
  %s
}"""

INFO = RuleInfo(
    id="fp16-norm-overflow",
    severity="warning",
    evidence="measured",
    targets=(HTP,),
    summary="the squares in a decomposed RMSNorm, LayerNorm or L2 norm overflow fp16",
    what="Finds a norm that is written as a square, a mean or sum, and a root, and that nothing fuses into one op. "
    "It is a warning when the values probably reach the hundreds, and a note when their size cannot be told. "
    "An embedding table is judged by its first rows, without `--scan-weights`.",
    why="The square of anything over 256 is beyond fp16, and a sum of squares gets there sooner. The norm then divides "
    "by too little, and its output is finite but wrong. The residual stream of T5 and of most language models holds "
    "such values.",
    remedy="Use the op itself: RMSNormalization (opset 23), LayerNormalization (opset 17) or LpNormalization. They are "
    "right at any size that fp16 holds. So is one spelling, which HTP fuses: `Pow`, `ReduceMean` over the last axis, "
    "`Add(mean, epsilon)`, `Sqrt`, `Reciprocal`, `Mul(x, reciprocal)`, `Mul(result, gamma)`.",
    proof=f"{SIMULATOR} On rows of 512 normal values the decomposed form was 2% off at a deviation of 150, 25% at 300 "
    "and 206% at 1,000; ReduceL2 was 88% off at 30. The fused forms were within 0.5% from 0.0001 to 10,000.",
    bad=(
        Example("An RMSNorm that ends in Div", _RMS_NORM % ("", "y = Div(large, root)")),
        Example(
            "torch.nn.functional.normalize on large values",
            """g (float[2,512] x) => (float[2,512] y) <int64[1] last = {-1}, float floor = {1e-4}> {
  length = ReduceL2(x, last)
  floored = Clip(length, floor)
  y = Div(x, floored)
}""",
            flags="--input-range=-100:100",
        ),
    ),
    good=(
        Example(
            "The spelling that HTP fuses",
            _RMS_NORM
            % (
                ",\n float[8] gamma = {1, 2, 1, 2, 1, 2, 1, 2}",
                "inverse = Reciprocal(root)\n  normed = Mul(large, inverse)\n  y = Mul(normed, gamma)",
            ),
        ),
    ),
)

_SAMPLED_ELEMENTS = 1 << 16
_REMEDY = "use one op in its place: RMSNormalization (opset 23), LayerNormalization (opset 17) or LpNormalization"


def check(ctx: Context) -> Iterator[Diagnostic]:
    for norm in ctx.shared(decomposed_norms):
        if not norm.fused:
            yield from _judge(ctx.shared(Numbers), norm)


def _judge(numbers: Numbers, norm: DecomposedNorm) -> Iterator[Diagnostic]:
    square = norm.nodes[0]
    values = numbers.ranges.of(square.input(0))
    summed = (reduced_elements(norm.reduce) or 1) if norm.reduce.op_type in ("ReduceSum", "ReduceL2") else 1
    limit = sqrt(FP16_MAX / summed)
    if values.bound <= limit:
        return
    likely = values.likely or _first_embeddings(numbers.model, square.input(0))
    # One large element spoils its row; a sum also overflows through many moderate ones.
    excess = max(likely.peak / sqrt(FP16_MAX), likely.rms / limit) if likely else 0.0
    if values.likely and not values.likely.hops and excess < 0.25:
        return
    probable = likely is not None and excess > 1.2 * likely.doubt
    what = "the sum of squares in this norm" if summed > 1 else "the square in this decomposed norm"
    yield Diagnostic(
        f"{what} {'probably overflows fp16, as it does' if probable else 'would overflow fp16'} "
        f"for values over {figure(limit)}",
        _REMEDY,
        [square],
        square.reads()[:1],
        affected=norm.nodes[1:],
        severity="warning" if probable else "note",
        details=[f"its input reaches about {figure(likely.peak)}"] if likely and probable else [],
        rewrites=("prescale-norm",),
    )


def _first_embeddings(graph: Graph, x: Tensor | None) -> Estimate | None:
    """The first rows of an unread table that `x` is looked up in. They hold the tokens that every text has."""
    node = graph.producer(x)
    while node is not None and (node.op_type in MOVES or node.op_type == "Cast"):
        table = node.input(0)
        if node.op_type == "Gather" and table is not None and table.stored:
            return summarise(chunk[:_SAMPLED_ELEMENTS] for chunk in islice(table.chunks(), 1)).range.likely
        node = graph.producer(table)
    return None


RULE = Rule(INFO, check)
