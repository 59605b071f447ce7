"""Quantised weights: the axis of their channels, their blocks, and the bias that goes with them."""

from dataclasses import replace

from qnnlint.model.dtypes import DTYPE_BITS
from qnnlint.ops.quantisation import BLOCKED, PER_TENSOR
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.operand_kinds import SYMMETRIC, granularity, zero_point_kind
from qnnlint.qnn.support.refusals import not_constant
from qnnlint.qnn.unit import Operand, Unit

# A block must fill whole 32-bit words.
BLOCK_MULTIPLES = {2: 16, 4: 8, 8: 4}


def quantised_axis(weight: Operand) -> int | None:
    """The axis of a weight's channels or blocks, counted from the front."""
    quant = weight.quant
    return None if quant is None or granularity(weight) == PER_TENSOR else quant.axis % max(weight.rank, 1)


def is_blocked(weight: Operand | None, axis: int) -> bool:
    """Whether the provider sees blocks along that axis; blocks along any other it takes for channels."""
    return (
        weight is not None
        and weight.quant is not None
        and weight.quant.block_size > 1
        and (quantised_axis(weight) == axis and weight.dims[axis:][:1] > (1,))
    )


def require_channel_axis(unit: Unit, weight: Operand | None, axis: int) -> Refusal | None:
    if weight is None or weight.quant is None or granularity(weight) == PER_TENSOR or quantised_axis(weight) == axis:
        return None
    reason = f"{unit.op_type}'s weight is quantised per channel along axis {quantised_axis(weight)}; accepted: {axis}"
    return Refusal("quantisation", reason, f"quantise it along axis {axis}, the output channels, or per tensor")


def require_whole_blocks(unit: Unit, weight: Operand, axis: int) -> Refusal | None:
    block, length = weight.quant.block_size if weight.quant else 1, weight.dims[axis]
    multiple = BLOCK_MULTIPLES.get(DTYPE_BITS.get(weight.dtype, 0))
    if multiple is None:
        reason = f"{unit.op_type}'s weight is blocked {weight.dtype}; accepted: blocks of 2, 4 or 8 bits"
        return Refusal("quantisation", reason, "quantise the weight to 4 or 8 bits")
    if length % block or block % multiple:
        reason = f"{unit.op_type}'s weight has blocks of {block} along {length} channels"
        accepted = f"a multiple of {multiple} that divides {length}"
        return Refusal("quantisation", f"{reason}; accepted: {accepted}", f"choose a block_size that is {accepted}")
    return None


def _as_channels(weight: Operand) -> Operand:
    """The same weight, as if it had one scale for each channel."""
    quant = weight.quant
    return replace(weight, quant=quant and replace(quant, node=replace(quant.node, attributes={})))


def optimises_blocks(unit: Unit, profile: Profile) -> bool:
    """An option turns symmetric 4-bit blocks into a per-channel integer form, which needs no floating point."""
    data = unit.input(0)
    wide = data is not None and data.quant is not None and data.dtype.endswith("16")
    return wide and unit.op_type != "Gemm" and profile.flag("enable_block_quant_weight_optimization")


def is_optimised(unit: Unit, weight: Operand, profile: Profile) -> bool:
    return optimises_blocks(unit, profile) and weight.dtype == "int4" and zero_point_kind(weight) == SYMMETRIC


def kernel_weight(unit: Unit, profile: Profile, *, blocked: bool) -> Operand | None:
    """The weight as its kernel gets it."""
    weight = unit.input(1)
    if weight is None or granularity(weight) != BLOCKED or (blocked and not is_optimised(unit, weight, profile)):
        return weight
    return _as_channels(weight)


def require_matching_bias(unit: Unit, weight: Operand, *, requantised: bool = False) -> Refusal | None:
    """Forms of weight and bias that each work, but not together. `requantised`: the provider redoes the bias."""
    bias = unit.input(2)
    if bias is None or weight.quant is None:
        return None
    if not bias.constant and granularity(weight) != PER_TENSOR:
        return not_constant(unit, "bias, beside a per-channel weight,", "store the bias as an initializer")
    if requantised and bias.constant and granularity(weight) == PER_TENSOR and weight.dtype.endswith("int4"):
        reason = f"{unit.op_type} has a bias and a 4-bit weight with one scale; accepted: a scale for each channel"
        return Refusal("quantisation", reason, "quantise the weight with per_channel=True")
    return None
