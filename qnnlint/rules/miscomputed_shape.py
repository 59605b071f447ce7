"""RMSNorm and Softplus at the shapes where HTP gets them wrong."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.numbers import SIMULATOR, Numbers
from qnnlint.rules.shared.quantised import qdq_groups
from qnnlint.rules.shared.spelt_norms import spelt_norms
from qnnlint.target import HTP

if TYPE_CHECKING:
    from qnnlint.model.graph import Node

_NORM = """<ir_version: 11, opset_import: ["" : 23]>
g (float[1,%d,2,4] x) => (float[1,%d,2,4] y) <float[4] gamma = {1, 2, 3, 4}%s> {
  %s
}"""
_DIRECT = "y = RMSNormalization(x, gamma)"
_AS_ROWS = "rows = Reshape(x, flat)\n  normed = RMSNormalization(rows, gamma)\n  y = Reshape(normed, back)"

INFO = RuleInfo(
    id="miscomputed-shape",
    severity="error",
    evidence="measured",
    targets=(HTP,),
    summary="HTP computes an RMSNorm or a Softplus wrongly at some shapes",
    what="Finds an RMSNorm, as one op or in the spelling that HTP fuses, on a tensor whose last three axes "
    "[H, W, D] are one of these. In 8 bits, any H over 8 draws a warning, and D may be 64. "
    "For a float Softplus the first two rows draw a warning, unless it reads a model input or "
    "shares its operand; after a Conv its axes are counted channels-last.\n\n"
    "| H | W | D |\n|---|---|---|\n"
    "| 9 to 12 | any | any |\n"
    "| over 8 | at most 8 | at most 32 |\n"
    "| 2 to 7 | 16, 24, 32... | at most 32 |",
    why="Part of the result is wrong, with no message. A model that norms each attention head, as Qwen3 and Gemma 3 "
    "do, meets this with 9 to 12 tokens or heads, or with small heads.",
    remedy="Reshape the operand to [rows, D] before the op, and back after it; or choose another size.",
    proof=f"{SIMULATOR} The bounds come from a grid of about 1,000 shapes, and spot checks agreed on six other chips "
    "from v69 to v81. 16-bit RMSNorm, and LayerNormalization, were right at these shapes.",
    bad=(Example("Ten tokens of two heads", _NORM % (10, 10, "", _DIRECT)),),
    good=(
        Example("Eight tokens", _NORM % (8, 8, "", _DIRECT)),
        Example(
            "Ten tokens, as rows",
            _NORM % (10, 10, ", int64[2] flat = {-1, 4}, int64[4] back = {1, 10, 2, 4}", _AS_ROWS),
        ),
    ),
)

_RMS_NORMS = ("RMSNormalization", "SimplifiedLayerNormalization")
_REMEDY = "reshape its operand to two axes, keeping the last, and its result back"


def check(ctx: Context) -> Iterator[Diagnostic]:
    numbers = ctx.shared(Numbers)
    norms = [(node,) for node in numbers.fp16_of(*_RMS_NORMS)]
    spelt = [(*norm.gain.origins, *norm.nodes) for norm in ctx.shared(spelt_norms) if norm.gain is not None]
    for nodes in filter(None, norms + spelt):
        shape = _shape(nodes[0])
        if _is_tall(shape) or _is_short_and_wide(shape):
            message = f"HTP gets a float RMSNorm wrong on a tensor of shape {list(shape)}"
            yield Diagnostic(message, _REMEDY, nodes[:1], affected=nodes[1:], key="norm", rewrites=("run-on-rows",))
    for unit in qdq_groups(ctx, *_RMS_NORMS) if ctx.graph.nodes_of(*_RMS_NORMS) else ():
        result, shape = unit.output(), _shape(unit.node)
        is_8_bit = result is not None and result.dtype in ("uint8", "int8")
        if is_8_bit and (_last_three(shape)[0] > 8 or _is_short_and_wide(shape, deepest=64)):
            message = f"HTP probably gets an 8-bit RMSNorm wrong on a tensor of shape {list(shape)}"
            yield Diagnostic(
                message,
                f"{_REMEDY}; or give it 16 bits",
                unit.origins,
                key="8-bit",
                severity="warning",
                rewrites=("run-on-rows",),
            )
    for node in numbers.fp16_of("Softplus"):
        source, shape = ctx.graph.producer(node.input(0)), _shape(node)
        if source is None or source not in numbers.fp16 or not ctx.graph.sole_reader(node.input(0), "Softplus"):
            continue
        if _is_tall(_channels_last(shape) if "Conv" in source.op_type else shape):
            message = f"HTP probably gets a float Softplus wrong on a tensor of shape {list(shape)}"
            yield Diagnostic(message, _REMEDY, [node], key="softplus", severity="warning", rewrites=("run-on-rows",))


def _shape(node: Node) -> tuple[int, ...]:
    result = node.output()
    return (result.static_shape if result is not None else None) or ()


def _channels_last(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (shape[0], *shape[2:], shape[1]) if len(shape) == 4 else ()


def _last_three(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (1, 1, 1, *shape)[-3:]


def _is_tall(shape: tuple[int, ...]) -> bool:
    height, width, depth = _last_three(shape)
    return 9 <= height <= 12 or (height > 8 and width <= 8 and depth <= 32)


def _is_short_and_wide(shape: tuple[int, ...], deepest: int = 32) -> bool:
    height, width, depth = _last_three(shape)
    return 2 <= height <= 7 and width > 8 and width % 8 == 0 and depth <= deepest


RULE = Rule(INFO, check)
