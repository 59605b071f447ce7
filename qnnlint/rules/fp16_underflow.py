"""A factor or a result that is too small for fp16, and is needed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qnnlint.finding import Example, RuleInfo
from qnnlint.ops.ranges.propagate import STATE_THE_RANGE
from qnnlint.ops.readers import real_readers
from qnnlint.ops.traits import WEIGHTED_SUMS
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.decomposed_norms import decomposed_norms
from qnnlint.rules.shared.numbers import SIMULATOR, Numbers
from qnnlint.target import HTP
from qnnlint.wording import figure

if TYPE_CHECKING:
    from qnnlint.model.graph import Node, Tensor

_MODEL = """g (float[4,8] x) => (float[4,8] y) <float small = {1e-8}, float large = {1e4}> {
  %s
}"""

INFO = RuleInfo(
    id="fp16-underflow",
    severity="warning",
    evidence="measured",
    targets=(HTP,),
    summary="a factor or a result is too small for fp16",
    what="Finds a constant factor, or a result, that lies wholly below 2e-7. It is a warning when a later op magnifies "
    "the value, and a note when it only reaches an output. One that is just added to something larger is left alone.",
    why="The smallest number in fp16 is 6e-8. Anything near it is rounded coarsely, anything below half of it becomes "
    "zero, and no later factor brings it back.",
    remedy="Fold the small factor into the large one that follows it, or keep the values in larger units.",
    proof=f"{SIMULATOR} A factor of 1e-6 was 1% off, one of 1e-7 was 19% off, and one of 1e-8 gave zeros.",
    bad=(Example("Scaled down, then up", _MODEL % "tiny = Mul(x, small)\n  y = Mul(tiny, large)"),),
    good=(
        Example(
            "A negligible term",
            _MODEL.replace(", float large = {1e4}", "") % "tiny = Mul(x, small)\n  y = Add(tiny, x)",
        ),
    ),
)

_TOO_SMALL = 2e-7
_MAGNIFIERS = frozenset(
    {"GroupNormalization", "InstanceNormalization", "LayerNormalization", "Log", "LpNormalization"}
    | {"RMSNormalization", "Reciprocal", "Sign", "SimplifiedLayerNormalization", "Sqrt"}
)


def check(ctx: Context) -> Iterator[Diagnostic]:
    numbers = ctx.shared(Numbers)
    in_norms = {node for norm in ctx.shared(decomposed_norms) for node in norm.nodes}
    for node in numbers.fp16_of("Div", "Exp", "Mul", "Pow", *sorted(WEIGHTED_SUMS)):
        result = node.output()
        if result is None or node in in_norms or numbers.fp16[node].fusion:
            continue
        tiny = [tensor for tensor in node.inputs[:2] if tensor is not None and _is_tiny(numbers, tensor)]
        if tiny and tiny[0].constant and node.op_type not in ("Div", "Exp", "Pow"):
            cause, what = tiny[0], f"a factor of {node.op_type}"
        elif not tiny and _is_tiny(numbers, result):
            cause, what = result, f"the result of {node.op_type}"
        else:
            continue
        magnifier = next((reader for reader, _ in real_readers(ctx.graph, result) if _magnifies(numbers, reader)), None)
        if magnifier is None and not ctx.graph.is_output(result):
            continue
        likely = numbers.ranges.of(cause).likely
        yield Diagnostic(
            f"{what} is too small for fp16, which holds nothing between 0 and 6e-8",
            "fold the small factor into a large one, or keep the values in larger units"
            + ("" if cause.constant else f"\n{STATE_THE_RANGE}"),
            [node],
            [cause],
            affected=[magnifier] if magnifier else [],
            severity="warning" if magnifier or (cause.constant and _size(numbers, result) > _TOO_SMALL) else "note",
            details=[f"{cause.name} reaches about {figure(likely.peak)}"] if likely else [],
        )


def _size(numbers: Numbers, tensor: Tensor | None) -> float:
    likely = numbers.ranges.of(tensor).likely
    return likely.peak * likely.doubt if likely else 0.0


def _is_tiny(numbers: Numbers, tensor: Tensor) -> bool:
    return 0 < _size(numbers, tensor) < _TOO_SMALL


def _magnifies(numbers: Numbers, reader: Node) -> bool:
    if reader.op_type in _MAGNIFIERS:
        return True
    scales = reader.op_type in ("Div", "Mul") or reader.op_type in WEIGHTED_SUMS
    return scales and reader.input(2) is None and _size(numbers, reader.output()) > 100 * _TOO_SMALL


RULE = Rule(INFO, check)
