"""A constant or a result beyond the range of fp16."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qnnlint.analysis.saturation import NEGATIVE_OUTPUT, POSITIVE_OUTPUT, sides
from qnnlint.finding import Example, RuleInfo
from qnnlint.model.values import scalar
from qnnlint.ops.ranges.propagate import STATE_THE_RANGE
from qnnlint.ops.ranges.range import FP16_MAX
from qnnlint.ops.traits import WEIGHTED_SUMS
from qnnlint.qnn.surroundings import is_float
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.decomposed_norms import decomposed_norms
from qnnlint.rules.shared.numbers import SIMULATOR, Numbers
from qnnlint.rules.shared.quantised import quantiser_of
from qnnlint.target import HTP
from qnnlint.wording import figure

if TYPE_CHECKING:
    from qnnlint.evidence import Severity
    from qnnlint.model.graph import Node, Tensor

INFO = RuleInfo(
    id="fp16-overflow",
    severity="error",
    evidence="measured",
    targets=(HTP,),
    summary="a constant or a result is too large for fp16, in which HTP computes all float",
    what="Finds float constants beyond 65,504, and results that probably pass it for inputs of about unit size or "
    "within `--input-range`. A huge value whose exact size cannot matter is left alone: an attention mask before "
    "Softmax, a bound of Clip, or anything on its way into Tanh or Sigmoid.",
    why="HTP computes float32 in fp16 whatever the options say. A value that is too large saturates and stays finite, "
    "so the result is wrong with no NaN and no message.",
    remedy="Rescale so that the values stay below 65,504: fold the large factor into a later weight, apply the small "
    "factor first, or move that step out of the model. On SC8480XP, `htp_bf16_enable=1` gives the range of float32.",
    proof=f"{SIMULATOR} Constants and matrix products saturate at about 65,536, and element-wise results at 131,008. "
    "`enable_htp_fp16_clamp_overflow=1` and `enable_htp_fp16_precision=0` changed nothing.",
    causes={
        "large-constant": "a constant is too large",
        "large-operand": "a value is too large already when it reaches HTP",
        "large-result": "an op on HTP computes a value that is too large",
    },
    bad=(
        Example(
            "A factor of a million",
            """g (float[4,8] x) => (float[4,8] y) <float big = {1e6}, float small = {1e-3}> {
  scaled = Mul(x, big)
  y = Mul(scaled, small)
}""",
        ),
        Example(
            "A product that outgrows fp16",
            """g (float[4,8] a, float[4,8] b) => (float[4,8] y) {
  y = Mul(a, b)
}""",
            flags="--input-range 0:2000",
        ),
        Example(
            "A float-min mask before LogSoftmax, which unlike Softmax does not survive it",
            """g (float[1,4] x) => (float[1,2] y)
<float[4] mask = {0, 0, -3.4e38, 0}, int64[2] kept = {0, 1}> {
  masked = Add(x, mask)
  scores = LogSoftmax(masked)
  y = Gather<axis = 1>(scores, kept)
}""",
        ),
    ),
    good=(
        Example(
            "The two factors folded into one",
            """g (float[4,8] x) => (float[4,8] y) <float factor = {1000}> {
  y = Mul(x, factor)
}""",
        ),
        Example(
            "A float-min mask before Softmax",
            """g (float[1,4] x) => (float[1,4] y) <float[4] mask = {0, 0, -3.4e38, 0}> {
  masked = Add(x, mask)
  y = Softmax(masked)
}""",
        ),
    ),
)

_CLEARLY_OVER = 1.5 * FP16_MAX  # an estimate just over the limit concerns a few elements, and those only slightly
_MASK = -1e9
_ARITHMETIC = WEIGHTED_SUMS | {"Add", "Div", "Mul", "Sub"}
_RESCALE = "rescale so that the values stay below 65,504, or move this step out of the model"


def check(ctx: Context) -> Iterator[Diagnostic]:
    numbers = ctx.shared(Numbers)
    in_norms = {node for norm in ctx.shared(decomposed_norms) for node in norm.nodes}
    merged = _merged_factors(ctx)
    levels: dict[Tensor, int] = {}  # of what HTP computes: 1 may overflow, 2 probably does
    for node, unit in numbers.fp16.items():
        inherited = 0
        if node in merged:
            levels.update(dict.fromkeys(node.writes(), 0))
            continue
        for position, tensor in enumerate(node.inputs):
            if tensor is None:
                continue
            level = levels.get(tensor)
            if level is None:
                level = _level(numbers, tensor)
                yield from _operand(ctx, node, position, tensor, level) if level else ()
            inherited = max(inherited, level)
        for tensor in node.writes():
            level = levels[tensor] = _level(numbers, tensor)
            if level > inherited and node not in in_norms and not unit.fusion:
                yield from _result(numbers, node, tensor, level)


def _merged_factors(ctx: Context) -> set[Node]:
    """HTP makes one factor of x * a / b, in float32. It does not do so for two Muls, or in the other order."""
    numbers, merged = ctx.shared(Numbers), set()
    for div in numbers.fp16_of("Div"):
        mul, divisor = ctx.graph.producer(div.input(0)), scalar(div.input(1))
        if mul is None or mul.op_type != "Mul" or mul not in numbers.fp16 or not divisor:
            continue
        factor = scalar(mul.input(1))
        alone = len(ctx.graph.consumers(mul.output())) == 1 and not ctx.graph.is_output(mul.output())
        if factor and alone and abs(factor / divisor) < FP16_MAX and not _level(numbers, div.writes()[0]):
            merged |= {mul, div}
    return merged


def _level(numbers: Numbers, tensor: Tensor) -> int:
    likely = numbers.ranges.of(tensor).likely
    if likely is None or (likely.least >= -FP16_MAX and likely.most <= FP16_MAX) or not is_float(tensor):
        return 0
    return 2 if tensor.constant or likely.peak > _CLEARLY_OVER * likely.doubt else 1


def _operand(ctx: Context, node: Node, position: int, tensor: Tensor, level: int) -> Iterator[Diagnostic]:
    """A value that is too large already when it reaches HTP."""
    numbers = ctx.shared(Numbers)
    found = numbers.ranges.of(tensor)
    if tensor.constant:  # a folded constant has only been estimated so far
        found = exact if (exact := numbers.ranges.constants.summary(tensor).range).likely else found
    if found.likely is None or (node.op_type == "BatchNormalization" and position >= 3):  # folded in float32
        return
    least, most = found.likely.least, found.likely.most
    harm = sides(least, most, FP16_MAX) & numbers.saturation.matters_to(node, position)
    if not harm or (found.bound == float("inf") and tensor.stored and node.op_type in WEIGHTED_SUMS):
        return
    extreme = most if most > -least else least
    severity: Severity = "warning" if level == 2 else "note"
    if not tensor.constant:
        message = f"{node.op_type} reads values that {_how(level)} pass 65,504, the largest in fp16"
        details = [f"{tensor.name} reaches about {figure(extreme)}"]
        yield Diagnostic(
            message,
            _RESCALE,
            [node],
            [tensor],
            key="operand",
            severity=severity,
            details=details,
            cause="large-operand",
        )
        return
    remedy = _RESCALE
    if extreme <= _MASK:
        if quantiser_of(ctx, node.output()) is not None:  # absurd-scale has the cause and the cure
            return
        remedy = "if it is a mask, use -10000 in its place"
        severity = "note" if harm == NEGATIVE_OUTPUT else "warning"
    elif node.op_type in _ARITHMETIC and abs(extreme) > _CLEARLY_OVER:
        severity = "error"
    if node.op_type == "Div" and position and abs(extreme) < 1e6:
        remedy = "multiply by its reciprocal instead"
    message = f"a constant of {node.op_type} holds {figure(extreme)}, which fp16 cuts to about 65,504"
    yield Diagnostic(message, remedy, [node], [tensor], key="constant", severity=severity, cause="large-constant")


def _result(numbers: Numbers, node: Node, tensor: Tensor, level: int) -> Iterator[Diagnostic]:
    likely = numbers.ranges.of(tensor).likely
    harm = sides(likely.least, likely.most, FP16_MAX) & numbers.saturation.matters(tensor) if likely else 0
    if node.op_type == "Cast":  # it yields true float32; the loss comes with the next op
        harm &= ~(NEGATIVE_OUTPUT | POSITIVE_OUTPUT)
    if likely and harm:
        yield Diagnostic(
            f"the result of {node.op_type} {_how(level)} {'passes' if level == 2 else 'pass'} 65,504, where fp16 "
            "saturates",
            f"{_RESCALE}\n{STATE_THE_RANGE}",
            [node],
            [tensor],
            key="result",
            severity="warning" if level == 2 else "note",
            details=[f"{tensor.name} reaches about {figure(likely.peak)}"],
            cause="large-result",
        )


def _how(level: int) -> str:
    return "probably" if level == 2 else "may"


RULE = Rule(INFO, check)
