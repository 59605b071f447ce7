"""Resize and Upsample."""

from qnnlint.ops.resampling import (
    DEFAULT_ROUNDING,
    DEFAULT_TRANSFORM,
    RESAMPLING_OPS,
    TRANSFORM,
    ResampledAxis,
    Resampling,
)
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.operand_types import after_layout, require_types
from qnnlint.qnn.support.operands import dims, values
from qnnlint.qnn.support.refusals import either, require_attribute, require_constant, require_dtype, require_rank
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.surroundings import Surroundings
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


@defect.miscomputation(
    "Resize",
    message="the provider samples a Resize of opset 10 as half_pixel, where ONNX means asymmetric",
    remedy="export at opset 11 or later",
    examples=Examples(
        "float[1,2,4,4] x",
        'y = Resize<mode = "{{linear|nearest}}">(x, scales)',
        "float[4] scales = {1, 1, 2, 2}",
        opset="10",
    ),
    rewrites=("lower-resize",),
    key="$op opset-10",
)
def resize_opset_10(unit: Unit, _: Surroundings) -> bool:
    """At opset 10, unless it repeats each element a whole number of times."""
    resize = Resampling.of(unit.node)
    if not resize.legacy or unit.input_dims() == unit.output_dims:
        return False
    return resize.mode != "nearest" or any(scale % 1 for scale in resize.stated_scales())


# HTP ignores nearest_mode, and takes pytorch_half_pixel for asymmetric.
_HTP_NEAREST = {
    "half_pixel": ("half_pixel", "round_prefer_ceil"),
    "align_corners": ("align_corners", "round_prefer_ceil"),
    "asymmetric": ("asymmetric", "floor"),
    "pytorch_half_pixel": ("asymmetric", "floor"),
}
_HARMLESS, _GRAVE = 0.02, 0.1  # input pixels, or for nearest the share of positions


def _axes(resize: Resampling) -> list[ResampledAxis]:
    """None for a Resize of opset 10, which is wrong for another reason."""
    understood = resize.transform in _HTP_NEAREST and not (resize.legacy and resize.node.op_type == "Resize")
    return resize.axes() if understood else []


def _misses(resize: Resampling, axis: ResampledAxis) -> float:
    """The share of positions at which HTP picks another element than ONNX does."""
    picked = axis.by_sizes.nearest(*_HTP_NEAREST[resize.transform])
    return float((picked != axis.nearest(resize.transform, resize.rounding)).mean())


def _harm_of_scale(resize: Resampling, axis: ResampledAxis) -> float:
    if resize.mode == "nearest":
        return 0.0 if _misses(resize, axis.by_sizes) else _misses(resize, axis)
    wanted, actual = (each.positions(resize.transform).clip(0, axis.before - 1) for each in (axis, axis.by_sizes))
    return float(abs(wanted - actual).max())


@defect.miscomputation(
    *RESAMPLING_OPS,
    rule="inexact-resize-scale",
    message="$op has a scale of $scale, but HTP samples by $after/$before: $harm",
    remedy="export with size= or recompute_scale_factor=True, or choose an input size that the scale divides evenly",
    examples=Examples(
        "float[1,2,{{9,9|20,20}}] x",
        'y = Resize<mode = "linear">(x, "", scales)',
        "float[4] scales = {1, 1, 0.55, 0.55}",
    ),
    rewrites=("lower-resize",),
    key="",
)
def resize_sampled_by_sizes(unit: Unit, _: Surroundings) -> Answer:
    """`scales` that give no whole output size, without `align_corners`. It is a warning while the positions move by
    under a tenth of a pixel.
    """
    resize = Resampling.of(unit.node)
    inexact = (axis for axis in _axes(resize) if axis != axis.by_sizes)
    harm, axis = max(((_harm_of_scale(resize, axis), axis) for axis in inexact), default=(0.0, None))
    if axis is None or harm < _HARMLESS:
        return None
    nearest = resize.mode == "nearest"
    effect = f"it picks other pixels at {harm:.0%} of the positions" if nearest else f"up to {harm:.2g} pixels away"
    words = {"scale": f"{axis.scale:.4g}", "before": axis.before, "after": axis.after, "harm": effect}
    return Match(words, "error" if harm >= _GRAVE else "warning", nodes=unit.node.origins)


@defect.miscomputation(
    *RESAMPLING_OPS,
    rule="resize-nearest-mode",
    message="HTP does not honour $transform with nearest_mode $rounding, and picks other pixels at $share "
    "of the positions",
    remedy="use asymmetric with floor, or half_pixel with round_prefer_ceil\n"
    "or, to keep the present result, Gather each axis with constant indices",
    examples=Examples(
        "float[1,2,8,8] x",
        'y = Resize<nearest_mode = "round_prefer_{{floor|ceil}}">(x, "", "", sizes)',
        "int64[4] sizes = {1, 2, 4, 4}",
    ),
    rewrites=("lower-resize",),
    key="",
)
def ignored_nearest_mode(unit: Unit, _: Surroundings) -> Answer:
    """A `nearest_mode` that, at these sizes, picks other elements than HTP's own rounding does."""
    resize = Resampling.of(unit.node)
    axes = _axes(resize) if resize.mode == "nearest" else ()
    share = max((_misses(resize, axis) for axis in axes if _misses(resize, axis.by_sizes)), default=0.0)
    words = {"transform": resize.transform, "rounding": resize.rounding, "share": f"{share:.0%}"}
    return share > 0 and Match(words, nodes=unit.node.origins)


@defect.miscomputation(
    *RESAMPLING_OPS,
    message="HTP gets a trilinear float $op wrong",
    remedy="resize the depth and the image in two steps of rank 4, with Reshapes between them",
    examples=Examples(
        "float[1,4,3,4,4] x", 'y = Resize<mode = "linear">(x, "", scales)', "float[5] scales = {1, 1, {{2|1}}, 2, 2}"
    ),
    rewrites=("lower-resize",),
)
def trilinear_resize(unit: Unit, _: Surroundings) -> bool:
    """In float, linear and of rank 5, unless it is `half_pixel` and keeps the depth."""
    resize, before, after = Resampling.of(unit.node), unit.input_dims(), unit.output_dims
    if resize.mode != "linear" or len(before) != 5 or before == after or unit.is_qdq_group:
        return False
    return before[2:3] != after[2:3] or resize.transform not in ("half_pixel", "pytorch_half_pixel")


@defect.miscomputation(
    "Resize",
    message="with pytorch_half_pixel, HTP samples the middle of an axis that shrinks to 1, and ONNX its start",
    remedy="use half_pixel if the middle is meant, or else Slice the first element",
    examples=Examples(
        "float[1,4,6,6] x",
        'y = Resize<mode = "linear", coordinate_transformation_mode = "{{pytorch_|}}half_pixel">(x, "", "", sizes)',
        "int64[4] sizes = {1, 4, 1, 1}",
    ),
    rewrites=("lower-resize",),
)
def resize_to_one_element(unit: Unit, _: Surroundings) -> bool:
    """In float, linear or cubic with `pytorch_half_pixel`, to a size of 1."""
    resize = Resampling.of(unit.node)
    interpolates = resize.mode != "nearest" and resize.transform == "pytorch_half_pixel"
    return interpolates and not unit.is_qdq_group and any(axis.after == 1 < axis.before for axis in resize.axes())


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
