"""Where HTP samples a Resize or an Upsample wrongly. `resize` holds the checks."""

import numpy as np

from qnnlint.ops.quantisation import encoding_of, is_dq
from qnnlint.ops.resampling import (
    RESAMPLING_OPS,
    ResampledAxis,
    Resampling,
)
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.support.layout import TILE_DEPTH
from qnnlint.qnn.support.operands import first, result
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit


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
_MOST_COMPARED = 4096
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
def resize_sampled_by_sizes(unit: Unit, around: Surroundings) -> Answer:
    """`scales` that give no whole output size, without `align_corners`. It is a warning while the positions move by
    under a tenth of a pixel.
    """
    resize = Resampling.of(unit.node)
    source = around.graph.producer(resize.scales_operand)
    rounded = encoding_of(source) if is_dq(source) else None  # by a quantiser, whose error HTP undoes
    step = rounded.scale if rounded else 0.0
    inexact = (axis for axis in _axes(resize) if abs(axis.scale - axis.by_sizes.scale) > step)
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
    "Resize",
    rule="resize-nearest-mode",
    severity="warning",
    message="from $before to $after elements, HTP and the CPU pick other pixels where a position is a whole number",
    remedy="Gather each axis with constant indices; HTP's choice is the exact one, and the CPU's float32 falls short",
    examples=Examples(
        "float[1,2,{{14|12}},4] x",
        'y = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(x, "", "", sizes)',
        "int64[4] sizes = {1, 2, 8, 4}",
    ),
)
def nearest_at_whole_position(unit: Unit, _: Surroundings) -> Answer:
    """`asymmetric` and `floor`, at sizes such as 14 to 8, where the CPU's float32 division ends just below a pixel."""
    resize = Resampling.of(unit.node)
    if (resize.mode, resize.transform, resize.rounding) != ("nearest", "asymmetric", "floor"):
        return None
    for axis in (each for each in _axes(resize) if each == each.by_sizes):
        index = np.arange(min(axis.after, _MOST_COMPARED))
        on_cpu = np.floor(index.astype(np.float32) / (np.float32(axis.after) / np.float32(axis.before)))
        if (on_cpu != index * axis.before // axis.after).mean() > _HARMLESS:
            return Match({"before": axis.before, "after": axis.after}, nodes=unit.node.origins)
    return None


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
    """With `pytorch_half_pixel`, to a size of 1: cubic, or linear and in float."""
    resize = Resampling.of(unit.node)
    is_affected = resize.mode == "cubic" or (resize.mode == "linear" and not unit.is_qdq_group)
    return (
        is_affected
        and resize.transform == "pytorch_half_pixel"
        and any(axis.after == 1 < axis.before for axis in resize.axes())
    )


def _common_factor(unit: Unit) -> float:
    """The factor by which both axes of an image grow, or 0 if they have none in common."""
    before, after = unit.input_dims(), unit.output_dims
    if len(before) != 4 or len(after) != 4 or not all(before):
        return 0
    return after[3] / before[3] if after[2] * before[3] == after[3] * before[2] else 0


@defect.miscomputation(
    *RESAMPLING_OPS,
    message="HTP gets the last columns of an asymmetric linear $op by $factor wrong when the image is $width wide",
    remedy="use half_pixel, or resize the height and the width in two steps",
    examples=Examples(
        "float[1,2,4,{{9|8}}] x",
        'y = Resize<mode = "linear", coordinate_transformation_mode = "asymmetric">(x, "", scales)',
        "float[4] scales = {1, 1, 4, 4}",
    ),
    rewrites=("lower-resize",),
)
def asymmetric_resize_last_column(unit: Unit, _: Surroundings) -> Answer:
    """In float, linear and `asymmetric`, by 2, 4 or 8 on both axes, when the last column of the input starts at a
    multiple of 32 in the result.
    """
    resize, factor = Resampling.of(unit.node), _common_factor(unit)
    if (resize.mode, resize.transform) != ("linear", "asymmetric") or factor not in (2, 4, 8) or unit.is_qdq_group:
        return None
    width = unit.input_dims()[3]
    return (width - 1) * factor % TILE_DEPTH == 0 and Match({"factor": int(factor), "width": width})


@defect.miscomputation(
    "Resize",
    message="HTP gets a 16-bit cubic Resize by $factor with align_corners wrong",
    remedy="use half_pixel, or resize the height and the width in two steps",
    examples=Examples(
        "float[1,2,6,6] x",
        """a = QDQ<uint16, 0.00012, 32768>(x)
        r = Resize<mode = "cubic", coordinate_transformation_mode = "{{align_corners|half_pixel}}">(a, "", scales)
        y = QDQ<uint16, 0.00012, 32768>(r)""",
        "float[4] scales = {1, 1, 2, 2}",
    ),
    rewrites=("run-in-float",),
)
def cubic_resize_aligned_corners(unit: Unit, _: Surroundings) -> Answer:
    """In 16 bits, cubic and with `align_corners`, by 2 or 4 on both axes, with one encoding for input and output."""
    resize, factor, encoding = Resampling.of(unit.node), _common_factor(unit), first(unit).encoding
    is_form = (resize.mode, resize.transform) == ("cubic", "align_corners") and factor in (2, 4)
    is_kept = encoding is not None and encoding.bits == 16 and encoding == result(unit).encoding
    return is_form and is_kept and Match({"factor": int(factor)})


@defect.miscomputation(
    "Resize",
    severity="note",
    message="HTP ignores exclude_outside=1 of a cubic Resize, so the border of the result is a few percent off",
    remedy="set exclude_outside=0, or resize each axis with a MatMul",
    examples=Examples(
        "float[1,3,8,8] x",
        'y = Resize<mode = "cubic", exclude_outside = {{1|0}}>(x, "", "", sizes)',
        "int64[4] sizes = {1, 3, 4, 4}",
    ),
    rewrites=("lower-resize",),
)
def ignored_exclude_outside(unit: Unit, _: Surroundings) -> bool:
    """Cubic, with `exclude_outside=1`."""
    resize = Resampling.of(unit.node)
    return resize.mode == "cubic" and resize.excludes_outside
