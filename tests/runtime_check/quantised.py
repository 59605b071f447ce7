"""A small network with a known weakness, quantised by onnxruntime as a user would do it."""

from types import SimpleNamespace

import numpy as np
from onnx import numpy_helper

from tests.helpers import parse, save

NETWORK = """<ir_version: 8, opset_import: ["": 17]>
net (float[1,8,6,6] x) => (float[1,8,6,6] y) <float low = {0}, float high = {6}> {
    [first] a = Conv(x, w1, b)
    [relu6] r = Clip(a, low, high)
    [second] c = Conv(r, w2, b)
    [third] d = Conv(c, w3)
    [tanh] t = Tanh(d)
    [last] y = Conv(t, w4, b)
}"""


def save_float_model(outlier=1.0):
    """`second` makes one channel so many times larger, which `third` ignores."""
    model, random = parse(NETWORK), np.random.default_rng(0)
    weights = {f"w{n}": random.normal(0, 0.3, (8, 8, 1, 1)) for n in (1, 2, 3, 4)} | {"b": random.normal(0, 0.1, 8)}
    weights["w1"] *= 4
    weights["w2"] /= 4
    weights["w2"][0] *= outlier
    weights["w3"][:, 0] = 0
    model.graph.initializer.extend(numpy_helper.from_array(w.astype("float32"), name) for name, w in weights.items())
    np.save("x.npy", random.normal(size=(4, 8, 6, 6)).astype("float32"))
    return save(model, "float.onnx")


def quantise(calibration_scale=1.0, output="model.onnx", **options):
    from onnxruntime.quantization import QuantType, quantize
    from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config

    samples = iter({"x": (x[None] * calibration_scale).astype("float32")} for x in np.load("x.npy"))
    reader = SimpleNamespace(get_next=lambda: next(samples, None))
    options = {"per_channel": True, "weight_type": QuantType.QInt8, **options}
    quantize("float.onnx", output, get_qnn_qdq_config("float.onnx", reader, **options))
    return output
