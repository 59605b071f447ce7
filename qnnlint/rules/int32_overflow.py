"""A 64-bit integer that does not fit in 32 bits."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qnnlint.finding import Example, RuleInfo
from qnnlint.ops.traits import COMPARISONS, MOVES
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.numbers import SIMULATOR, Numbers
from qnnlint.target import HTP
from qnnlint.wording import figure

if TYPE_CHECKING:
    from qnnlint.model.graph import Node, Tensor
    from qnnlint.ops.ranges.propagate import Ranges

_HASH = "g (int64[8] ids) => (int64[8] y) <int64[1] prime = {1000003}> {\n  y = Mul(ids, prime)\n}"

INFO = RuleInfo(
    id="int32-overflow",
    severity="error",
    evidence="measured",
    targets=(HTP,),
    summary="an int64 value does not fit the 32 bits in which HTP computes",
    what="Finds int64 constants beyond ±2,147,483,647 that HTP computes with, and results that pass it. An input with "
    "no `--input-range` draws a note when values below 65,536 would be enough. The ends of a Slice and the bounds of "
    "a Clip may be as large as they like.",
    why="The provider casts int64 to int32 at the edge of the NPU and keeps only the low 32 bits, and results "
    "saturate. Hashes, timestamps and `Min(x, INT64_MAX)` come out wrong with no message.",
    remedy="Keep the values within 32 bits, or do that arithmetic outside the model. Write a sentinel as 2147483647.",
    proof=f"{SIMULATOR} Adding 2**33 added nothing, and INT64_MAX became -1.",
    causes={
        "wide-operand": "a value needs more than 32 bits when it reaches HTP",
        "wide-result": "an op on HTP computes a value that needs more than 32 bits",
    },
    bad=(
        Example(
            "An offset of 2**33",
            "g (int64[8] ids) => (int64[8] y) <int64[1] offset = {8589934592}> {\n  y = Add(ids, offset)\n}",
        ),
        Example("A hash of token ids", _HASH, flags="--input-range 0:50000"),
    ),
    good=(
        Example("The same hash of small ids", _HASH, flags="--input-range 0:2000"),
        Example(
            "A Slice to the end",
            """g (int64[8] ids) => (int64[7] y) <int64[1] start = {1}, int64[1] end = {9223372036854775807}> {
  y = Slice(ids, start, end)
}""",
        ),
    ),
)

_INT32 = 2.0**31
_ID_SIZE = 65536  # what an integer input with no stated range may well reach
_ARITHMETIC = frozenset({"Add", "Mul", "Pow", "Sub", "Sum"})
_READS_ALL = _ARITHMETIC | COMPARISONS | {"Concat", "Div", "MatMul", "Max", "Min", "Mod", "Where"}
_READS_FIRST = MOVES | {"Abs", "Clip", "CumSum", "Neg", "ReduceMax", "ReduceMin", "ReduceSum", "TopK"}
_REMEDY = "keep the values within ±2,147,483,647, or do this arithmetic outside the model"


def check(ctx: Context) -> Iterator[Diagnostic]:
    on_target = ctx.placement.qnn_nodes
    for node in ctx.graph.nodes:
        if node not in on_target or (node.op_type not in _READS_ALL and node.op_type not in _READS_FIRST):
            continue
        operands = [tensor for tensor in node.inputs[: None if node.op_type in _READS_ALL else 1] if _is_wide(tensor)]
        if not operands:
            continue
        ranges = ctx.shared(Numbers).ranges
        over = [tensor for tensor in operands if tensor is not None and _overflows(ranges, tensor)]
        for tensor in over:
            source = ctx.graph.producer(tensor)
            if source not in on_target or source.op_type == "Cast":
                yield _operand(ranges, node, tensor)
        if not over and _is_wide(node.output()):
            yield from _result(ctx, node, node.writes()[0])


def _is_wide(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.dtype in ("int64", "uint64")


def _overflows(ranges: Ranges, tensor: Tensor) -> bool:
    likely = ranges.of(tensor).likely
    return likely is not None and (likely.most >= _INT32 or likely.least < -_INT32)


def _peak(ranges: Ranges, tensor: Tensor | None) -> float:
    likely = ranges.of(tensor).likely
    return likely.peak if likely else 0.0


def _operand(ranges: Ranges, node: Node, tensor: Tensor) -> Diagnostic:
    what = f"a constant of {node.op_type} holds" if tensor.constant else f"{node.op_type} reads"
    return Diagnostic(
        f"{what} values as large as {figure(_peak(ranges, tensor))}, of which HTP keeps the low 32 bits",
        _REMEDY,
        [node],
        [tensor],
        key="operand",
        severity="error" if tensor.constant and node.op_type in _ARITHMETIC else "warning",
        cause="wide-operand",
    )


def _result(ctx: Context, node: Node, result: Tensor) -> Iterator[Diagnostic]:
    ranges = ctx.shared(Numbers).ranges
    peak = _peak(ranges, result)
    if _overflows(ranges, result):
        message = f"the result of {node.op_type} probably reaches {figure(peak)}, and HTP computes int64 in 32 bits"
        yield Diagnostic(message, _REMEDY, [node], [result], key="result", severity="warning", cause="wide-result")
    elif node.op_type == "Mul" and ranges.of(result).bound >= _INT32:
        factor = max((_peak(ranges, tensor) for tensor in node.reads() if tensor.constant), default=0.0)
        if factor * _ID_SIZE > _INT32:
            yield Diagnostic(
                f"a product with {figure(factor)} leaves HTP's 32 bits once the other factor passes "
                f"{figure(_INT32 // factor)}",
                f"{_REMEDY}\nstate the range of the inputs with --input-range [NAME=]LOW:HIGH",
                [node],
                [result],
                key="result",
                severity="note",
                cause="wide-result",
            )


RULE = Rule(INFO, check)
