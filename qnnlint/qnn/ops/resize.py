"""Resize and Upsample."""

from qnnlint.ops.resampling import (
    DEFAULT_ROUNDING,
    DEFAULT_TRANSFORM,
    TRANSFORM,
    Resampling,
)
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.operand_types import after_layout, require_types
from qnnlint.qnn.support.operands import dims, values
from qnnlint.qnn.support.refusals import either, require_attribute, require_constant, require_dtype, require_rank
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.unit import Unit
from qnnlint.target import GPU, HTP

_TENSORFLOW = "tf_half_pixel_for_nn"
_TRANSFORMS = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", _TENSORFLOW)
_ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
_SCALE_TOLERANCE = 1e-5


def _form(mode: str, rank: int) -> str:
    if rank == 4 or mode == "cubic":
        return f"Resize {'bilinear' if mode == 'linear' else mode}"
    return f"Resize {mode} {1 if rank < 4 else 3}-D"


def _require_spatial(unit: Unit, profile: Profile) -> Refusal | None:
    refusal = require_rank(unit, "input", unit.input(0), 3, 5 if profile.is_htp else 8)
    if refusal is not None or dims(unit.input(0))[:2] == dims(unit.output())[:2]:
        return refusal
    reason = f"{unit.op_type} changes the batch or channel axis; accepted: only the axes after them"
    return Refusal("shape", reason, "transpose the input to channels-first, so that the resized axes come last")


def _roundings(transform: str, rank: int) -> tuple[str, ...]:
    """The values of `nearest_mode` that HTP accepts."""
    if rank == 4:
        return ("floor", "round_prefer_ceil") if transform == "asymmetric" else _ROUNDINGS
    if transform == "align_corners":
        return ("round_prefer_ceil",)
    return () if transform == "pytorch_half_pixel" else ("floor",)


def _require_rounding(transform: str, rounding: str, rank: int) -> Refusal | None:
    accepted = _roundings(transform, rank)
    # The provider lets this one through to the validator.
    late = rank != 4 and transform == "align_corners" and rounding == "floor"
    if rounding in accepted:
        return None
    reason = f"nearest Resize of rank {rank} with {transform} has nearest_mode={rounding}"
    remedy = f"use {TRANSFORM}=asymmetric with nearest_mode=floor, as PyTorch's nearest mode exports"
    refusal = Refusal("attribute", f"{reason}; accepted: {either(accepted) or 'none'}", remedy)
    return after_layout(refusal) if late else refusal


def _require_exact_scales(unit: Unit) -> Refusal | None:
    scales, before, after = values(unit.input(2)), dims(unit.input(0)), dims(unit.output())
    exact = [new / max(old, 1) for old, new in zip(before, after, strict=False)]
    if len(scales) == len(exact) and all(abs(a - b) <= _SCALE_TOLERANCE for a, b in zip(scales, exact, strict=True)):
        return None
    if not scales:
        return require_constant(unit, "scales", unit.input(2))
    reason = "cubic Resize has scales that are not output size / input size for every axis"
    return Refusal("operand", reason, "give the output's sizes instead of scales")


def _require_tensorflow_form(mode: str, rounding: str, rank: int) -> Refusal | None:
    if (rank, mode, rounding) == (4, "nearest", "floor"):
        return None
    reason = f"Resize with {_TENSORFLOW} is accepted only at rank 4, in nearest mode with nearest_mode=floor"
    return Refusal("attribute", reason, f"use {TRANSFORM}=half_pixel")


@checks("Resize")
def resize(unit: Unit, profile: Profile) -> Refusal | None:
    _, mode, transform, rounding, legacy = Resampling.of(unit.node)
    if legacy:  # the provider gives it the defaults of later opsets
        transform, rounding = DEFAULT_TRANSFORM, DEFAULT_ROUNDING
    rank = len(dims(unit.input(0)))
    refusal = (
        require_attribute(unit, "antialias", 0, (0,), "export with antialias=False, or resize before the model")
        or require_attribute(unit, "mode", "nearest", ("nearest", "linear", "cubic"))
        or require_attribute(unit, TRANSFORM, "half_pixel", _TRANSFORMS, "use half_pixel; crop with a Slice")
        or _require_spatial(unit, profile)
    )
    if refusal is None and transform == _TENSORFLOW:
        refusal = _require_tensorflow_form(mode, rounding, rank)
    elif refusal is None and mode == "nearest" and profile.is_htp:
        refusal = _require_rounding(transform, rounding, rank)
    elif refusal is None and mode == "cubic":
        refusal = _require_exact_scales(unit)
    return refusal or after_layout(require_types(unit, profile, _form(mode, rank)))


@checks("Upsample")
def upsample(unit: Unit, profile: Profile) -> Refusal | None:
    mode = Resampling.of(unit.node).mode
    nearest = profile.is_htp and mode == "nearest"
    return (
        require_attribute(unit, "mode", "nearest", ("nearest", "linear", "cubic"))
        or _require_spatial(unit, profile)
        or (require_dtype(unit, "input", unit.input(0), ("float32",)) if profile.is_gpu else None)
        or after_layout(require_constant(unit, "scales", unit.input(1)))
        or after_layout(require_rank(unit, "input", unit.input(0), 4, 4) if nearest else None)
        or after_layout(require_types(unit, profile, _form(mode, len(dims(unit.input(0))))))
    )


@defect.refusal(
    "Resize",
    effect="cpu",
    message=f"Resize has {TRANSFORM}={_TENSORFLOW}, which the provider does not implement",
    remedy=f"use {TRANSFORM}=half_pixel with nearest_mode=round_prefer_ceil",
    examples=Examples(
        "float[1,2,4,4] x",
        'y = Resize<coordinate_transformation_mode = "{{tf_half_pixel_for_nn|asymmetric}}", nearest_mode = "floor">'
        "(x, roi, scales)",
        "float[0] roi, float[4] scales = {1, 1, 2, 2}",
        opset="11",
    ),
    fixed_in="2.6.0",
    backends=(HTP, GPU),
)
def resize_tensorflow_transform(unit: Unit, _: Profile) -> bool:
    """`tf_half_pixel_for_nn`."""
    return Resampling.of(unit.node).transform == _TENSORFLOW
