"""Normalisations."""

import math

from qnnlint.model.values import int_attribute
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn.profile import Profile, profile_of
from qnnlint.qnn.support.kernels import after_layout, require_kernel
from qnnlint.qnn.support.operands import dims, require_one_output, require_positive
from qnnlint.qnn.support.refusals import require_attribute, require_constant, require_rank, wrong_attribute, wrong_dtype
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.unit import Operand, Unit
from qnnlint.target import Target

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
        return refusal or require_kernel(unit, profile, "LayerNormalization")
    # A scale or bias that differs from row to row is applied by a separate Mul or Add.
    width, own_mul = dims(data)[-1], _varies_by_row(scale)
    own_add = own_mul or _varies_by_row(bias)
    return (
        require_rank(unit, "input", data, 0, 4)
        or (None if own_mul else _require_vector(unit, "scale", scale, width))
        or (None if own_add else _require_vector(unit, "bias", bias, width))
        or require_kernel(unit, profile, "LayerNormalization", "scale", "bias")
    )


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
    return refusal or require_kernel(unit, profile, "RMSNormalization", "scale") or _require_several_values(unit)


def _require_several_values(unit: Unit) -> Refusal | None:
    if not unit.is_qdq_group or dims(unit.input(0))[-1] > 1:
        return None
    reason = f"quantised {unit.op_type} over an axis of size 1 validates and then fails to compile"
    return Refusal("shape", reason, "write it as Sign times the scale, which is what it computes", effect="fails")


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
        or after_layout(require_kernel(unit, profile, "InstanceNormalization", "scale", "bias"))
    )


@checks("GroupNormalization")
def group_norm(unit: Unit, profile: Profile) -> Refusal | None:
    return (
        require_rank(unit, "input", unit.input(0), 3, 8)
        or _require_channel_vectors(unit)
        or require_positive(unit, "epsilon", 1e-5)
        or after_layout(
            require_rank(unit, "input", unit.input(0), 3, 4 if profile.is_htp else 8)
            or require_kernel(unit, profile, "GroupNormalization", "scale", "bias")
        )
    )


@checks("BatchNormalization")
def batch_norm(unit: Unit, profile: Profile) -> Refusal | None:
    computed = (require_constant(unit, role, unit.input(n)) for n, role in enumerate(_STATISTICS, 1))
    data, validated = unit.input(0), require_kernel(unit, profile, "BatchNormalization", "scale", "bias")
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
    return require_kernel(unit, profile_of(Target()), "BatchNormalization", "scale", "bias") is not None


@checks("LpNormalization")
def lp_norm(unit: Unit, profile: Profile) -> Refusal | None:
    return (
        require_attribute(unit, "p", 2, (2,), "write it as Abs, ReduceSum and Div")
        or (require_rank(unit, "input", unit.input(0), 0, 4) if profile.is_htp else None)
        or require_kernel(unit, profile, "LpNormalization")
    )


@checks("LRN")
def local_response_norm(unit: Unit, profile: Profile) -> Refusal | None:
    size = int_attribute(unit.node, "size", 1)
    return (
        require_rank(unit, "input", unit.input(0), 3, 4)
        or (None if size % 2 else wrong_attribute(unit, "size", size, "an odd number", "retrain with an odd size"))
        or require_positive(unit, "alpha", 1e-4)
        or require_positive(unit, "beta", 0.75)
        or after_layout(require_kernel(unit, profile, "LRN"))
    )
