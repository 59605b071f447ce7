"""Normalisations."""

import math

from qnnlint.model.values import float_attribute, int_attribute
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.profile import Profile, profile_of
from qnnlint.qnn.support import tiling
from qnnlint.qnn.support.operand_types import after_layout, require_types
from qnnlint.qnn.support.operands import dims, first, require_one_output, require_positive, result
from qnnlint.qnn.support.refusals import require_attribute, require_constant, require_rank, wrong_attribute, wrong_dtype
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Operand, Unit
from qnnlint.target import Target
from qnnlint.wording import figure

_STATISTICS = ("scale", "bias", "mean", "variance")


def _require_last_axis(unit: Unit, profile: Profile) -> Refusal | None:
    axis, rank = int_attribute(unit.node, "axis", -1), len(dims(unit.input(0)))
    if profile.is_gpu or axis in (-1, rank - 1):
        return None
    return wrong_attribute(unit, "axis", axis, "the last axis", "flatten the normalised axes into one with a Reshape")


def _require_vector(unit: Unit, role: str, operand: Operand | None, size: int) -> Refusal | None:
    if operand is None or dims(operand) == (size,):
        return None
    reason = f"{unit.op_type}'s {role} has shape {list(operand.dims)}; accepted: [{size}]"
    return Refusal("shape", reason, f"store the {role} as a vector of {size} values")


def _varies_by_row(operand: Operand | None) -> bool:
    return math.prod(dims(operand)[:-1]) > 1


@checks("LayerNormalization")
def layer_norm(unit: Unit, profile: Profile) -> Refusal | None:
    data, scale, bias = unit.input(0), unit.input(1), unit.input(2)
    refusal = require_one_output(unit, "mean and deviation") or _require_last_axis(unit, profile)
    if refusal is not None or data is None or profile.is_gpu:
        return refusal or require_types(unit, profile, "LayerNormalization")
    # A scale or bias that differs from row to row is applied by a separate Mul or Add.
    width, own_mul = dims(data)[-1], _varies_by_row(scale)
    own_add = own_mul or _varies_by_row(bias)
    return (
        require_rank(unit, "input", data, 0, 4)
        or (None if own_mul else _require_vector(unit, "scale", scale, width))
        or (None if own_add else _require_vector(unit, "bias", bias, width))
        or (_require_elementwise("scale", scale, data) if own_mul else None)
        or (_require_elementwise("bias", bias, data) if own_add else None)
        or require_types(unit, profile, "LayerNormalization", "scale", "bias")
    )


def _require_elementwise(role: str, operand: Operand | None, data: Operand) -> Refusal | None:
    """For an operand of the Mul or the Add that the provider puts behind a LayerNormalization."""
    if operand is None or operand.quant is None:
        return None
    if operand.quant.per_tensor and (operand.constant or operand.dtype == data.dtype):
        return None
    reason = (
        f"LayerNormalization's scale or bias differs from row to row, so its {role} needs one quantisation scale and, "
        "unless it is constant, the input's type"
    )
    return Refusal("quantisation", reason, f"quantise the {role} per tensor, to {data.dtype}")


@checks("RMSNormalization", "SimplifiedLayerNormalization")
def rms_norm(unit: Unit, profile: Profile) -> Refusal | None:
    data, scale = unit.input(0), unit.input(1)
    refusal = (
        require_one_output(unit, "inverse deviation")
        or require_rank(unit, "input", data, 0, 4)
        or _require_last_axis(unit, profile)
    )
    if refusal is None and int_attribute(unit.node, "axis", -1) in (-1, len(dims(data)) - 1) and _varies_by_row(scale):
        refusal = _require_vector(unit, "scale", scale, dims(scale)[-1])
    return refusal or require_types(unit, profile, "RMSNormalization", "scale")


def _require_channel_vectors(unit: Unit) -> Refusal | None:
    channels = math.prod(dims(unit.input(0))[1:2])
    refusals = (_require_vector(unit, role, unit.input(n), channels) for n, role in enumerate(_STATISTICS, 1))
    return next(filter(None, refusals), None)


@checks("InstanceNormalization")
def instance_norm(unit: Unit, profile: Profile) -> Refusal | None:
    return (
        require_rank(unit, "input", unit.input(0), 3, 4)
        or _require_channel_vectors(unit)
        or require_positive(unit, "epsilon", 1e-5)
        or after_layout(require_types(unit, profile, "InstanceNormalization", "scale", "bias"))
    )


@checks("GroupNormalization")
def group_norm(unit: Unit, profile: Profile) -> Refusal | None:
    return (
        require_rank(unit, "input", unit.input(0), 3, 8)
        or _require_channel_vectors(unit)
        or require_positive(unit, "epsilon", 1e-5)
        or after_layout(
            require_rank(unit, "input", unit.input(0), 3, 4 if profile.is_htp else 8)
            or require_types(unit, profile, "GroupNormalization", "scale", "bias")
        )
    )


@checks("BatchNormalization")
def batch_norm(unit: Unit, profile: Profile) -> Refusal | None:
    computed = (require_constant(unit, role, unit.input(n)) for n, role in enumerate(_STATISTICS, 1))
    data, validated = unit.input(0), require_types(unit, profile, "BatchNormalization", "scale", "bias")
    if first(unit).quant is not None and result(unit).quant is None and profile.chip.has_float:
        validated = None  # the provider dequantises its operands, whatever their types
    if profile.is_htp and data is not None and data.dtype == "float64":
        return wrong_dtype(unit, "input", data, ("float32", "float16"), "compute it in float32")
    return (
        require_rank(unit, "input", unit.input(0), 0, 4)
        or next(filter(None, computed), None)
        or (validated if validated and profile.is_htp and _no_chip_takes(unit) else None)
        or _require_channel_vectors(unit)
        or require_one_output(unit, "training statistics")
        or after_layout(validated)
    )


def _no_chip_takes(unit: Unit) -> bool:
    """The provider has its own list of types, and checks that in time to fall back."""
    scale = unit.input(1)
    if scale is not None and scale.dtype == "int4" and scale.quant and scale.quant.per_channel:  # widened to int8
        return False
    return require_types(unit, profile_of(Target()), "BatchNormalization", "scale", "bias") is not None


@checks("LpNormalization")
def lp_norm(unit: Unit, profile: Profile) -> Refusal | None:
    return (
        require_attribute(unit, "p", 2, (2,), "write it as Abs, ReduceSum and Div")
        or (require_rank(unit, "input", unit.input(0), 0, 4) if profile.is_htp else None)
        or require_types(unit, profile, "LpNormalization")
    )


@checks("LRN")
def local_response_norm(unit: Unit, profile: Profile) -> Refusal | None:
    size = int_attribute(unit.node, "size", 1)
    return (
        require_rank(unit, "input", unit.input(0), 3, 4)
        or (None if size % 2 else wrong_attribute(unit, "size", size, "an odd number", "retrain with an odd size"))
        or require_positive(unit, "alpha", 1e-4)
        or require_positive(unit, "beta", 0.75)
        or after_layout(require_types(unit, profile, "LRN"))
    )


_RMS_NORMS = ("RMSNormalization", "SimplifiedLayerNormalization")


@defect.miscomputation(
    *_RMS_NORMS,
    message="HTP does not broadcast the scale of $op, and reads past a scalar",
    remedy="expand the scale to the normalised shape",
    examples=Examples("float[4,8] x", "y = RMSNormalization(x, gamma)", "float[{{1|8}}] gamma", opset="23"),
    rewrites=("lower-layer-norm",),
    key="$op scalar-scale",
)
def rms_norm_scalar_scale(unit: Unit, _: Surroundings) -> bool:
    """A scale of one element."""
    gamma = unit.input(1)
    return gamma is not None and gamma.tensor.size == 1 and unit.input_dims()[-1:] > (1,)


@defect.miscomputation(
    *_RMS_NORMS,
    rule="miscomputed-shape",
    message="HTP gets a float RMSNorm wrong on a tensor of shape $shape",
    remedy=tiling.AS_ROWS,
    examples=Examples("float[1,{{10|8}},2,4] x", "y = RMSNormalization(x, gamma)", "float[4] gamma", opset="23"),
    rewrites=("run-on-rows",),
    key="norm",
)
def rms_norm_shape(unit: Unit, around: Surroundings) -> Answer:
    """In float, with an H of 9 to 12; or with D up to 32, and either H over 8 and W up to 8, or H from 2 to 7 and W of
    16, 24, 32 and so on.
    """
    shape = unit.output_dims
    return (
        around.in_fp16(unit)
        and (tiling.is_tall(shape) or tiling.is_short_and_wide(shape))
        and Match({"shape": list(shape)})
    )


@defect.miscomputation(
    *_RMS_NORMS,
    rule="miscomputed-shape",
    severity="warning",
    message="HTP probably gets an 8-bit RMSNorm wrong on a tensor of shape $shape",
    remedy=f"{tiling.AS_ROWS}; or give it 16 bits",
    examples=Examples(
        "float[1,{{10|8}},2,4] x",
        "a = QDQ<uint8, 0.03, 128>(x); g = QDQ<uint8, 0.01, 0>(gamma); "
        "n = RMSNormalization(a, g); y = QDQ<uint8, 0.03, 128>(n)",
        "float[4] gamma = {1, 1.5, 0.5, 2}",
        opset="23",
    ),
    rewrites=("run-on-rows",),
    key="8-bit",
)
def quantised_rms_norm_shape(unit: Unit, _: Surroundings) -> Answer:
    """In 8 bits, with an H over 8; or with H from 2 to 7 and W of 16, 24, 32 and so on."""
    shape = unit.output_dims
    if not unit.is_qdq_group or result(unit).dtype not in ("uint8", "int8"):
        return None
    return tiling.spoils_8_bit_norm(shape) and Match({"shape": list(shape)})


@defect.refusal(
    *_RMS_NORMS,
    message="quantised $op over an axis of size 1 validates and then fails to compile",
    remedy="write it as Sign times the scale, which is what it computes",
    examples=Examples(
        "float[4,{{1|8}}] x",
        "a = QDQ<uint8, 0.03, 128>(x); g = QDQ<uint8, 0.01, 0>(gamma); n = RMSNormalization(a, g); "
        "y = QDQ<uint8, 0.03, 128>(n)",
        "float[{{1|8}}] gamma",
        opset="23",
    ),
    key="shape",
)
def quantised_rms_norm_of_one(unit: Unit, _: Profile) -> bool:
    """Quantised, over an axis of size 1."""
    return unit.is_qdq_group and dims(unit.input(0))[-1] <= 1


@defect.miscomputation(
    "GroupNormalization",
    message="HTP mixes the statistics of a batch in a GroupNormalization of rank 3",
    remedy="Unsqueeze the input to rank 4",
    examples=Examples(
        "float[2,4,{{|1,}}2] x",
        "y = GroupNormalization<num_groups = 2>(x, gamma, beta)",
        "float[4] gamma, float[4] beta",
    ),
    rewrites=("lower-group-norm",),
)
def group_norm_batched_rank_3(unit: Unit, _: Surroundings) -> bool:
    """At rank 3, with a batch above 1."""
    return len(unit.input_dims()) == 3 and unit.input_dims()[0] > 1


@defect.miscomputation(
    "LpNormalization",
    severity="note",
    message="HTP's 16-bit LpNormalization wraps a value beyond its output's range round to the other end",
    remedy="give its output the range -1 to 1, through extra_options={'TensorQuantOverrides': ...}",
    examples=Examples(
        "float[16,4] x",
        "a = QDQ<uint16, 0.00015, 32768>(x); n = LpNormalization(a); y = QDQ<uint16, {{0.00002|0.000031}}, 32768>(n)",
    ),
)
def lp_norm_wraps(unit: Unit, _: Surroundings) -> bool:
    """In 16 bits, with an output range narrower than -1 to 1."""
    before, after = first(unit).encoding, result(unit).encoding
    if before is None or after is None or after.bits != 16:
        return False
    return after.high < 0.99 or (before.low < 0 and after.low > -0.99)


@defect.miscomputation(
    "LayerNormalization",
    severity="note",
    message="HTP's 8-bit LayerNormalization gives stray values for a silent row, since its epsilon is only $epsilon",
    remedy="raise epsilon to 1e-5, or give it 16 bits",
    examples=Examples(
        "float[16,100] x, bool[16,1] kept",
        "a = Where(kept, x, zero); y = LayerNormalization<epsilon = {{1e-12|1e-4}}>(a, gamma, beta)",
        "float zero = {0}, float[100] gamma, float[100] beta",
        quantised="uint8",
    ),
)
def layer_norm_of_silence(unit: Unit, _: Surroundings) -> Answer:
    """In 8 bits, with an epsilon of 1e-6 or less. It shows only on a row whose elements are all equal."""
    epsilon = float_attribute(unit.node, "epsilon", 1e-5)
    return first(unit).dtype in ("uint8", "int8") and epsilon < 2e-6 and Match({"epsilon": f"{epsilon:.0e}"})


@defect.refusal(
    "LayerNormalization",
    effect="cpu",
    message="LayerNormalization's scale or bias differs from row to row; accepted: vectors",
    remedy="normalise with a scale of ones, and apply them in a Mul and an Add",
    examples=Examples("float[1,6,32] x", "y = LayerNormalization(x, gamma)", "float[{{6,|}}32] gamma"),
    fixed_in="2.4.0",
)
def layer_norm_row_scale(unit: Unit, _: Profile) -> bool:
    """A scale or a bias that varies along another axis than the last."""
    return _varies_by_row(unit.input(1)) or _varies_by_row(unit.input(2))


@defect.refusal(
    *_RMS_NORMS,
    effect="cpu",
    message="$op's scale has shape $shape; accepted: rank 1",
    remedy="store the scale as a vector",
    examples=Examples("float[1,6,32] x", "y = RMSNormalization(x, gamma)", "float[{{1,1,|}}32] gamma", opset="23"),
    fixed_in="2.6.0",
)
def rms_norm_scale_rank(unit: Unit, _: Profile) -> Answer:
    """A scale with leading axes of size 1."""
    return len(unit.input_dims(1)) > 1 and Match({"shape": list(unit.input_dims(1))})


@defect.miscomputation(
    "BatchNormalization",
    rule="operand-out-of-range",
    message="this BatchNormalization has a variance of $variance, whose root is NaN on the CPU, but not on HTP",
    remedy="export it again from sound statistics, with its mean and variance in the right order",
    examples=Examples(
        "float[1,2,4,4] x",
        """a = QDQ<uint8, 0.03, 128>(x); gamma = QDQ<uint8, 0.01, 0>(ones); variance = QDQ<uint8, 0.01, 128>(spread)
        b = BatchNormalization(a, gamma, zeros, zeros, variance); y = QDQ<uint8, 0.03, 128>(b)""",
        "float[2] ones = {1, 1}, float[2] zeros = {0, 0}, float[2] spread = { {{-1|1}}, 1}",
    ),
)
def negative_variance(unit: Unit, _: Surroundings) -> Answer:
    """A stored variance that is negative even with epsilon added."""
    operand = unit.input(4)
    values = operand.real_values() if operand is not None else None
    if values is None or not values.size:
        return None
    least = float(values.min())
    return least + float_attribute(unit.node, "epsilon", 1e-5) < 0 and Match({"variance": figure(least)})
