"""Ops that reshape, join, cut or repeat a tensor."""

import math

from tools.differential.builder import MICROSOFT
from tools.differential.case import Case, generates


@generates("Reshape", weight=2)
def reshape(case: Case) -> None:
    shape = case.shape()
    result = [1] * case.rng.randint(0 if math.prod(shape) == 1 else 1, 6)
    for dim in shape:
        if result:
            result[case.rng.randrange(len(result))] *= dim
    if result and 0 not in shape and case.chance(0.3):
        result[case.rng.randrange(len(result))] = -1
    elif shape and result and shape[0] == result[0] and case.chance(0.5):
        result[0] = 0
    allowzero = 1 if 0 in shape else None if 0 in result or case.opset < 14 else case.maybe(0, 1)
    case.finish([case.activation(case.dtype(), shape), case.parameter(result)], allowzero=allowzero)


@generates("Flatten")
def flatten(case: Case) -> None:
    shape = case.shape()
    case.finish([case.activation(case.dtype(), shape)], axis=case.maybe(case.rng.randint(-len(shape), len(shape))))


@generates("Squeeze", "Unsqueeze")
def squeeze(case: Case) -> None:
    shape = case.shape(1)
    axes = case.axes(len(shape))
    for axis in axes:
        shape[axis] = 1
    if case.op_type == "Unsqueeze":
        shape = [dim for axis, dim in enumerate(shape) if axis not in axes and axis - len(shape) not in axes]
    given = None if case.op_type == "Squeeze" and case.chance(0.2) else axes
    x = case.activation(case.dtype(), shape)
    if case.opset < 13:
        case.finish([x], axes=given)
    else:
        case.finish([x, case.parameter(given) if given else None])


@generates("Transpose", weight=2)
def transpose(case: Case) -> None:
    shape = case.shape()
    perm = case.rng.sample(range(len(shape)), len(shape)) if shape and case.chance(0.85) else None
    case.finish([case.activation(case.dtype(), shape)], perm=perm)


@generates("Identity", "Shape", "NonZero")
@generates("Size", "Dropout", weight=0.3)
def whole_tensor(case: Case) -> None:
    sliced = case.op_type == "Shape" and case.opset >= 15
    attributes = {"start": case.maybe(0, 1, -2), "end": case.maybe(1, 2, -1)} if sliced else {}
    dtype, shape = case.dtype(), case.shape()
    if case.op_type == "NonZero" and shape and case.chance(0.6):  # the size declared, as the provider asks
        attributes = {"outputs": [("int64", [len(shape), math.prod(shape)])]}
    case.finish([case.activation(dtype, shape)], **attributes)


@generates("Concat", weight=2)
def concat(case: Case) -> None:
    dtype, shape = case.dtype(), case.shape(1)
    axis = case.axis(len(shape))
    parts = []
    for position in range(case.pick(1, 2, 2, 2, 3, 5)):
        shape[axis] = 0 if case.chance(0.05) else case.pick(1, 2, 3, 4)
        parts.append(case.operand(dtype, list(shape), constant=0.3 * bool(position)))
    case.finish(parts, axis=axis)


@generates("Split", weight=2)
def split(case: Case) -> None:
    shape = case.shape(1)
    axis, count = case.axis(len(shape)), case.pick(1, 2, 2, 3, 4)
    sizes = [0 if case.chance(0.03) else case.pick(1, 2, 3) for _ in range(count)] if case.chance(0.6) else None
    uneven = case.opset >= 18 and case.chance(0.3)
    shape[axis] = sum(sizes) if sizes else count * 3 - uneven
    x = case.activation(case.dtype(), shape)
    if case.opset < 13:
        case.finish([x], outputs=count, axis=axis, split=sizes)
    else:
        parts = count if case.opset >= 18 and not sizes else None
        case.finish([x, case.parameter(sizes) if sizes else None], outputs=count, axis=axis, num_outputs=parts)


@generates("Slice", weight=2.5)
def slice_(case: Case) -> None:
    shape = case.shape(1)
    axes = case.axes(len(shape)) if case.chance(0.8) else None
    stepped = case.chance(0.6)
    starts, ends, steps = [], [], []
    for axis in axes or range(len(shape)):
        size = shape[axis]
        low = case.rng.randrange(size or 1)
        high = low if case.chance(0.02) else case.rng.randint(low + 1, size or 1)
        steps.append(case.pick(1, 1, 1, 2, 3, -1, -2) if stepped else 1)
        if steps[-1] > 0:
            starts.append(case.pick(low, low - size))
            ends.append(case.pick(high, high, 2**31 - 1))
        else:
            starts.append(case.pick(high - 1, -1))
            ends.append(case.pick(low - 1 - size, -(2**31) + 1))
    dtype = case.pick("int64", "int64", "int32")
    values = (starts, ends, axes, steps if stepped else None)
    bounds = [case.parameter(value, dtype, runtime=0.03) if value else None for value in values]
    case.finish([case.activation(case.dtype(), shape), *bounds])


@generates("Pad", weight=3)
def pad(case: Case) -> None:
    dtype, shape = case.dtype(), case.shape(1)
    mode = case.maybe("constant", "reflect", "reflect", "edge", "edge", *["wrap"] * (case.opset >= 19))
    axes = case.axes(len(shape)) if case.opset >= 18 and case.chance(0.15) else None
    sizes = [shape[axis] for axis in axes or range(len(shape))] * 2
    pads = [case.pick(0, 0, 1, 2) for _ in sizes]
    if mode == "reflect" and case.chance(0.9):
        pads = [min(amount, max(size - 1, 0)) for amount, size in zip(pads, sizes, strict=True)]
    if case.chance(0.15) and max(sizes) > 1:
        pads[sizes.index(max(sizes))] = -1
    fill = None
    if case.chance(0.5):
        fill = case.weight(dtype, []) if case.chance(0.3) else case.parameter(case.pick(0, 0, 1, [0]), dtype)
    operands = [case.activation(dtype, shape), case.parameter(pads), fill, case.parameter(axes) if axes else None]
    if dtype == "float32" and not axes and case.chance(0.05):
        padded = [dim + pads[axis] + pads[axis + len(shape)] for axis, dim in enumerate(shape)]
        case.finish(operands, mode=mode, domain=MICROSOFT, outputs=[(dtype, padded)])
    else:
        case.finish(operands, mode=mode)


@generates("Tile", weight=1.5)
def tile(case: Case) -> None:
    shape = case.shape(1)
    case.finish([case.activation(case.dtype(), shape), case.parameter([case.pick(1, 1, 2, 3) for _ in shape])])


@generates("Expand", weight=2)
def expand(case: Case) -> None:
    shape = case.shape(1)
    wanted = shape if case.chance(0.7) else case.broadcastable(shape)
    case.finish([case.activation(case.dtype(), case.broadcastable(shape)), case.parameter(wanted)])


@generates("Trilu", weight=0.3)
def triangle(case: Case) -> None:
    diagonal = case.parameter(case.pick(0, 1, -1)) if case.chance(0.5) else None
    case.finish([case.activation(case.dtype(), case.shape(2)), diagonal], upper=case.maybe(0, 1))


@generates("CenterCropPad", weight=0.2)
def centre_crop(case: Case) -> None:
    shape = case.shape(1, 4, empty=0)
    wanted = [max(1, dim + case.pick(-1, 0, 2)) for dim in shape]
    case.finish([case.activation(case.dtype(), shape), case.parameter(wanted)])


@generates("ReverseSequence", weight=0.2)
def reverse_sequence(case: Case) -> None:
    shape = case.shape(2)
    case.finish([case.activation(case.dtype(), shape), case.parameter([1] * shape[1])])
