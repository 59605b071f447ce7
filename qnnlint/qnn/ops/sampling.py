"""Ops that rearrange or sample an image or a signal, and NonMaxSuppression."""

import math

from qnnlint.model.values import float_attribute
from qnnlint.ops.silence import keeps_zeros_of_input
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.profile import SM8350, Profile
from qnnlint.qnn.support.failures import failure_without_fp16
from qnnlint.qnn.support.operand_types import after_layout, require_types
from qnnlint.qnn.support.operands import dims, edge_float64, first, values
from qnnlint.qnn.support.refusals import require_attribute, require_constant, require_rank, wrong_attribute
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Operand, Unit
from qnnlint.target import GPU, HTP

_LIMITS = ("max_output_boxes_per_class", "iou_threshold", "score_threshold")


@checks("DepthToSpace", "SpaceToDepth")
def depth_and_space(unit: Unit, profile: Profile) -> Refusal | None:
    refusal = require_attribute(unit, "mode", "DCR", ("DCR", "CRD"))
    return refusal or after_layout(require_types(unit, profile, unit.op_type))


@checks("GridSample")
def grid_sample(unit: Unit, profile: Profile) -> Refusal | None:
    form = "GridSample 3-D" if len(dims(unit.input(0))) == 5 else "GridSample"
    return (
        require_attribute(unit, "mode", "linear", ("linear", "bilinear", "nearest"), "sample bilinearly")
        or require_attribute(unit, "padding_mode", "zeros", ("zeros", "border", "reflection"))
        or after_layout(require_rank(unit, "input", unit.input(0), 4, 5) or require_types(unit, profile, form, "grid"))
    )


@checks("RoiAlign")
def roi_align(unit: Unit, profile: Profile) -> Refusal | None:
    refusal = require_attribute(unit, "mode", "avg", ("avg",), "pool the regions with mode=avg")
    if refusal is None and float_attribute(unit.node, "spatial_scale", 1.0) == 0:
        refusal = wrong_attribute(unit, "spatial_scale", 0, "any other value")
    return refusal or after_layout(require_types(unit, profile, "RoiAlign", "rois"))


@checks("NonMaxSuppression")
def non_max_suppression(unit: Unit, profile: Profile) -> Refusal | None:
    if profile.is_gpu:
        return Refusal("backend", "NonMaxSuppression is not implemented for the GPU", "run it after the model")
    computed = (require_constant(unit, role, unit.input(position)) for position, role in enumerate(_LIMITS, 2))
    return (
        next(filter(None, computed), None)
        or _require_box_limit(unit)
        or require_attribute(unit, "center_point_box", 0, (0,), "convert the boxes to corners first")
        or require_types(unit, profile, "NonMaxSuppression", "scores")
    )


def _require_box_limit(unit: Unit) -> Refusal | None:
    most, boxes = next(iter(values(unit.input(2))), 0), next(iter(dims(unit.input(0))[1:]), 0)
    if 0 < most <= boxes:
        return None
    reason = f"NonMaxSuppression has {_LIMITS[0]}={most}; accepted: 1 to {boxes}, the number of boxes"
    return Refusal("operand", reason, f"set {_LIMITS[0]} to a constant in that range")


@checks("STFT")
def stft(unit: Unit, profile: Profile) -> Refusal | None:
    if refusal := edge_float64(unit.input(0)) or profile.refusal(stft_computed_length, unit):
        return refusal
    if _mistaken_window(unit) is not None:
        return Refusal("operand", "STFT has a window that is not float32, and no frame_length", "give it frame_length")
    if dims(unit.input(0))[2:] == (2,):
        return Refusal("shape", "STFT's signal is complex; accepted: real", "transform each part on its own")
    return require_types(unit, profile, "STFT")


def _mistaken_window(unit: Unit) -> Operand | None:
    """The provider tells the window from the frame length by its being float32."""
    window = unit.input(2)
    return window if window is not None and window.dtype != "float32" and unit.input(3) is None else None


@defect.miscomputation(
    "RoiAlign",
    message="the provider shifts the boxes of a RoiAlign by half a pixel, which before opset 16 ONNX does not",
    remedy="export at opset 16 or later, with coordinate_transformation_mode=output_half_pixel for the same result",
    examples=Examples(
        "float[1,2,8,8] x",
        "y = RoiAlign<output_height = 2, output_width = 2, sampling_ratio = 2>(x, boxes, images)",
        "float[1,4] boxes = {1, 1, 6, 6}, int64[1] images = {0}",
        opset="{{13|16}}",
    ),
    key="$op opset-10",
)
def roi_align_before_opset_16(unit: Unit, _: Surroundings) -> bool:
    """Before opset 16."""
    return unit.node.opset < 16


@defect.miscomputation(
    "STFT",
    message="HTP gets a float16 STFT with a window wrong",
    remedy="keep the STFT in float32",
    examples=Examples(
        "{{float16|float}}[1,64,1] x",
        "y = STFT(x, step, window, length)",
        "int64 step = {8}, {{float16|float}}[16] window, int64 length = {16}",
    ),
    key="$op float16",
)
def float16_stft_window(unit: Unit, _: Surroundings) -> bool:
    """In float16, with a window."""
    return first(unit).dtype == "float16" and unit.input(2) is not None


@failure_without_fp16(
    "DepthToSpace",
    form="by 4 in DCR mode or into one channel",
    examples=Examples("float[1,32,2,2] x", 'y = DepthToSpace<blocksize = 4, mode = "{{DCR|CRD}}">(x)'),
)
def float32_depth_to_space(unit: Unit, _: Profile) -> bool:
    """In float32 by 4, in DCR mode or into one channel, where the two modes are the same."""
    depth_first = unit.attribute("mode", "DCR") == "DCR" or unit.output_dims[1:2] == (1,)
    return first(unit).dtype == "float32" and unit.attribute("blocksize") == 4 and depth_first


@defect.refusal(
    "NonMaxSuppression",
    message="on $chip, NonMaxSuppression of several images or classes validates and then fails",
    remedy="run it after the model, or target a newer chip",
    examples=Examples(
        "float[1,6,4] boxes, float[1,{{2|1}},6] scores",
        "y = NonMaxSuppression(boxes, scores, most)",
        "int64[1] most = {3}",
        soc="30",
        declared="int64[{{6|3}},3] y",
    ),
    chips=SM8350,
    key="chip",
)
def suppression_of_several_lists(unit: Unit, _: Profile) -> bool:
    """With several images or classes."""
    return math.prod(unit.input_dims(1)[:2]) != 1


@defect.refusal(
    "STFT",
    effect="crashes",
    message="$op's $role must be constant, not computed or fed at run time",
    remedy="store the $role in the model as an initializer",
    key="not-constant",
    examples=Examples(
        "float[1,64,1] x{{, int64 step|}}",
        "y = STFT(x, step, window)",
        "{{|int64 step = {8}, }}float[16] window",
        declared="float[1,7,9,2] y",
    ),
    backends=(HTP, GPU),
)
def stft_computed_length(unit: Unit, _: Profile) -> Answer:
    """A computed step or length, which the provider reads without looking. It takes a float16 window for a length."""
    lengths = {"frame_step": unit.input(1), "frame_length": unit.input(3), "float16 window": _mistaken_window(unit)}
    return next((Match({"role": role}) for role, each in lengths.items() if each and not each.constant), None)


@defect.refusal(
    "STFT",
    message="$op's window must be constant, not computed or fed at run time",
    remedy="store the window in the model as an initializer",
    key="not-constant",
    examples=Examples(
        "float[1,64,1] x{{, float[16] window|}}", "y = STFT(x, step, window)", "int64 step = {8}{{|, float[16] window}}"
    ),
)
def stft_computed_window(unit: Unit, _: Profile) -> bool:
    """A float32 window that is not constant."""
    window = unit.input(2)
    return window is not None and window.dtype == "float32" and not window.constant


@defect.miscomputation(
    "GridSample",
    severity="note",
    message="where a nearest GridSample falls halfway between two pixels, HTP may pick the other one",
    remedy="shift the grid by a thousandth of a pixel, if it can hold such points",
    examples=Examples(
        "float[1,4,6,6] x",
        'y = GridSample<mode = "{{nearest|linear}}">(x, grid)',
        "float[1,1,2,2] grid = {0, 0, 0, 0.5}",
    ),
)
def grid_sample_ties(unit: Unit, around: Surroundings) -> Answer:
    """In `nearest` mode. The centre of an axis of even size is such a point, so in float it is a warning if there is
    such an axis, and the grid is 0 wherever an input of the model is.
    """
    if unit.attribute("mode") != "nearest":
        return None
    has_centre_tie = not unit.is_qdq_group and any(size % 2 == 0 for size in unit.input_dims()[2:])
    is_reached = has_centre_tie and unit.own_node and keeps_zeros_of_input(around.model, unit.own_node.input(1))
    return Match(severity="warning" if is_reached else None)
