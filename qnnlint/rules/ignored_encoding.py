"""A scale or zero point that the model states and HTP does not use."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, NamedTuple

from qnnlint.finding import Example, RuleInfo
from qnnlint.model.values import float_attribute, floats
from qnnlint.ops.quantisation import DQ, INTEGER_LIMITS, Encoding, Q, encoding_of
from qnnlint.qnn.ops.encodings import FIXED_ENCODINGS
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.numbers import SIMULATOR, Numbers
from qnnlint.rules.shared.quantised import QNN_CONFIG, qdq_groups
from qnnlint.target import HTP

if TYPE_CHECKING:
    from qnnlint.model.graph import Tensor
    from qnnlint.qnn.unit import Operand, Unit


def _quantised(title: str, op: str, dtype: str, before: str, after: str, shape: str = "1,4,4,4") -> Example:
    (scale, zero), (y_scale, y_zero) = before.split(), after.split()
    return Example(
        title,
        f"""g (float[1,4,4,4] x) => (float[{shape}] y)
<float x_scale = {{{scale}}}, {dtype} x_zero = {{{zero}}},
 float y_scale = {{{y_scale}}}, {dtype} y_zero = {{{y_zero}}}> {{
  xq = QuantizeLinear(x, x_scale, x_zero)
  xd = DequantizeLinear(xq, x_scale, x_zero)
  result = {op}(xd)
  yq = QuantizeLinear(result, y_scale, y_zero)
  y = DequantizeLinear(yq, y_scale, y_zero)
}}""",
    )


INFO = RuleInfo(
    id="ignored-encoding",
    severity="error",
    evidence="measured",
    targets=(HTP,),
    summary="HTP writes a quantised tensor with another scale or zero point than the one it is read with",
    what="Finds these cases:\n\n"
    "- a 16-bit Sigmoid, HardSigmoid or Tanh whose result leaves the NPU, directly or through a Transpose, and lacks "
    "the fixed encoding that HTP gives it;\n"
    "- an 8-bit Softmax whose output range does not start at zero, as with symmetric int8;\n"
    "- a DepthToSpace or SpaceToDepth that changes the encoding, or a Reshape or nearest Resize that changes the zero "
    "point alone;\n"
    "- an Add of a constant 0 whose result leaves the NPU with another encoding;\n"
    "- a DequantizeLinear on the NPU with other parameters than the QuantizeLinear before it.",
    why="In QNN the encoding belongs to the tensor, and some ops dictate it. The integers are then read on the wrong "
    "scale, and the result is shifted or stretched with no message.",
    remedy=f"Quantise with `{QNN_CONFIG}`, which sets the encodings of Sigmoid and Tanh, or set them through "
    "`extra_options={'TensorQuantOverrides': ...}`.",
    proof=f"{SIMULATOR} Each case was tried with signed and unsigned types, at the model's edge and inside it.",
    bad=(
        _quantised("A calibrated 16-bit Tanh", "Tanh", "uint16", "0.00012 32768", "0.000025 30000"),
        _quantised("Softmax in symmetric int8", "Softmax", "int8", "0.03 0", "0.0078 0"),
        _quantised(
            "A rescaling DepthToSpace", "DepthToSpace<blocksize = 2>", "uint8", "0.03 128", "0.05 128", "1,1,8,8"
        ),
    ),
    good=(
        _quantised("Tanh with HTP's encoding", "Tanh", "uint16", "0.00012 32768", "0.000030517578 32768"),
        _quantised("Softmax in asymmetric int8", "Softmax", "int8", "0.03 0", "0.0039 -128"),
    ),
)

_RESHAPES = frozenset({"Flatten", "Reshape", "Squeeze", "Unsqueeze"})
_COPIES_INTEGERS = _RESHAPES | {"DepthToSpace", "SpaceToDepth"}
_NOT_RESCALED_BY = {"Sigmoid": {"Transpose"}, "Tanh": {"Transpose"}, "HardSigmoid": {"Transpose", *_RESHAPES}}
_HARMLESS, _GRAVE = 0.01, 0.04  # of the tensor's range
_OVERRIDE = "extra_options={'TensorQuantOverrides': ...}"


class _Written(NamedTuple):
    """How HTP really encodes an op's result."""

    encoding: Encoding
    key: str
    remedy: str


def check(ctx: Context) -> Iterator[Diagnostic]:
    if not ctx.graph.nodes_of(DQ):
        return
    leaving = _leaving(ctx)
    exits = {op_type: _leaving_through(ctx, leaving, moves) for op_type, moves in _NOT_RESCALED_BY.items()}
    for partition in ctx.placement.partitions:
        written: dict[Tensor, Encoding] = {}
        for unit in partition:
            yield from _disagreements(ctx, unit, written)
            for result in unit.outputs:
                if result is not None and (stated := _encoding(ctx, result)):
                    written[result.tensor] = stated
                    real = _really_written(ctx, unit, stated, leaves=result.tensor in exits.get(unit.op_type, leaving))
                    if real is not None and (gap := _gap(stated, real.encoding)) > _HARMLESS:
                        yield Diagnostic(
                            f"HTP ignores the output encoding of this quantised {unit.op_type}",
                            real.remedy,
                            unit.origins,
                            [result.tensor],
                            key=real.key,
                            severity="error" if gap > _GRAVE else "warning",
                            details=[f"{result.tensor.name} is read as {stated}, but written as {real.encoding}"],
                            rewrites=("rescale-after", "run-in-float"),
                        )


def _encoding(ctx: Context, operand: Operand | None) -> Encoding | None:
    if operand is None or operand.quant is None or operand.constant:
        return None
    return ctx.shared(Numbers).ranges.encodings.get(operand.quant.node) or encoding_of(operand.quant.node)


def _gap(first: Encoding, second: Encoding) -> float:
    return max(abs(first.low - second.low), abs(first.high - second.high)) / second.span


def _really_written(ctx: Context, unit: Unit, stated: Encoding, *, leaves: bool) -> _Written | None:
    op = unit.op_type
    if not unit.is_qdq_group:
        return None
    if leaves and (fixed := FIXED_ENCODINGS.get((op, stated.dtype))):
        return _Written(fixed, "activation", f"give its output {fixed}, through {_OVERRIDE}")
    if op == "Softmax" and stated.bits == 8 and (stated.dtype, stated.zero_point) != ("uint8", 128) and _row(unit) > 2:
        from_zero = stated._replace(zero_point=INTEGER_LIMITS[stated.dtype][0])
        return _Written(from_zero, "softmax", "quantise with extra_options={'ActivationSymmetric': False}")
    if (source := _encoding(ctx, _copied(unit, leaves=leaves))) and source.dtype == stated.dtype:
        return _Written(source, "move", f"give its input and output one scale and zero point, through {_OVERRIDE}")
    return None


def _copied(unit: Unit, *, leaves: bool) -> Operand | None:
    """The operand whose integers HTP hands on unchanged, because it only moves them or drops the op."""
    op, data, result = unit.op_type, unit.input(0), unit.output()
    if op in _COPIES_INTEGERS or (op == "Resize" and unit.attribute("mode", "nearest") == "nearest"):
        return data
    if data is None or result is None:
        return None
    if op in ("Slice", "Split"):
        steps = floats(unit.node.input(4))
        return data if data.dims == result.dims and (steps is None or steps.min() > 0) else None
    if op == "Add" and leaves and data.dims == result.dims:
        addend = floats(unit.node.input(1))
        return data if addend is not None and not addend.any() else None
    return None


def _leaving(ctx: Context) -> set[Tensor]:
    leaving = {crossing.tensor for crossing in ctx.placement.crossings if crossing.to_cpu}
    return leaving.union(ctx.placement.graph.outputs)


def _leaving_through(ctx: Context, leaving: set[Tensor], op_types: Collection[str]) -> set[Tensor]:
    """What leaves the NPU as it is, or after nothing but such ops."""
    through = set(leaving)
    for unit in reversed(qdq_groups(ctx, *op_types)):
        data, result = unit.input(0), unit.output()
        if data is not None and result is not None and result.tensor in through:
            through.add(data.tensor)
    return through


def _row(softmax: Unit) -> int:
    """HTP computes a row of one or two in another way."""
    data = softmax.input(0)
    return data.dims[int(float_attribute(softmax.node, "axis", -1)) % data.rank] if data and data.dims else 0


def _disagreements(ctx: Context, unit: Unit, written: dict[Tensor, Encoding]) -> Iterator[Diagnostic]:
    for operand in unit.inputs:
        if operand is None or operand.quant is None or operand.tensor not in written:
            continue
        read, real = _encoding(ctx, operand), written[operand.tensor]
        if read is not None and read != real and (gap := _gap(read, real)) > _HARMLESS:
            yield Diagnostic(
                f"this {DQ} has other parameters than the {Q} before it, and HTP uses only those of the latter",
                "give both the same scale and zero point, and write the rescaling as a Mul or an Add",
                (*operand.quant.node.origins, *unit.node.origins),
                [operand.tensor],
                key="pair",
                severity="error" if gap > _GRAVE else "warning",
                details=[f"{operand.tensor.name} is read as {read}, but written as {real}"],
                rewrites=("rescale-after", "run-in-float"),
            )


RULE = Rule(INFO, check)
