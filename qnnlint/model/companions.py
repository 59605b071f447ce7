"""The files that a model names: its external data, context binaries and DLC files."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx

from qnnlint.files.guard import is_guarding, is_protected, protect
from qnnlint.model.names import text

_CONTEXT_FILES = {"ep_cache_context": "the context binary", "ep_dlc_context": "the DLC"}
_Named = Iterator[tuple[str, str]]  # each file's location, and what it is
_WEIGHTS = "the weights"
_LONGEST_PATH = 4096  # a longer string is an embedded binary


def protect_model(path: Path, model: onnx.ModelProto) -> None:
    """Keep the run's outputs off a model and its files. It reads the proto, so a model that is invalid is covered."""
    role = f"the model {path}"
    if is_guarding() and not is_protected(path, role):
        protect(path, role)
        for location, what in dict(_of_model(model)).items():
            protect(path.parent / location, f"{what} of {path}")


def names_file(path: Path, model: onnx.ModelProto, file: Path) -> bool:
    """Whether a file holds the weights, or a context, of the model at `path`."""
    return any(path.parent / location == file for location, _ in _of_model(model))


def _of_model(model: onnx.ModelProto) -> _Named:
    yield from _of_graph(model.graph)
    for function in model.functions:
        yield from _of_nodes(function.node)
        yield from _of_attributes(function.attribute_proto)


def _of_graph(graph: onnx.GraphProto) -> _Named:
    yield from _of_tensors(graph.initializer, graph.sparse_initializer)
    yield from _of_nodes(graph.node)


def _of_nodes(nodes: Iterable[onnx.NodeProto]) -> _Named:
    for node in nodes:
        yield from _of_attributes(node.attribute)
        for attribute in node.attribute if node.op_type == "EPContext" else ():
            if attribute.name in _CONTEXT_FILES and 0 < len(attribute.s) <= _LONGEST_PATH:
                yield text(attribute.s), _CONTEXT_FILES[attribute.name]


def _of_attributes(attributes: Iterable[onnx.AttributeProto]) -> _Named:
    plain = (onnx.AttributeProto.INT, onnx.AttributeProto.INTS, onnx.AttributeProto.FLOAT, onnx.AttributeProto.STRING)
    for each in attributes:
        if each.type not in plain:
            yield from _of_tensors((each.t, *each.tensors), (each.sparse_tensor, *each.sparse_tensors))
            for graph in (each.g, *each.graphs):
                yield from _of_graph(graph)


def _of_tensors(dense: Iterable[onnx.TensorProto], sparse: Iterable[onnx.SparseTensorProto]) -> _Named:
    for tensor in (*dense, *(part for each in sparse for part in (each.values, each.indices))):
        yield from ((text(entry.value), _WEIGHTS) for entry in tensor.external_data if entry.key == "location")
