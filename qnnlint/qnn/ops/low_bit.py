"""Ops that carry their own packed, block-quantised weights."""

import math

from qnnlint.model.values import int_attribute
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.operand_types import require_types
from qnnlint.qnn.support.operands import require_absent
from qnnlint.qnn.support.refusals import (
    require_attribute,
    require_constant,
    require_dtype,
    require_rank,
    wrong_attribute,
    wrong_rank,
)
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.support.weights import BLOCK_MULTIPLES, optimises_blocks
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Operand, Unit
from qnnlint.target import GPU, HTP

_SYMMETRIC_NIBBLES = 0x88
_FLOATS = ("float32", "float16")
_SYMMETRIC = "quantise symmetrically (MatMulNBitsQuantizer with is_symmetric=True)"


@checks("MatMulNBits")
def matmul_nbits(unit: Unit, profile: Profile) -> Refusal | None:
    bits, data = int_attribute(unit.node, "bits", 0), unit.input(0)
    if data is None:
        return None
    refusal = _require_gpu_blocks(unit) if profile.is_gpu else _require_htp_blocks(unit)
    if refusal is None and profile.is_htp and data.rank != 3:
        refusal = wrong_rank(unit, "input", data.rank, 3, 3, "reshape the input to [batch, tokens, K]")
    return (
        refusal
        or _require_whole_blocks(unit)
        or require_absent(unit, "g_idx", 4, "quantise without activation reordering (GPTQ's desc_act)")
        or require_absent(unit, "bias", 5, "add the bias in a separate Add; saving after CPU optimisation fuses it")
        or _require_zero_points(unit, profile)
        or (require_dtype(unit, "input", data, _FLOATS) if profile.is_gpu else None)
        or _validate(unit, profile, bits)
    )


def _validate(unit: Unit, profile: Profile, bits: int) -> Refusal | None:
    """The provider reads the weight and scales without asking whether they are constant, once the input has passed."""
    in_integers = profile.is_htp and bits == 4 and optimises_blocks(unit, profile) and _is_symmetric(unit.input(3))
    refusal = None if in_integers else require_types(unit, profile, f"MatMulNBits {bits}-bit")
    if (refusal is None or refusal.cause == "chip") and (computed := profile.refusal(computed_packed_weight, unit)):
        return computed
    return refusal or require_constant(unit, "zero points", unit.input(3))


def _require_gpu_blocks(unit: Unit) -> Refusal | None:
    remedy = "quantise with MatMulNBitsQuantizer(bits=4, block_size=32)"
    return require_attribute(unit, "bits", 0, (4,), remedy) or require_attribute(unit, "block_size", 0, (32,), remedy)


def _require_htp_blocks(unit: Unit) -> Refusal | None:
    bits, block = int_attribute(unit.node, "bits", 0), int_attribute(unit.node, "block_size", 0)
    if bits not in BLOCK_MULTIPLES:
        return wrong_attribute(unit, "bits", bits, "2, 4 or 8", "quantise with MatMulNBitsQuantizer(bits=4)")
    if block > 0 and block % BLOCK_MULTIPLES[bits] == 0:
        return None
    return wrong_attribute(unit, "block_size", block, f"a multiple of {BLOCK_MULTIPLES[bits]}", "use block_size=32")


def _require_whole_blocks(unit: Unit) -> Refusal | None:
    depth, block = int_attribute(unit.node, "K", 0), int_attribute(unit.node, "block_size", 1)
    if depth % block == 0:
        return None
    fits = next((size for size in (128, 64, 32, 16) if depth % size == 0), 0)
    remedy = f"quantise it with block_size={fits}" if fits else "leave this MatMul out (nodes_to_exclude)"
    return wrong_attribute(unit, "K", depth, f"a multiple of block_size, {block}", remedy)


def _is_symmetric(zero_points: Operand | None) -> bool:
    return zero_points is None or all((chunk == _SYMMETRIC_NIBBLES).all() for chunk in zero_points.tensor.chunks())


def _require_zero_points(unit: Unit, profile: Profile) -> Refusal | None:
    zero_points = unit.input(3)
    if zero_points is None:
        return None
    if zero_points.dtype != "uint8":
        reason = f"MatMulNBits's zero points are {zero_points.dtype}; accepted: packed uint8, or none"
        return Refusal("dtype", reason, "quantise with the default or RTN algorithm; HQQ writes float zero points")
    if profile.is_gpu and not _is_symmetric(zero_points):
        return Refusal("quantisation", "MatMulNBits is asymmetric; accepted on the GPU: every zero point 8", _SYMMETRIC)
    return None


@checks("GatherBlockQuantized")
def gather_block_quantized(unit: Unit, profile: Profile) -> Refusal | None:
    if profile.is_htp:
        remedy = "leave Gather out of op_types_to_quantize, so that the embedding table stays a plain Gather"
        return Refusal("backend", "GatherBlockQuantized is implemented only for the GPU", remedy)
    block = int_attribute(unit.node, "block_size", 128)
    if block < 16 or block & (block - 1):
        return wrong_attribute(unit, "block_size", block, "a power of two from 16", "quantise with block_size=32")
    return (
        require_attribute(unit, "bits", 4, (4,), "quantise the table to 4 bits")
        or require_attribute(unit, "quantize_axis", 1, (1,), "quantise the table along axis 1")
        or require_absent(unit, "zero_points", 3, _SYMMETRIC)
        or require_dtype(unit, "table", unit.input(0), ("uint8", "int4"))
        or require_rank(unit, "table", unit.input(0), 2, 2)
        or require_dtype(unit, "scales", unit.input(2), _FLOATS)
        or require_constant(unit, "table", unit.input(0))
        or require_constant(unit, "scales", unit.input(2))
    )


@defect.refusal(
    "MatMulNBits",
    effect="crashes",
    message="$op's $role must be constant, not computed or fed at run time",
    remedy="store the $role in the model as an initializer",
    key="not-constant",
    examples=Examples(
        "float[1,2,32] x{{, float[4] scales|}}",
        "y = com.microsoft.MatMulNBits<K = 32, N = 4, bits = 4, block_size = 32>(x, w, scales)",
        "uint8[4,1,16] w{{|, float[4] scales}}",
    ),
    backends=(HTP, GPU),
)
def computed_packed_weight(unit: Unit, _: Profile) -> Answer:
    """A weight or scales that are not constant."""
    operands = {"weight": unit.input(1), "scales": unit.input(2)}
    return next((Match({"role": role}) for role, each in operands.items() if each and not each.constant), None)


@defect.miscomputation(
    "MatMulNBits",
    message="HTP gets a MatMulNBits wrong whose weight is a single block",
    remedy="leave so small a MatMul unquantised",
    examples=Examples(
        "float[1,8,32] x",
        "y = com.microsoft.MatMulNBits<K = 32, N = 1, bits = 4, block_size = {{32|16}}>(x, w, scales)",
        "uint8[1,{{1,16|2,8}}] w, float[{{1|2}}] scales",
    ),
    rewrites=("unpack-mat-mul",),
)
def mat_mul_n_bits_single_block(unit: Unit, _: Surroundings) -> bool:
    """An N of 1, and a K that one block holds."""
    return unit.input_dims(1)[:2] == (1, 1)


@defect.refusal(
    "MatMulNBits",
    effect="cpu",
    message="the provider miscounts the zero points of MatMulNBits when a row's $blocks blocks do not fill whole bytes",
    remedy=f"{_SYMMETRIC}, or choose another block_size",
    examples=Examples(
        "float[1,2,{{96|128}}] x",
        "y = com.microsoft.MatMulNBits<K = {{96|128}}, N = 4, bits = 4, block_size = 32>(x, w, scales, zeros)",
        "uint8[4,{{3|4}},16] w, float[{{12|16}}] scales, uint8[4,2] zeros",
    ),
    fixed_in="2.7.0",
)
def padded_zero_points(unit: Unit, _: Profile) -> Answer:
    """Packed zero points, where a row takes several bytes and leaves the last part empty."""
    blocks = math.prod(unit.input_dims(1)[1:2])
    row_bits = blocks * int_attribute(unit.node, "bits", 4)
    padded = row_bits > 8 and row_bits % 8 != 0 and int_attribute(unit.node, "N", 0) > 1
    return unit.input(3) is not None and padded and Match({"blocks": blocks})


@defect.miscomputation(
    "Conv",
    message="HTP misreads the per-channel uint4 weight of a 3-D Conv",
    remedy="quantise this weight per tensor, or to 8 bits",
    examples=Examples(
        "float[1,2,3,3,3] x",
        """a = QDQ<uint8, 0.03, 128>(x); w = DequantizeLinear<axis = 0>(codes, s, z)
        c = Conv(a, w); y = QDQ<uint8, 0.03, 128>(c)""",
        "uint4[2,2,1,1,1] codes = {227, 92}, {{float[2] s = {0.1, 0.05}, uint4[2] z = {136} |"
        "float s = {0.1}, uint4 z = {8} }}",
    ),
    rewrites=("run-in-float",),
)
def conv_3d_per_channel_uint4(unit: Unit, _: Surroundings) -> bool:
    """Three spatial axes, and a uint4 weight with a scale for each channel."""
    weight = unit.input(1)
    is_uint4 = weight is not None and weight.dtype == "uint4" and weight.rank == 5
    return is_uint4 and weight is not None and weight.quant is not None and weight.quant.per_channel
