"""MatMul, FusedMatMul and Gemm."""

import math
from collections.abc import Mapping
from dataclasses import replace

from qnnlint.model.graph import Tensor
from qnnlint.model.values import float_attribute, int_attribute
from qnnlint.ops.quantisation import BLOCKED
from qnnlint.ort.simplify.gemm_fusions import is_idle_transpose
from qnnlint.ort.simplify.older import idle_optimisers
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.gpu import known_broken
from qnnlint.qnn.support.measured import HIGH_RANK
from qnnlint.qnn.support.operand_types import require_operands, require_types
from qnnlint.qnn.support.operands import dims, first, present
from qnnlint.qnn.support.refusals import require_attribute, require_rank
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.support.weights import (
    is_blocked,
    is_optimised,
    kernel_weight,
    quantised_axis,
    require_channel_axis,
    require_whole_blocks,
)
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Operand, Unit
from qnnlint.target import GPU, HTP

_TOP_RANK = 5


@checks("MatMul")
def matmul(unit: Unit, profile: Profile) -> Refusal | None:
    data, weight = unit.input(0), unit.input(1)
    if data is None or weight is None:
        return None
    if profile.is_gpu:
        return require_types(unit, profile, "MatMul") or _gpu_broadcast(data, weight)
    blocked = _is_blocked_matrix(weight)
    built = kernel_weight(unit, profile, blocked=blocked)
    is_unscaled = _loses_block_scales(unit) and profile.has(batched_weight_blocks)
    if is_unscaled and built is not None and built.quant is not None:
        weight = built = replace(built, quant=replace(built.quant, scale=Tensor("", built.quant.scale.dtype, ())))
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
        or (require_channel_axis(unit, weight, weight.rank - 1) if weight.rank > 2 and not blocked else None)
        or _require_product_types(unit, profile, form, data, {"weight": built})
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
    return require_operands(unit, profile, form, data, operands)


def batch_words(unit: Unit) -> str:
    """What tells the kernel for several pairs of matrices from that for one."""
    return " batched" if all(math.prod(dims(unit.input(n))[:-2]) > 1 for n in (0, 1)) else ""


def _gpu_broadcast(data: Operand, weight: Operand) -> Refusal | None:
    pairs = zip(data.dims[-3::-1], weight.dims[-3::-1], strict=False)
    stretches = any(own == 1 and other > 1 for own, other in pairs)
    return known_broken("MatMul that broadcasts a batch axis of its first input") if stretches else None


@checks("FusedMatMul")
def fused_matmul(unit: Unit, profile: Profile) -> Refusal | None:
    return (
        require_rank(unit, "input", unit.input(0), 2, _TOP_RANK)
        or require_rank(unit, "weight", unit.input(1), 2, _TOP_RANK)
        or require_types(unit, profile, "FusedMatMul", "weight")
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


def _loses_block_scales(unit: Unit) -> bool:
    """Whether a MatMul's weight has blocks that the provider does not look for, and so passes for per-tensor."""
    weight = unit.input(1)
    if unit.op_type != "MatMul" or weight is None or weight.quant is None or weight.quant.granularity != BLOCKED:
        return False
    return weight.rank != 2 and not _is_blocked_matrix(weight)


@defect.miscomputation(
    "MatMul",
    message="HTP loses the scales of a blocked MatMul weight that is not a single matrix",
    remedy="quantise the weight per tensor or per channel, or write one MatMul for each matrix",
    examples=Examples(
        "float[2,4,8] x",
        "a = QDQ<uint16, 0.0001, 32768>(x); k = DequantizeLinear{{<axis = 1, block_size = 8>|}}(w, s); "
        "m = MatMul(a, k); y = QDQ<uint16, 0.0002, 32768>(m)",
        "int8[2,8,1] w, float{{[2,1,1] s = {0.004, 0.004}| s = {0.004} }}",
    ),
    rewrites=("run-in-float",),
    since="2.5.0",
)
def batched_weight_blocks(unit: Unit, _: Surroundings) -> bool:
    """A blocked weight that is a vector, or a batch of several matrices."""
    return _loses_block_scales(unit)


def _is_blocked_matrix(weight: Operand) -> bool:
    return 2 <= weight.rank <= 4 and math.prod(weight.dims[:-2]) == 1 and is_blocked(weight, weight.rank - 2)


@defect.refusal(
    "MatMul",
    "Gemm",
    message="both inputs of $op are quantised per channel, which validates and then fails to compile",
    remedy="fold this product of two constants before quantising, or quantise the first per tensor",
    examples=Examples(
        "float[2,2] x",
        """ad = DequantizeLinear<axis = 1>(a, {{each|one}}); bd = DequantizeLinear<axis = 1>(b, each)
        m = MatMul(ad, bd); product = QDQ<int8, 0.1, 0>(m); y = Add(x, product)""",
        "int8[2,2] a, int8[2,2] b, float[2] each = {0.01, 0.02}, float one = {0.01}",
    ),
    key="quantisation",
)
def per_channel_product(unit: Unit, _: Profile) -> bool:
    """A constant first input that is quantised per channel, as the second is."""
    return first(unit).constant and all(each.quant and each.quant.per_channel for each in present(unit)[:2])


@defect.refusal(
    "MatMul",
    message="MatMul with a blocked weight validates, and then fails to compile for a batch of more than one matrix",
    remedy="merge the input's batch axes into its rows with a Reshape",
    examples=Examples(
        "float[{{2|1}},4,16] x",
        "a = QDQ<uint16, 0.0002, 32768>(x); wd = DequantizeLinear<axis = 0, block_size = 8>(w, s); m = MatMul(a, wd); "
        "y = QDQ<uint16, 0.0002, 32768>(m)",
        "int8[16,2] w, float[2,2] s = {0.004, 0.003, 0.002, 0.003}",
    ),
    key="shape",
    since="2.4.0",
)
def batched_blocked_product(unit: Unit, profile: Profile) -> bool:
    """A blocked weight, and an input of more than one matrix."""
    weight = unit.input(1)
    if weight is None or weight.quant is None or math.prod(unit.input_dims()[:-2]) == 1:
        return False
    return _is_blocked_matrix(weight) and not is_optimised(unit, weight, profile)


def _is_float_at_top_rank(unit: Unit) -> bool:
    transposes = (int_attribute(unit.node, name, 0) for name in ("transA", "transB", "transBatchA", "transBatchB"))
    return max(len(unit.input_dims()), len(unit.input_dims(1))) == _TOP_RANK and not (
        first(unit).quant or any(transposes)
    )


_MERGE_BATCHES = "merge batch axes with a Reshape, down to rank 4"


@defect.refusal(
    "MatMul",
    "FusedMatMul",
    message="float $op of rank 5 fails to compile when a constant weight is shared across the batch",
    remedy=_MERGE_BATCHES,
    examples=Examples("float[{{2,|}}3,2,2,4] x", "y = MatMul(x, w)", "float[1,4,4] w"),
    key="shape",
)
def rank_5_shared_weight(unit: Unit, _: Profile) -> bool:
    """In float at rank 5, with a constant weight that the batch shares. An input of `[1,n,1,1,k]` is spared."""
    data, weight = unit.input_dims(), unit.input(1)
    if weight is None or not weight.constant or not _is_float_at_top_rank(unit):
        return False
    shared = weight.dims[:2] == (1, 1) if weight.rank == _TOP_RANK else math.prod(weight.dims[:-2]) == 1
    is_matrix = math.prod(data[:-1]) == math.prod(data[1:2])  # all its rows lie along the second axis
    return shared and math.prod(data[:-2]) > 1 and data[:-2] != weight.dims[:-2] and not is_matrix


@defect.refusal(
    "MatMul",
    "FusedMatMul",
    effect="crashes",
    message="float32 $op of rank 5 crashes the compiler when it broadcasts over the first axis",
    remedy=_MERGE_BATCHES,
    examples=Examples("float[2,3,2,2,4] x, float[{{1|2}},3,2,4,4] w", "y = MatMul(x, w)"),
    key="shape",
)
def rank_5_broadcast_product(unit: Unit, _: Profile) -> bool:
    """In float32, with two operands of rank 5 whose first axes differ."""
    data, weight = unit.input_dims(), unit.input_dims(1)
    return (
        first(unit).dtype == "float32"
        and len(data) == len(weight)
        and _is_float_at_top_rank(unit)
        and data[0] != weight[0]
    )


@defect.miscomputation(
    "FusedMatMul",
    message="HTP gets a FusedMatMul wrong that transposes both operands, when the second is a batch of constants",
    remedy="store the constant transposed, and set transB=0",
    examples=Examples(
        "float[2,4,4] x", "y = com.microsoft.FusedMatMul<transA = 1, transB = {{1|0}}>(x, w)", "float[2,4,4] w"
    ),
    rewrites=("unfuse-mat-mul",),
)
def doubly_transposed_batch(unit: Unit, _: Surroundings) -> bool:
    """With `transA` and `transB`, and a constant second operand that has one batch axis longer than 1."""
    weight = unit.input(1)
    if weight is None or not weight.constant or unit.attribute("transBatchA") or unit.attribute("transBatchB"):
        return False
    batches = [size for size in weight.dims[:-2] if size > 1]
    return bool(unit.attribute("transA") and unit.attribute("transB")) and len(batches) == 1


@defect.miscomputation(
    "MatMul",
    "Einsum",
    "QLinearMatMul",
    message="HTP gets an 8-bit $op of rank 5 wrong when its second axis is above 1",
    remedy="merge the batch axes with a Reshape, or give it 16 bits",
    examples=Examples("float[1,{{2,1|1,2}},4,8] a, float[1,{{2,1|1,2}},8,4] b", "y = MatMul(a, b)", quantised="uint8"),
    rewrites=("run-in-float",),
)
def mat_mul_8_bit_rank_5(unit: Unit, _: Surroundings) -> bool:
    """In 8 bits, where both operands have rank 5 and a second axis above 1. A constant weight is right unless it is
    broadcast along the first axis.
    """
    left, right = unit.input(0), unit.input(3 if unit.op_type == "QLinearMatMul" else 1)
    if left is None or right is None or left.dtype not in ("uint8", "int8"):
        return False
    is_form = all(each.rank == HIGH_RANK and each.dims[1] > 1 for each in (left, right))
    return is_form and (not right.constant or right.dims[0] < left.dims[0])


@defect.miscomputation(
    "MatMul",
    "Einsum",
    message="HTP gets a float16 $op of two inputs of rank 5 wrong when their second axis is above 1",
    remedy="merge the batch axes with a Reshape, or feed them as float32",
    examples=Examples("float16[{{1,2|2,1}},3,4,5] a, float16[{{1,2|2,1}},3,5,4] b", "y = MatMul(a, b)"),
    rewrites=("fold-mat-mul", "lower-einsum"),
)
def float16_inputs_rank_5(unit: Unit, around: Surroundings) -> bool:
    """In float16, when both operands come from the CPU, with rank 5 and a second axis above 1. An Einsum that
    transposes the second is right.
    """
    operands = [each for each in unit.inputs if each and each.rank == HIGH_RANK and each.dims[1] > 1]
    fed = [each for each in operands if each.dtype == "float16" and not each.constant and not around.maker(unit, each)]
    terms, _, outcome = str(unit.attribute("equation", "")).replace(" ", "").partition("->")
    return len(fed) == 2 and terms[-1:] == outcome[-1:]


@defect.refusal(
    "Gemm",
    effect="cpu",
    message="Gemm's bias has shape $shape; accepted: one value for each column, or for each element",
    remedy="expand the bias to the shape of the result, or subtract its negative after the Gemm",
    examples=Examples("float[6,16] x", "y = Gemm(x, w, b)", "float[16,6] w, float[6{{,1|}}] b"),
    fixed_in="2.7.0",
    backends=(HTP, GPU),
)
def gemm_broadcast_bias(unit: Unit, _: Profile) -> Answer:
    """A bias that is a column or a scalar, also where the runtime makes the Gemm of a MatMul and an Add."""
    bias = unit.input(2) if float_attribute(unit.node, "beta", 1.0) else None
    return bias is not None and dims(bias)[-1:] != unit.output_dims[-1:] and Match({"shape": list(bias.dims)})


@defect.refusal(
    "MatMul",
    "FusedMatMul",
    message="the compiler fails or crashes on a $op of rank 5 whose other operand has a lower rank",
    remedy=_MERGE_BATCHES,
    examples=Examples("float[2,3,2,5,8] x, float[{{|2,3,2,}}8,4] w", "y = MatMul(x, w)"),
    fixed_in="2.6.0",
)
def rank_5_uneven_product(unit: Unit, _: Profile) -> bool:
    """One operand of rank 5, and the other of a lower one."""
    least, most = sorted(len(unit.input_dims(position)) for position in (0, 1))
    return least < most == _TOP_RANK


def _per_channel_examples(data: str, weight: str) -> Examples:
    return Examples(
        f"float[{data}] x",
        "a = QDQ<uint8, 0.03, 128>(x); wd = DequantizeLinear<axis = -1>(w, s); m = MatMul(a, wd); "
        "y = QDQ<uint8, 0.1, 128>(m)",
        f"int8[{weight}] w, float[2] s = {{0.01, 0.02}}",
    )


def _per_channel_weight_rank(unit: Unit) -> int:
    weight = unit.input(1)
    return weight.rank if weight is not None and weight.quant is not None and weight.quant.per_channel else 0


@defect.refusal(
    "MatMul",
    message="MatMul with a per-channel weight of rank 5 validates and then fails to compile",
    remedy=_MERGE_BATCHES,
    examples=_per_channel_examples("{{1,|}}1,1,5,8", "{{1,|}}1,1,8,2"),
)
def rank_5_per_channel_weight(unit: Unit, _: Profile) -> bool:
    """A weight of rank 5 that is quantised per channel."""
    return _per_channel_weight_rank(unit) == _TOP_RANK


@defect.refusal(
    "MatMul",
    message="MatMul of a batch by a per-channel weight with batch axes validates and then fails to compile",
    remedy="store the weight as a matrix, or quantise it per tensor",
    examples=_per_channel_examples("3,2,8", "{{1,|}}8,2"),
    fixed_in="2.4.0",
)
def batched_per_channel_weight(unit: Unit, _: Profile) -> bool:
    """A per-channel weight of rank 3 or more, and an input of more than one matrix."""
    return _per_channel_weight_rank(unit) > 2 and math.prod(unit.input_dims()[:-2]) > 1


_COLUMNS_AT_ONCE = 256


@defect.refusal(
    "MatMul",
    message="MatMul's weight has a scale for each of its $rows rows, and the compiler fails to split them among its "
    "$columns columns",
    remedy="quantise it along axis 1, the output channels, or per tensor",
    examples=Examples(
        "float[1,4,2] x",
        "a = QDQ<uint8, 0.03, 128>(x); wd = DequantizeLinear<axis = 0>(w, s); m = MatMul(a, wd); "
        "y = QDQ<uint8, 0.1, 128>(m)",
        "int8[2,{{384|256}}] w, float[2] s = {0.01, 0.01}",
    ),
)
def too_few_row_scales(unit: Unit, _: Profile) -> Answer:
    """A matrix that is quantised per channel along axis 0, with over 256 columns and fewer rows."""
    weight = unit.input(1)
    if weight is None or _per_channel_weight_rank(unit) != 2 or quantised_axis(weight) != 0:
        return None
    rows, columns = weight.dims
    return columns > max(rows, _COLUMNS_AT_ONCE) and Match({"rows": rows, "columns": columns})


@defect.miscomputation(
    "Gemm",
    message="the runtime folds a Transpose with perm=[0, 1] into this Gemm as if it swapped the axes",
    remedy="remove the Transpose, which does nothing",
    examples=Examples(
        "float[8,8] x", "a = Transpose<perm = [{{0, 1|1, 0}}]>(x); y = Gemm(a, w)", "float[8,16] w", opset="17"
    ),
    fixed_in="2.4.0",
)
def idle_transpose_at_gemm(unit: Unit, around: Surroundings) -> Answer:
    """A Transpose of a square matrix that moves nothing, which only the Gemm reads or which alone reads a Gemm without
    bias. The fault is that of ONNX Runtime 1.24, up to opset 20.
    """
    if "GemmTransposeFusion" in idle_optimisers(around.profile.onnxruntime, unit.node.opset):
        return None
    model, own = around.model, unit.node.origins
    before = (model.producer(tensor) for node in own[:1] for tensor in node.inputs[:2])
    beside = [node for node in before if node and model.sole_reader(node.output(), "Gemm", "MatMul")]
    beside += filter(None, (model.sole_reader(node.output(), "Transpose") for node in own if len(unit.inputs) == 2))
    idle = list(filter(is_idle_transpose, beside))
    return bool(idle) and Match(affected=idle)
