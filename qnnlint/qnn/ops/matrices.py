"""MatMul, FusedMatMul and Gemm."""

import math
from collections.abc import Mapping
from dataclasses import replace

from qnnlint.model.graph import Tensor
from qnnlint.model.values import float_attribute, int_attribute
from qnnlint.ops.quantisation import PER_CHANNEL
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.gpu import known_broken
from qnnlint.qnn.support.operand_kinds import granularity
from qnnlint.qnn.support.operand_types import require_operands, require_types
from qnnlint.qnn.support.operands import dims
from qnnlint.qnn.support.refusals import require_attribute, require_rank
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.support.weights import is_blocked, is_optimised, kernel_weight, require_whole_blocks
from qnnlint.qnn.unit import Operand, Unit

_TOP_RANK = 5


@checks("MatMul")
def matmul(unit: Unit, profile: Profile) -> Refusal | None:
    data, weight = unit.input(0), unit.input(1)
    if data is None or weight is None:
        return None
    if profile.is_gpu:
        return require_types(unit, profile, "MatMul") or _gpu_broadcast(data, weight)
    blocked = 2 <= weight.rank <= 4 and math.prod(weight.dims[:-2]) == 1 and is_blocked(weight, weight.rank - 2)
    both_wide = all(side.quant and side.dtype.endswith("16") and not side.constant for side in (data, weight))
    dense = (weight.rank < 2 and not both_wide) or (weight.rank == 2 and weight.constant)
    # Einsum has the same kernel, without the conversion of a 16-bit weight that a computed first input brings.
    form = ("Einsum" if data.constant and not dense else "MatMul") + batch_words(unit)
    if form == "MatMul" and (blocked or weight.rank <= 2):
        form = "MatMul by a matrix"
    top_rank = 4 if dense and not blocked and unit.op_type == "MatMul" else _TOP_RANK
    return (
        (require_whole_blocks(unit, weight, weight.rank - 2) if blocked else None)
        or require_rank(unit, "input", data, 2 if blocked else 0, top_rank)
        or require_rank(unit, "weight", weight, 0, _TOP_RANK)
        or _require_product_types(unit, profile, form, data, {"weight": kernel_weight(unit, profile, blocked=blocked)})
        or (_require_one_batch(unit, data, weight, profile) if blocked else _require_simple_batches(unit))
    )


def _require_product_types(
    unit: Unit, profile: Profile, form: str, data: Operand, operands: Mapping[str, Operand | None]
) -> Refusal | None:
    """The validator overlooks the channels of a constant first input, unless both inputs are of 16 bits."""
    weight, quant = operands["weight"], data.quant
    if weight is None or quant is None or not (profile.is_htp and data.constant and quant.per_channel):
        return require_operands(unit, profile, form, data, operands)
    if not (data.dtype.endswith("16") and weight.dtype.endswith("16")):
        data = replace(data, quant=replace(quant, scale=Tensor("", quant.scale.dtype, ())))
    refusal = require_operands(unit, profile, form, data, operands)
    if refusal is not None or granularity(weight) != PER_CHANNEL:
        return refusal
    reason = f"both inputs of {unit.op_type} are quantised per channel, which validates and then fails to compile"
    remedy = "fold this product of two constants before quantising, or quantise the first per tensor"
    return Refusal("quantisation", reason, remedy, effect="fails")


def batch_words(unit: Unit) -> str:
    """What tells the kernel for several pairs of matrices from that for one."""
    return " batched" if all(math.prod(dims(unit.input(n))[:-2]) > 1 for n in (0, 1)) else ""


def _require_one_batch(unit: Unit, data: Operand, weight: Operand, profile: Profile) -> Refusal | None:
    if math.prod(data.dims[:-2]) == 1 or is_optimised(unit, weight, profile):
        return None
    reason = "MatMul with a blocked weight validates, and then fails to compile for a batch of more than one matrix"
    return Refusal("shape", reason, "merge the input's batch axes into its rows with a Reshape", effect="fails")


def _require_simple_batches(unit: Unit) -> Refusal | None:
    """In float, the compiler mishandles two kinds of broadcast over three batch axes."""
    data, weight = unit.input(0), unit.input(1)
    if data is None or weight is None or data.quant is not None or max(data.rank, weight.rank) < _TOP_RANK:
        return None
    remedy = "merge batch axes with a Reshape, down to rank 4"
    shared = weight.dims[:2] == (1, 1) if weight.rank == _TOP_RANK else math.prod(weight.dims[:-2]) == 1
    if weight.constant and shared and math.prod(data.dims[:-2]) > 1 and data.dims[:-2] != weight.dims[:-2]:
        reason = f"float {unit.op_type} of rank 5 fails to compile when a constant weight is shared across the batch"
        return Refusal("shape", reason, remedy, effect="fails")
    if data.dtype == "float32" and data.rank == weight.rank and data.dims[0] != weight.dims[0]:
        reason = f"float32 {unit.op_type} of rank 5 crashes the compiler when it broadcasts over the first axis"
        return Refusal("shape", reason, remedy, effect="crashes")
    return None


def _gpu_broadcast(data: Operand, weight: Operand) -> Refusal | None:
    pairs = zip(data.dims[-3::-1], weight.dims[-3::-1], strict=False)
    stretches = any(own == 1 and other > 1 for own, other in pairs)
    return known_broken("MatMul that broadcasts a batch axis of its first input") if stretches else None


@checks("FusedMatMul")
def fused_matmul(unit: Unit, profile: Profile) -> Refusal | None:
    transposes = any(int_attribute(unit.node, name, 0) for name in ("transA", "transB", "transBatchA", "transBatchB"))
    return (
        require_rank(unit, "input", unit.input(0), 2, _TOP_RANK)
        or require_rank(unit, "weight", unit.input(1), 2, _TOP_RANK)
        or require_types(unit, profile, "FusedMatMul", "weight")
        or (_require_simple_batches(unit) if profile.is_htp and not transposes else None)
    )


@checks("Gemm")
def gemm(unit: Unit, profile: Profile) -> Refusal | None:
    data, weight, beta = unit.input(0), unit.input(1), float_attribute(unit.node, "beta", 1.0)
    if data is None or weight is None:
        return None
    depth_axis = int(int_attribute(unit.node, "transB", 0) != 0)
    blocked, bias = is_blocked(weight, depth_axis), unit.input(2) if beta else None
    operands = {"weight": kernel_weight(unit, profile, blocked=blocked), "bias": bias, "output": unit.output()}
    return (
        require_attribute(unit, "alpha", 1.0, (1.0,), "multiply the weight by alpha instead")
        or require_attribute(unit, "beta", 1.0, (1.0, 0.0), "multiply the bias by beta instead")
        or require_rank(unit, "weight", weight, 2, 2)
        or (require_whole_blocks(unit, weight, depth_axis) if blocked and profile.is_htp else None)
        or _require_product_types(unit, profile, "Gemm", data, operands)
        or _require_row_bias(unit, bias, weight.dims[1 - depth_axis])
    )


def _require_row_bias(unit: Unit, bias: Operand | None, columns: int) -> Refusal | None:
    """Any other bias becomes a separate Add, which the provider builds only in float."""
    if bias is None or bias.quant is None or dims(bias) in ((columns,), (1, columns)):
        return None
    reason = f"quantised Gemm's bias has shape {list(bias.dims)}; accepted: [{columns}] or [1, {columns}]"
    return Refusal("shape", reason, "write it as a Gemm without bias, then an Add, before quantising")
