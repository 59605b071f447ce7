"""Writes the models beside this file. Needs torch, onnxscript and onnxruntime: `python make_exports.py`.

The committed ones were made with torch 2.13.0, onnxscript 0.7.2 and onnxruntime 1.32.0.
"""

import io
import os
import sysconfig
from contextlib import redirect_stdout
from pathlib import Path

import onnx
import torch
from net import Net

HERE = Path(__file__).resolve().parent
# Stack traces stay absolute, as they are in real exports, but name no real machine.
NEUTRAL_FOLDERS = {
    str(HERE): "/exporter/project/src",
    sysconfig.get_path("purelib"): "/exporter/env/site-packages",
    sysconfig.get_path("stdlib"): "/exporter/env",
}
SAMPLE = torch.linspace(-1, 1, 32).reshape(1, 4, 8)


def neutral(text):
    for real, made_up in NEUTRAL_FOLDERS.items():
        text = text.replace(real, made_up)
    return text


def export(name, seed, dynamo=True, **variant):
    torch.manual_seed(seed)
    options = {"dynamo": True, "external_data": False} if dynamo else {"dynamo": False, "verbose": True}
    with redirect_stdout(io.StringIO()):
        torch.onnx.export(Net(**variant).eval(), (SAMPLE,), HERE / name, input_names=["x"], opset_version=20, **options)
    model = onnx.load(HERE / name)
    for node in model.graph.node:
        node.doc_string = neutral(node.doc_string)
        for entry in node.metadata_props:
            entry.value = neutral(entry.value)
    onnx.save(model, HERE / name)


def quantise(source, name):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

    class Samples(CalibrationDataReader):
        def __init__(self):
            self.left = iter([{"x": SAMPLE.numpy()}])

        def get_next(self):
            return next(self.left, None)

    quantize_static(HERE / source, HERE / name, Samples(), activation_type=QuantType.QUInt8)


if __name__ == "__main__":
    export("original.onnx", seed=0)
    export("retrained.onnx", seed=1, gain=True)
    export("bad_op.onnx", seed=1, gain=True, wrap=True)
    export("torchscript.onnx", seed=0, dynamo=False)
    quantise("original.onnx", "quantised.onnx")
