"""Q, DQ and Cast nodes that are merged, dropped or folded into constants."""

import numpy as np

from qnnlint.model.dtypes import DTYPE_CODES
from tools.provider_changes.builder import Builder, Range, Value, encoding, typed
from tools.provider_changes.family import BOTH, FLOAT, QUANTISED, vary
from tools.provider_changes.neighbours import reencoded, source, then

_TYPES = ("uint8", "int8", "uint16", "int16")


@vary(
    form=_TYPES[:3],
    to=_TYPES,
    within=((-4.0, 4.0), (-1.0, 1.0), (0.0, 6.0), (-30.0, 9.0)),
    before=("Neg", "Conv"),
    after=("", "Neg", "Conv"),
)
def requantisation(b: Builder, to: str, within: Range, before: str, after: str) -> Value:
    y = b.q(source(b, before), within, to)
    b.form = to
    return then(b, y, after)


@vary(
    form=(*QUANTISED, "int8"),
    dtype=("bool", "uint8", "int8", "int32", "int64", "float16"),
    within=(None, (-300.0, 300.0), (0.0, 0.5)),
    computed=BOTH,
    after=("Neg", "Abs"),
)
def cast_and_quantise(b: Builder, dtype: str, within: Range | None, computed: bool, after: str) -> Value:
    x = b.feed(b.normal(4, 16) > 0 if dtype == "bool" else abs(30 * b.normal(4, 16)).astype(dtype))
    x = b.op("Transpose", x) if computed else x
    return then(b, b.q(b.op("Cast", x, to=DTYPE_CODES["float32"]), within), after)


@vary(
    form=FLOAT,
    through=("bool", "uint8", "int8", "int32", "int64", "float16"),
    to=("float32", "float16", "int32", "bool"),
    before=("", "Abs"),
    size=(0.8, 3.0),
)
def two_casts(b: Builder, through: str, to: str, before: str, size: float) -> Value:
    x = b.feed(abs(b.normal(4, 16)).round(1) * b.float(size))
    y = b.op("Cast", b.op(before, x) if before else x, to=DTYPE_CODES[through])
    return b.op("Cast", y, to=DTYPE_CODES[to])


@vary(
    form=FLOAT,
    dtype=("int4", "uint4", *_TYPES, "int32"),
    axis=(None, 0, 1, -1),
    symmetric=BOTH,
    op=("Mul", "MatMul", "Gemm", "Conv", "Gather"),
)
def folded_dequantise(b: Builder, dtype: str, axis: int | None, symmetric: bool, op: str, width: int = 16) -> Value:
    """A DQ of a constant in a float model, which the provider folds."""
    data = (b.normal(*((width, width, 1, 1) if op == "Conv" else (width, width))) + 0.5) / np.sqrt(width)
    data = data * np.linspace(0.3, 1, width).reshape(-1, *(1,) * (data.ndim - 1))
    w = b.weight(data, dtype, axis, symmetric=symmetric or dtype == "int32")
    if op == "Gather":
        return b.op(op, w, b.feed(np.array([3, 0, 9])))
    return b.op(op, b.input(*((1, width, 2, 2) if op == "Conv" else (1, width))), w)


@vary(dtype=("int4", "uint4", *_TYPES, "int32"))
def large_dequantise(b: Builder, dtype: str) -> Value:
    """The provider does not fold a result of over a megabyte."""
    return folded_dequantise(b, dtype, None, False, "Mul", width=528)


@vary(
    form=("float32", *QUANTISED),
    dtype=("int4", *_TYPES),
    axis=(None, 0, 1),
    zero=(0, 5),
    clips=BOTH,
    hops=(1, 2),
    op=("Mul", "MatMul", "Conv"),
)
def folded_quantise(b: Builder, dtype: str, axis: int | None, zero: int, clips: bool, hops: int, op: str) -> Value:
    """A float constant behind Q and DQ, as training with quantisation exports it."""
    w = b.constant(b.normal(16, 16, 1, 1) if op == "Conv" else b.normal(16, 16))
    shape, top = () if axis is None else (16,), 7 if dtype == "int4" else np.iinfo(dtype).max
    scale = (1 if clips else 4) / top * (1 if axis is None else np.linspace(1, 2, 16))
    for hop in range(hops):
        w = b.pair(w, scale * (1 + hop), typed(np.full(shape, zero), dtype), axis=axis)
    return b.layer(op, b.input(*((1, 16, 2, 16) if op == "Conv" else (16, 16))), w)


@vary(form=FLOAT, dtype=_TYPES, change=("", "narrower"), before=("", "Neg", "Conv"), after=("Neg", "Conv", "Exp"))
def pair_between_float_ops(b: Builder, dtype: str, change: str, before: str, after: str) -> Value:
    """A Q and a DQ with float on both sides, which round and clip on the CPU."""
    x, form = source(b, before), b.form
    b.form = dtype
    y = reencoded(b, x, change)
    b.form = form
    return b.op("Neg", then(b, y, after))


@vary(
    form=QUANTISED,
    op=("Min", "Max", "Concat", "Where", "Add", "Sub"),
    ratio=(2.0**-12, 2.0**6, 2.0**12, 2.0**14, 2.0**16),
    constant=BOTH,
    swapped=BOTH,
    positive=BOTH,
)
def unlike_scales(b: Builder, op: str, ratio: float, constant: bool, swapped: bool, positive: bool) -> Value:
    """Zeros beside ordinary values, at `ratio` times their scale. A quantiser may give zeros any scale."""
    data, within = abs(b.normal(4, 16)) if positive else b.normal(4, 16), (0.0 if positive else -4.0, 4.0)
    scale, zero_point = ratio * encoding(b.form, *within)[0], typed(0, b.form)
    if constant:
        zeros = b.dequantised(typed(0 * data, b.form), scale, zero_point)
    else:
        zeros = b.pair(b.feed(0 * data), scale, zero_point)
    operands = [b.q(b.feed(data), within), zeros][:: -1 if swapped else 1]
    condition = [b.feed(b.normal(4, 16) > 0)] if op == "Where" else []
    return b.q(b.op(op, *condition, *operands, axis=1 if op == "Concat" else None), within)
