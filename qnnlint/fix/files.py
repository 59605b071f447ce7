"""Where drafts are kept, and how the last one becomes the output without harm to any other file."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import TypeGuard

import onnx
import onnx_ir as ir

from qnnlint.errors import QnnlintError, UsageError
from qnnlint.files.guard import check_writable
from qnnlint.files.writer import move_into_place
from qnnlint.fix.sparse import densify
from qnnlint.fix.strings import make_utf8
from qnnlint.model import wire
from qnnlint.model.graph import ModelInfo
from qnnlint.model.model_file import ModelFile
from qnnlint.model.suffixes import TEXT_SUFFIXES

_LARGE_BYTES = 1024  # smaller tensors stay in the model, where shape inference can read them
_PROTOBUF_BYTES = 1 << 31
_MOST_INLINE_BYTES = _PROTOBUF_BYTES - (64 << 20)  # protobuf's limit, less room for the graph
_WEIGHTS = "weights.bin"
_CHUNK_BYTES = 4 << 20
_Change = Callable[[ir.TensorProtocol], ir.TensorProtocol]


def data_path(output: Path) -> Path:
    return output.with_name(output.name + ".data")


def refuse_to_harm(output: Path, *, overwrite: bool, with_data: bool) -> None:
    """Raise unless the output, and its data file if it has one, may be written."""
    for path in (output, data_path(output))[: 1 + with_data]:
        check_writable(path)
        if path.exists() and not path.is_file():
            raise UsageError(f"cannot write {path}: it is not a regular file")
        if os.path.lexists(path) and not overwrite:
            raise UsageError(f"{path} exists; give --overwrite to replace it, or another name with --output-model")


class Drafts:
    """Numbered models in a scratch folder. They share one growing file of weights, so a draft costs little."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._count = 0

    def take_in(self, file: ModelFile, info: ModelInfo) -> Path:
        """The first draft: the model as it is."""
        if file.proto.training_info:
            raise QnnlintError("cannot fix a model with training data without losing it")
        for external in info.external_files.values():
            if external.path is None or (external.found_bytes or 0) < external.needed_bytes:
                raise QnnlintError(f"cannot fix the model without all of its external data '{external.location}'")
        whole = file.whole()
        proto = onnx.load(whole, "protobuf", load_external_data=False) if isinstance(whole, Path) else whole
        make_utf8(proto)
        densify(proto, info.path.parent if info.path else self.folder)
        model = ir.from_proto(proto)
        _map_initializers(model, lambda tensor: _located(tensor, info))
        for node in _nodes(model):
            for name, attribute in node.attributes.items():
                if isinstance(attribute.value, ir.ExternalTensor):
                    tensor = _located(attribute.value, info)
                    node.attributes[name] = ir.AttrTensor(name, tensor if _is_constant(node) else _in_memory(tensor))
        model.graph.sort()
        return self.save(model)

    def load(self, draft: Path) -> ir.Model:
        model = ir.load(draft)
        _map_constants(model, self._anchored)
        return model

    def _anchored(self, tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        """onnx-ir does not tell the constants of a function where their folder is."""
        if isinstance(tensor, ir.ExternalTensor):
            tensor.base_dir = self.folder
        return tensor

    def save(self, model: ir.Model) -> Path:
        with (self.folder / _WEIGHTS).open("ab") as weights:

            def stored(tensor: ir.TensorProtocol, least_bytes: int) -> ir.TensorProtocol:
                if tensor.dtype == ir.DataType.STRING or self._holds(tensor):
                    return tensor
                if tensor.nbytes < least_bytes:
                    return _in_memory(tensor)
                weights.write(bytes(-weights.tell() % 64))  # the runtime maps weights, so they must be aligned
                offset = weights.tell()
                weights.write(tensor.tobytes())
                if isinstance(tensor, ir.ExternalTensor):
                    tensor.release()  # its mapped pages would count as memory
                return _external(tensor, _WEIGHTS, offset, self.folder)

            _map_initializers(model, lambda tensor: stored(tensor, _LARGE_BYTES))
            _map_constants(model, lambda tensor: stored(tensor, wire.LARGE_BYTES))
        self._count += 1
        path = self.folder / f"draft-{self._count}.onnx"
        ir.save(model, path)
        return path

    def publish(self, draft: Path, output: Path, info: ModelInfo, *, overwrite: bool) -> Path | None:
        """Write a draft as the output, all at once. Returns its data file, if it has one."""
        model = self.load(draft)
        stored = sum(value.const_value.nbytes for value in _initializers(model) if value.const_value is not None)
        constants = sum(tensor.nbytes for _, tensor in _constants(model))
        if constants > _PROTOBUF_BYTES:
            raise QnnlintError("cannot write over 2 GB of weights in Constant nodes; export them as initializers")
        with_data = bool(info.external_files) or stored + constants > _MOST_INLINE_BYTES
        staged = self._staging() / output.name
        file_format = TEXT_SUFFIXES.get(output.suffix.lower(), "protobuf")
        payloads: dict[bytes, wire.Span] = {}

        def embedded(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
            """A large weight is only marked, and copied in afterwards: protobuf would hold it three times over."""
            if not self._holds(tensor) or file_format != "protobuf" or tensor.nbytes <= wire.LARGE_BYTES:
                return _in_memory(tensor)
            key = uuid.uuid4().hex.encode()
            payloads[key] = wire.Span(tensor.offset or 0, tensor.nbytes)
            return _marked(tensor, key)

        _map_constants(model, embedded)
        if with_data:
            ir.save(model, staged, file_format, data_path(staged).name, _LARGE_BYTES, alignment=4096)
        else:
            _map_initializers(model, embedded)
            ir.save(model, staged, file_format)
        if payloads:
            self._copy_in(staged, payloads)
        with_data = with_data and data_path(staged).exists()
        refuse_to_harm(output, overwrite=overwrite, with_data=with_data)
        move_into_place(({data_path(output): data_path(staged)} if with_data else {}) | {output: staged})
        return data_path(output) if with_data else None

    def publish_copy(self, source: Path, output: Path, *, overwrite: bool) -> None:
        staged = shutil.copyfile(source, self._staging() / output.name)
        refuse_to_harm(output, overwrite=overwrite, with_data=False)
        move_into_place({output: staged})

    def _holds(self, tensor: ir.TensorProtocol) -> TypeGuard[ir.ExternalTensor]:
        return isinstance(tensor, ir.ExternalTensor) and tensor.location == _WEIGHTS

    def _copy_in(self, model: Path, payloads: dict[bytes, wire.Span]) -> None:
        pieces = wire.with_payloads(model.read_bytes(), payloads)
        with model.open("wb") as file, (self.folder / _WEIGHTS).open("rb") as weights:
            for piece in pieces:
                if isinstance(piece, bytes):
                    file.write(piece)
                    continue
                weights.seek(piece.start)
                for done in range(0, piece.length, _CHUNK_BYTES):
                    file.write(weights.read(min(_CHUNK_BYTES, piece.length - done)))

    def _staging(self) -> Path:
        (self.folder / "output").mkdir(exist_ok=True)
        return self.folder / "output"


def _initializers(model: ir.Model) -> Iterator[ir.Value]:
    return (value for graph in model.graphs() for value in graph.initializers.values())


def _nodes(model: ir.Model) -> Iterator[ir.Node]:
    return chain(model.graph.all_nodes(), *(function.all_nodes() for function in model.functions.values()))


def _is_constant(node: ir.Node) -> bool:
    return node.op_type == "Constant" and not node.domain


def _constants(model: ir.Model) -> Iterator[tuple[ir.Node, ir.TensorProtocol]]:
    for node in filter(_is_constant, _nodes(model)):
        attribute = node.attributes.get("value")
        if attribute is not None and attribute.type == ir.AttributeType.TENSOR and not attribute.is_ref():
            yield node, attribute.value


def _map_constants(model: ir.Model, change: _Change) -> None:
    for node, tensor in _constants(model):
        if (changed := change(tensor)) is not tensor:
            node.attributes["value"] = ir.AttrTensor("value", changed, doc_string=node.attributes["value"].doc_string)


def _map_initializers(model: ir.Model, change: _Change) -> None:
    for value in _initializers(model):
        if value.const_value is not None:
            value.const_value = change(value.const_value)


def _marked(tensor: ir.ExternalTensor, key: bytes) -> ir.TensorProtocol:
    proto = ir.serde.serialize_tensor(tensor)
    proto.ClearField("external_data")
    proto.ClearField("data_location")
    proto.raw_data = wire.placeholder(key)
    return ir.serde.TensorProtoTensor(proto)


def _external(tensor: ir.TensorProtocol, location: str, offset: int | None, folder: Path | str) -> ir.ExternalTensor:
    return ir.ExternalTensor(
        location,
        offset,
        tensor.nbytes,
        tensor.dtype,
        shape=ir.Shape(tensor.shape.numpy()),
        name=tensor.name or "",
        doc_string=tensor.doc_string,
        metadata_props=dict(tensor.metadata_props),
        base_dir=folder,
    )


def _located(tensor: ir.TensorProtocol, info: ModelInfo) -> ir.TensorProtocol:
    """An external tensor at the file that the linter found for it, which in a download cache is behind a link."""
    if not isinstance(tensor, ir.ExternalTensor):
        return tensor
    found = info.external_files.get(os.fspath(tensor.location))
    if found is None or found.path is None:
        raise QnnlintError(f"cannot fix the model without its external data '{tensor.location}'")
    return _external(tensor, str(found.path.absolute()), tensor.offset, "")


def _in_memory(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
    if isinstance(tensor, ir.ExternalTensor):
        return ir.external_data.convert_tensors_from_external([tensor])[0]
    return tensor
