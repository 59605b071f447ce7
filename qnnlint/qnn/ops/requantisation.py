"""Changes of encoding that HTP cannot make."""

import math
from collections.abc import Sequence

from qnnlint.model.values import stored_scalar
from qnnlint.ops import weights
from qnnlint.ops.quantisation import BLANK_RANGE, DQ
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.partition import Partition
from qnnlint.qnn.support.measured import HIGH_RANK
from qnnlint.qnn.support.operands import first, result
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Operand, Unit
from qnnlint.wording import figure

_OFFSET_STEPS = 2**16 // 2**13
_OUTPUT_SCALE = (
    "give that operand the output's scale; for a constant 0, quantise with extra_options={'MinimumRealRange': 0.0001}"
)


def _coarsest(operands: Sequence[Operand | None], output: Operand | None, bits: int) -> float:
    """The largest scale of the operands over that of the output, or 0 unless that has so many bits."""
    after = output.encoding if output is not None and output.dtype.endswith(f"int{bits}") else None
    if after is None:
        return 0.0
    return max((before.scale for each in operands if each and (before := each.encoding)), default=0.0) / after.scale


def _is_one_sided(operand: Operand) -> bool:
    """Whether its range leaves no room for the output's zero point, which HTP subtracts in the operand's steps."""
    encoding = operand.encoding
    return encoding is not None and min(-encoding.low, encoding.high) <= _OFFSET_STEPS * encoding.scale


@defect.miscomputation(
    "Concat",
    "Max",
    "Min",
    "Where",
    message="an operand of this 16-bit $op has $ratio times the scale of its output, which overflows HTP's rescaling",
    remedy=_OUTPUT_SCALE,
    examples=Examples(
        "float[4,16] x",
        """a = QDQ<uint16, 0.0001, 32768>(x); zero = DequantizeLinear(code, s); m = Min(a, zero)
        y = QDQ<uint16, 0.0001, 32768>(m)""",
        "uint16 code = {0}, float s = { {{1|0.5}} }",
    ),
    rewrites=("requantise-constants",),
)
def coarse_16_bit_operand(unit: Unit, _: Surroundings) -> Answer:
    """In 16 bits, an operand whose scale is 8,192 times the output's or more, as when a quantiser gives a constant 0 a
    scale of 1. It takes a zero point at an end of the operand's range. If the output's range starts at 0, only Max and
    Min are wrong, from 32,768 times.
    """
    output = unit.output()
    ratio = _coarsest([each for each in unit.inputs if each and _is_one_sided(each)], output, 16)
    after = output.encoding if output is not None and ratio >= 2**13 else None
    if after is not None and after.reach <= BLANK_RANGE:
        return None
    loses_zero_point = after is not None and -after.low > 0.02 * after.span
    is_wrong = loses_zero_point or (ratio >= 2**15 and unit.op_type in ("Max", "Min"))
    return is_wrong and Match(
        {"ratio": figure(ratio)}, None if loses_zero_point else "warning", nodes=unit.node.origins
    )


@defect.late_failure(
    "Where",
    effect="run-fails",
    message="HTP cannot run a 16-bit Where after an Add, on a tensor of $rows rows",
    remedy="swap its branches and negate its condition, or choose another length",
    examples=Examples(
        "float[1,{{16|12}},32] x, bool[32] kept",
        "a = Add(bias, x); m = Where(kept, a, x); y = Neg(m)",
        "float[32] bias",
        quantised="uint16",
    ),
    rewrites=("run-in-float",),
    since="2.5.0",
)
def where_of_16_rows(unit: Unit, partition: Partition) -> Answer:
    """In 16 bits and on one matrix of 8 or 16 rows, when its first branch comes from an Add that HTP does not merge
    into a linear layer, as it does `Add(MatMul(x, w), bias)`.
    """
    *batch, rows, _ = (1, 1, *unit.output_dims)
    add = partition.maker(unit.input(1)) if rows in (8, 16) and math.prod(batch) == 1 else None
    if add is None or add.op_type != "Add" or not unit.is_qdq_group or not result(unit).dtype.endswith("int16"):
        return None
    layer, addend = partition.maker(add.input(0)), add.input(1)
    is_merged = layer is not None and layer.op_type in ("Gemm", "MatMul") and addend is not None and addend.constant
    return add.is_qdq_group and not is_merged and Match({"rows": rows})


@defect.miscomputation(
    "Where",
    message="the runtime gives the float constant of this quantised Where a scale that HTP cannot apply",
    remedy="put the constant behind a DequantizeLinear with the output's scale and zero point",
    examples=Examples(
        "float[4,16] x, bool[4,16] kept",
        "a = QDQ<uint8, 0.03, 128>(x); m = Where(kept, a, fill); y = QDQ<uint8, 0.03, 128>(m)",
        "float fill = { {{0|1}} }",
    ),
    fixed_in="2.4.0",
)
def where_float_constant(unit: Unit, _: Surroundings) -> bool:
    """Quantised, with a branch that is a float scalar: 0, or in 16 bits one of 8,192 steps of the output or more."""
    after = result(unit).encoding
    if after is None or unit.own_node is None:
        return False
    values = (stored_scalar(branch) for branch in unit.own_node.reads()[1:] if branch.dtype == "float32")
    return any(
        each is not None and (not each or (after.bits == 16 and abs(each) >= 2**13 * after.scale)) for each in values
    )


@defect.miscomputation(
    "Add",
    "Sub",
    severity="warning",
    message="an operand of this 8-bit $op has $ratio times the scale of its output, and HTP rounds the other away",
    remedy=_OUTPUT_SCALE,
    examples=Examples(
        "float[4,16] x",
        """a = QDQ<uint8, 0.03, 128>(x); zero = DequantizeLinear(code, s); m = Add(zero, a)
        y = QDQ<uint8, 0.03, 128>(m)""",
        "uint8 code = {0}, float s = { {{500|10}} }",
    ),
    rewrites=("requantise-constants",),
)
def coarse_8_bit_addend(unit: Unit, _: Surroundings) -> Answer:
    """In 8 bits, an operand whose scale is 2,048 times the output's or more. A constant that comes second is right
    in an Add, and in a Sub if it is a scalar.
    """
    second = unit.input(1)
    is_folded = second is not None and second.constant and (unit.op_type == "Add" or second.tensor.size == 1)
    if (after := result(unit).encoding) is not None and after.span <= BLANK_RANGE:  # the operands cancel
        return None
    ratio = _coarsest(unit.inputs[: 1 if is_folded else 2], unit.output(), 8)
    return ratio >= 2**11 and Match({"ratio": figure(ratio)}, nodes=unit.node.origins)


@defect.miscomputation(
    DQ,
    *weights.LAYERS,
    severity="warning",
    message="HTP has no 4-bit activations, and misreads this one or leaves out its rounding",
    remedy="quantise activations to 8 or 16 bits",
    examples=Examples("float[4,16] x", "a = QDQ<{{int4|int8}}, 0.4, 0>(x); y = Sin(a)"),
)
def four_bit_activation(unit: Unit, _: Surroundings) -> bool:
    """A tensor of int4 or uint4 that is computed at run time."""
    return any(each and each.dtype in ("int4", "uint4") and not each.tensor.constant for each in unit.inputs[:2])


@defect.miscomputation(
    "DQQFusion",
    severity="warning",
    message="HTP does not round or clip this 4-bit constant when it is quantised a second time",
    remedy="store the constant as the second Q gives it, behind one DequantizeLinear",
    examples=Examples(
        "float[4,8] x", "a = QDQ<int4, 0.3, 0>(k); b = QDQ<int4, {{0.1|0.3}}, 0>(a); y = Add(x, b)", "float[4,8] k"
    ),
)
def requantised_4_bit_constant(unit: Unit, _: Surroundings) -> bool:
    """A constant that goes from one 4-bit encoding to another."""
    before, after = first(unit).encoding, result(unit).encoding
    is_narrow = before is not None and after is not None and before.bits == after.bits == 4
    return is_narrow and first(unit).constant and before != after


@defect.miscomputation(
    "Concat",
    message="HTP does not rescale the operands of a signed Concat of rank 5",
    remedy="give its operands and its output one scale, or quantise with activation_type=QuantType.QUInt8",
    examples=Examples(
        "float[2,4,1,3,5] x, float[2,4,1,3,5] u",
        """a = QDQ<int8, 0.03, 0>(x); b = QDQ<int8, {{0.02|0.03}}, 0>(u); c = Concat<axis = 1>(a, b)
        y = QDQ<int8, {{0.04|0.03}}, 0>(c)""",
    ),
)
def signed_concat_rank_5(unit: Unit, _: Surroundings) -> bool:
    """In int8 or int16 and at rank 5, with an operand whose encoding is not the output's."""
    after = result(unit).encoding
    if after is None or after.dtype not in ("int8", "int16") or len(unit.output_dims) != HIGH_RANK:
        return False
    return any(each is not None and each.encoding not in (None, after) for each in unit.inputs)
