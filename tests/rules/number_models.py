"""Small models, each with the rule that it should draw."""

import numpy as np
import onnx
import pytest

from tests.helpers import parse

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def case(title, rule, inputs, body, output="float", opset=21, **constants):
    """`rule` is None for a model that runs rightly."""
    header = f'<ir_version: 10, opset_import: ["": {opset}]>'
    model = parse(f"{header} g ({inputs}) => ({output}[] y) {{ {body} }}")
    for name, value in constants.items():
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return pytest.param(onnx.shape_inference.infer_shapes(model), rule, id=title)


def conv(length, taps, dilation, wrong, group=1, extra=0):
    pad = dilation * (taps - 1) // 2
    body = f"y = Conv<dilations = [{dilation}], pads = [{pad}, {pad + extra}], group = {group}>(x, w)"
    title = f"conv {length} {taps} {dilation} {group} {extra}"
    return case(
        title, "wide-conv-padding" if wrong else None, f"float[1,4,{length}] x", body, w=normal(4, 4 // group, taps)
    )


def resize(size, scale, transform, rule, mode="nearest", rounding="floor"):
    attributes = f'mode = "{mode}", coordinate_transformation_mode = "{transform}", nearest_mode = "{rounding}"'
    title = f"resize {size} {scale} {mode} {transform} {rounding}"
    return case(
        title, rule, f"float[1,2,{size},{size}] x", f'y = Resize<{attributes}>(x, "", s)', s=[1, 1, scale, scale]
    )


def norm(title, rule, tail, square="Pow(c, two)", centre="Identity(l)", gain=1000.0):
    body = f"l = Mul(x, k) u = ReduceMean(l, a) c = {centre} p = {square} "
    body += f"m = ReduceMean(p, a) d = Add(m, e) s = Sqrt(d) {tail}"
    body = body if centre.startswith("Sub") else body.replace("u = ReduceMean(l, a)", "")
    return case(title, rule, "float[4,64] x", body, k=gain, two=2.0, a=[-1], e=1e-12, g=normal(64))


def quantised(title, rule, shape, op, zero=np.uint8(128), scale=0.03, out_zero=None, before="", **constants):  # noqa: B008
    body = f"q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) {before} r = {op} "
    body += "o = QuantizeLinear(r, s, oz) y = DequantizeLinear(o, s, oz)"
    return case(
        title, rule, f"float{shape} x", body, s=scale, z=zero, oz=zero if out_zero is None else out_zero, **constants
    )


def blocked(title, rule, dtype, zero, axis=0):
    blocks = [2, 32] if axis == 0 else [32, 2]
    before = f"v = DequantizeLinear<axis = {axis}, block_size = 16>(w, ws, wz)"
    weights = {"w": (RANDOM.integers(-7, 7, (32, 32)) + zero).astype(dtype), "wz": np.full(blocks, zero).astype(dtype)}
    scales = RANDOM.uniform(0.01, 0.06, blocks)
    return quantised(
        title, rule, [1, 4, 32], "MatMul(d, v)", np.uint16(32768), 1e-4, before=before, ws=scales, **weights
    )


def biased(title, rule, weight_scale, factor):
    """A 16-bit Conv whose bias scale is `factor` times what it should be."""
    scales = np.float32(1e-4 * factor) * np.broadcast_to(np.float32(weight_scale), 4)
    before = "v = DequantizeLinear<axis = 0>(w, ws) b = DequantizeLinear<axis = 0>(bq, bs)"
    bias = {"bq": (normal(4) / scales).astype(np.int32), "bs": scales}
    weights = RANDOM.integers(-99, 99, (4, 4, 1, 1)).astype(np.int8)
    op = "Conv(d, v, b)"
    return quantised(
        title, rule, [1, 4, 4, 4], op, np.uint16(32768), 1e-4, before=before, w=weights, ws=weight_scale, **bias
    )


def op(title, wrong, inputs, body, **options):
    return case(title, "miscomputed-op" if wrong else None, inputs, body, **options)
