"""Writes sparse constants out in full, as the runtime does when it loads them. onnx-ir cannot hold them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx

from qnnlint.errors import QnnlintError

_MOST_ELEMENTS = 1 << 28  # of all together; a few bytes can claim any size


def densify(model: onnx.ModelProto, folder: Path) -> None:
    """`folder` holds the external data."""
    densifier = _Densifier(folder)
    densifier.graph(model.graph)
    for function in model.functions:
        densifier.nodes(function.node)


class _Densifier:
    def __init__(self, folder: Path) -> None:
        self._folder = str(folder)
        self._elements = 0

    def graph(self, graph: onnx.GraphProto) -> None:
        graph.initializer.extend(map(self._dense, graph.sparse_initializer))
        graph.ClearField("sparse_initializer")
        self.nodes(graph.node)

    def nodes(self, nodes: Iterable[onnx.NodeProto]) -> None:
        for node in nodes:
            for attribute in node.attribute:
                if node.op_type == "Constant" and attribute.HasField("sparse_tensor"):
                    attribute.CopyFrom(onnx.helper.make_attribute("value", self._dense(attribute.sparse_tensor)))
                elif attribute.HasField("g"):
                    self.graph(attribute.g)

    def _dense(self, sparse: onnx.SparseTensorProto) -> onnx.TensorProto:
        name, shape = sparse.values.name, tuple(sparse.dims)
        self._elements += abs(math.prod(shape))
        if self._elements > _MOST_ELEMENTS:
            raise QnnlintError(f"cannot fix the model: the sparse constant '{name}' is too large to write out")
        try:
            values, indices = (onnx.numpy_helper.to_array(x, self._folder) for x in (sparse.values, sparse.indices))
            dense = np.zeros(shape, values.dtype)
            dense[tuple(indices.T) if indices.ndim == 2 else np.unravel_index(indices, shape)] = values
        except (ValueError, IndexError, TypeError, onnx.checker.ValidationError) as error:
            raise QnnlintError(f"cannot fix the model: the sparse constant '{name}' is not valid") from error
        return onnx.numpy_helper.from_array(dense, name)
