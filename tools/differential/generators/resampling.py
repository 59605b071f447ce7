"""Ops that resample or rearrange an image or a signal, and those of detectors."""

from typing import Any

from tools.differential.builder import MICROSOFT, InvalidModelError, Value
from tools.differential.case import Case, generates

_COORDINATES = {
    None: 4, "half_pixel": 3, "pytorch_half_pixel": 3, "align_corners": 3, "asymmetric": 4,
    "tf_half_pixel_for_nn": 1, "tf_crop_and_resize": 0.3, "half_pixel_symmetric": 0.3,
}  # fmt: skip


def _image(case: Case) -> list[int]:
    if case.chance(0.1):
        return [1, case.pick(3, 32), case.pick(20, 33, 64), case.pick(20, 64)]
    return case.shape(4, 4, empty=0) if case.chance(0.5) else case.shape(1, empty=0)


def _scales(case: Case, shape: list[int]) -> list[float]:
    choices = (1.0, 2.0, 2.0, 2.0, 3.0, 4.0, 1.5, 1.7) + ((0.5, 0.5, 0.6) if case.op_type == "Resize" else ())
    scales = [case.pick(*choices) if axis > 1 or case.chance(0.05) else 1.0 for axis in range(len(shape))]
    if any(size * scale < 1 for size, scale in zip(shape, scales, strict=True)):
        raise InvalidModelError("the output is empty")
    return scales


def _resize_attributes(case: Case) -> dict[str, Any]:
    mode, coordinates = case.pick(None, "nearest", "linear", "linear", "cubic"), case.weighted(_COORDINATES)
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
    attributes["nearest_mode"] = case.pick(None, "floor", "floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    if mode == "cubic":
        attributes.update(cubic_coeff_a=case.maybe(-0.5, -0.75), exclude_outside=case.maybe(0, 1))
    if case.opset >= 18 and mode in ("linear", "cubic") and case.chance(0.2):
        attributes.update(antialias=case.pick(0, 1), exclude_outside=case.maybe(0, 1))
    return attributes


@generates("Resize", weight=6)
def resize(case: Case) -> None:
    if case.chance(0.04):
        case.import_opset(10)
        return upsample(case)
    shape, attributes = _image(case), _resize_attributes(case)
    scales, axes = _scales(case, shape), list(range(len(shape)))
    if case.opset >= 18 and len(shape) > 2 and case.chance(0.2):
        axes = attributes["axes"] = axes[2:]
    crops = attributes["coordinate_transformation_mode"] == "tf_crop_and_resize"
    empty = case.constant([], "float32") if case.opset < 13 or case.chance(0.2) else None
    roi = case.constant([0.0] * len(axes) + [1.0] * len(axes), "float32") if crops else empty
    inputs = [case.activation(case.dtype(), shape), roi]
    if case.chance(0.5):
        inputs.append(case.parameter([scales[axis] for axis in axes], "float32", 0.04))
    else:
        inputs += [empty, case.parameter([int(shape[axis] * scales[axis]) for axis in axes], runtime=0.04)]
        if case.opset >= 18 and case.chance(0.15):
            attributes["keep_aspect_ratio_policy"] = case.pick("stretch", "not_larger", "not_smaller")
    return case.finish(inputs, **attributes)


@generates("Upsample")
def upsample(case: Case) -> None:
    if case.op_type == "Upsample":
        case.import_opset(case.pick(7, 9, 9))
    shape, mode = _image(case), case.maybe("nearest", "linear")
    image, scales = case.activation(case.dtype(), shape), _scales(case, shape)
    if case.opset == 7:
        case.finish([image], scales=scales, mode=mode)
    else:
        case.finish([image, case.parameter(scales, "float32")], mode=mode)


@generates("DepthToSpace", "SpaceToDepth", weight=1.5)
def depth_and_space(case: Case) -> None:
    block = case.pick(1, 2, 2, 2, 3, 4, 8)
    batch, channels, height, width = [1, 3, 32, 40] if case.chance(0.1) else case.shape(4, 4)
    if case.op_type == "DepthToSpace":
        shape, mode = [batch, channels * block * block, height, width], case.maybe("DCR", "CRD", "CRD")
    else:
        shape, mode = [batch, channels, height * block, width * block], None
    case.finish([case.activation(case.dtype(), shape)], blocksize=block, mode=mode)


@generates("GridSample", weight=2)
def grid_sample(case: Case) -> None:
    contrib = case.opset < 16
    dtype = case.dtype(among=["float32", "float16"] if contrib else ())
    modern = case.opset >= 20
    shape = case.shape(*((3, 5) if modern and case.chance(0.4) else (4, 4)), empty=0)
    sizes = [case.pick(1, 2, 5, 16) for _ in shape[2:]]
    grid = case.operand(dtype if "float" in dtype else "float32", [shape[0], *sizes, len(sizes)], 0.2)
    case.finish(
        [case.activation(dtype, shape), grid],
        outputs=[(dtype, [*shape[:2], *sizes])],
        domain=MICROSOFT if contrib else "",
        mode=case.maybe(*(("linear", "nearest", "cubic") if modern else ("bilinear", "nearest", "bicubic"))),
        padding_mode=case.maybe("zeros", "border", "reflection"),
        align_corners=case.maybe(0, 1),
    )


@generates("RoiAlign", weight=1.5)
def roi_align(case: Case) -> None:
    dtype, count = case.dtype(), case.pick(1, 2, 5)
    inputs = [case.activation(dtype, case.shape(4, 4, empty=0)), case.operand(dtype, [count, 4])]
    case.finish(
        [*inputs, case.parameter([0] * count, runtime=0.5)],
        coordinate_transformation_mode=case.maybe("half_pixel", "output_half_pixel") if case.opset >= 16 else None,
        mode=case.maybe("avg", "avg", "max"),
        output_height=case.maybe(1, 2, 7),
        output_width=case.maybe(1, 3, 7),
        sampling_ratio=case.maybe(0, 1, 2),
        spatial_scale=case.maybe(1.0, 0.25),
    )


@generates("NonMaxSuppression")
def non_max_suppression(case: Case) -> None:
    batch, classes, boxes, most = case.pick(1, 1, 2), case.pick(1, 1, 3), case.pick(1, 6, 50), case.pick(0, 1, 3, 3, 10)
    inputs: list[Value | None] = [case.activation("float32", [batch, boxes, 4])]
    inputs.append(case.activation("float32", [batch, classes, boxes]))
    limits = [case.parameter([most]), case.parameter([0.5], "float32"), case.parameter([0.1], "float32")]
    # The count depends on the data; only a model that declares it gives the provider a shape.
    kept = max(1, batch * classes * min(most, boxes)) if case.chance(0.8) else None
    inputs += limits[: case.pick(0, 1, 2, 3, 3, 3)]
    case.finish(inputs, outputs=[("int64", [kept, 3])], center_point_box=case.maybe(0, 0, 1))


@generates("STFT")
def stft(case: Case) -> None:
    dtype, frame, step = case.dtype(), case.pick(4, 8, 16, 20, 64), case.pick(1, 2, 4, 8)
    batch, frames, parts = case.pick(1, 1, 2), case.pick(1, 3, 10), case.pick([1], [1], [1], [2], [])
    onesided = 0 if parts == [2] else case.maybe(0, 1)
    signal = case.activation(dtype, [batch, frame + step * (frames - 1), *parts])
    window = case.maybe(case.operand(dtype, [frame], 0.7))
    integer = case.pick("int64", "int64", "int32")
    length = case.parameter(frame, integer) if window is None or case.chance(0.6) else None
    outputs = [(dtype, [batch, frames, frame if onesided == 0 else frame // 2 + 1, 2])]
    case.finish([signal, case.parameter(step, integer), window, length], outputs=outputs, onesided=onesided)
