"""Quantises a float model with ONNX Runtime's own tool, as users do."""

import contextlib
import io
import logging
import random
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from tools.differential.builder import InvalidModelError


def quantise(model: onnx.ModelProto, rng: random.Random) -> onnx.ModelProto:
    from onnxruntime import quantization as tool
    from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config

    numbers = np.random.default_rng(rng.getrandbits(32))
    shapes = {x.name: [dim.dim_value for dim in x.type.tensor_type.shape.dim] for x in model.graph.input}
    batches = iter([{name: numbers.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}])

    class Reader(tool.CalibrationDataReader):
        def get_next(self) -> Any:
            return next(batches, None)

    per_channel = rng.random() < 0.4
    settings = {
        "activation_type": rng.choice([tool.QuantType.QUInt8, tool.QuantType.QUInt16]),
        "weight_type": tool.QuantType.QInt8 if per_channel or rng.random() < 0.3 else tool.QuantType.QUInt8,
        "per_channel": per_channel,
    }
    logging.disable(logging.WARNING)
    try:
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.redirect_stdout(io.StringIO()),
            warnings.catch_warnings(action="ignore"),
        ):
            source, result = Path(folder, "float.onnx"), Path(folder, "qdq.onnx")
            onnx.save(model, source)
            if rng.random() < 0.7:
                tool.quantize(source, result, get_qnn_qdq_config(source, Reader(), **settings))
            else:
                tool.quantize_static(source, result, Reader(), **settings)
            return onnx.load(result)
    except Exception as error:  # the tool raises whatever it meets, on a model that it cannot handle
        raise InvalidModelError(str(error)) from error
    finally:
        logging.disable(logging.NOTSET)
