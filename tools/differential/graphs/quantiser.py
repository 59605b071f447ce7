"""Quantises a float model with ONNX Runtime's own tool, as users do."""

import contextlib
import io
import logging
import random
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from tools.differential.builder import InvalidModelError


def quantise(model: onnx.ModelProto, rng: random.Random) -> onnx.ModelProto:
    """With settings drawn at random, and one batch of normal inputs."""
    numbers = np.random.default_rng(rng.getrandbits(32))
    shapes = {x.name: [dim.dim_value for dim in x.type.tensor_type.shape.dim] for x in model.graph.input}
    batch = {name: numbers.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    per_channel = rng.random() < 0.4
    return quantise_with(
        model,
        [batch],
        activation_type=rng.choice(["QUInt8", "QUInt16"]),
        weight_type="QInt8" if per_channel or rng.random() < 0.3 else "QUInt8",
        per_channel=per_channel,
        for_qnn=rng.random() < 0.7,
    )


def quantise_with(
    model: onnx.ModelProto, batches: Sequence[Mapping[str, Any]], *, for_qnn: bool = True, **settings: Any
) -> onnx.ModelProto:
    """`settings` are those of `get_qnn_qdq_config`, or else of `quantize_static`, with each QuantType by its name."""
    from onnxruntime import quantization as tool
    from onnxruntime import set_default_logger_severity
    from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config

    remaining = iter(batches)

    class Reader(tool.CalibrationDataReader):
        def get_next(self) -> Any:
            return next(remaining, None)

    settings = {key: tool.QuantType[value] if key.endswith("_type") else value for key, value in settings.items()}
    logging.disable(logging.WARNING)
    set_default_logger_severity(4)  # a model that does not run is drawn again
    try:
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.redirect_stdout(io.StringIO()),
            warnings.catch_warnings(action="ignore"),
        ):
            source, result = Path(folder, "float.onnx"), Path(folder, "qdq.onnx")
            onnx.save(model, source)
            if for_qnn:
                tool.quantize(source, result, get_qnn_qdq_config(source, Reader(), **settings))
            else:
                tool.quantize_static(source, result, Reader(), **settings)
            return onnx.load(result)
    except Exception as error:  # the tool raises whatever it meets, on a model that it cannot handle
        raise InvalidModelError(str(error)) from error
    finally:
        logging.disable(logging.NOTSET)
