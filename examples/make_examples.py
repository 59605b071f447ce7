"""Writes the example models, with random weights: `python examples/make_examples.py`."""

from pathlib import Path

import numpy as np
import onnx

HEADER = '<ir_version: 10, opset_import: ["": 21]>'
WEIGHTS = {"w1": (8, 3, 3, 3), "w2": (8, 8, 3, 3), "w3": (10, 8)}
CLASSIFIER = """
classifier (float[{batch},3,64,64] image) => (float[{batch},10] scores) {{
    ["/stem/Conv"] stem = Conv<pads = [1, 1, 1, 1]>(image, w1)
    ["/stem/act/{activation}"] active = {activation}(stem)
    ["/block/Conv"] block = Conv<pads = [1, 1, 1, 1]>(active, w2)
    ["/block/Relu"] features = Relu(block)
    ["/head/GlobalAveragePool"] pooled = GlobalAveragePool(features)
    ["/head/Flatten"] flat = Flatten(pooled)
    ["/head/Gemm"] scores = Gemm<transB = 1>(flat, w3)
}}"""
EXAMPLES = {
    "classifier.onnx": {"batch": "batch", "activation": "Softsign"},
    "classifier_clean.onnx": {"batch": 1, "activation": "Tanh"},
}

if __name__ == "__main__":
    for name, choices in EXAMPLES.items():
        model = onnx.parser.parse_model(HEADER + CLASSIFIER.format(**choices))
        random = np.random.default_rng(0)
        for weight, shape in WEIGHTS.items():
            values = random.normal(scale=0.2, size=shape).astype(np.float32)
            model.graph.initializer.append(onnx.numpy_helper.from_array(values, weight))
        onnx.save(model, Path(__file__).parent / name)
