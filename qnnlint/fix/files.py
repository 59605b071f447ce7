"""Where drafts are kept, and how the last one becomes the output without harm to any other file."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import onnx
import onnx_ir as ir

from qnnlint.errors import QnnlintError, UsageError
from qnnlint.files.guard import check_writable
from qnnlint.files.writer import move_into_place
from qnnlint.fix.sparse import densify
from qnnlint.model.graph import ModelInfo
from qnnlint.model.model_file import ModelFile
from qnnlint.model.suffixes import TEXT_SUFFIXES

_LARGE_BYTES = 1024  # smaller tensors stay in the model, where shape inference can read them
_MOST_INLINE_BYTES = (1 << 31) - (64 << 20)  # protobuf's limit, less room for the graph
_WEIGHTS = "weights.bin"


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
        densify(proto, info.path.parent if info.path else self.folder)
        model = ir.from_proto(proto)
        for value in _initializers(model):
            value.const_value = value.const_value and _located(value.const_value, info)
        for node in chain(model.graph.all_nodes(), *(function.all_nodes() for function in model.functions.values())):
            for name, attribute in node.attributes.items():
                if isinstance(attribute.value, ir.ExternalTensor):
                    node.attributes[name] = ir.AttrTensor(name, _in_memory(_located(attribute.value, info)))
        model.graph.sort()
        return self.save(model)

    def load(self, draft: Path) -> ir.Model:
        return ir.load(draft)

    def save(self, model: ir.Model) -> Path:
        with (self.folder / _WEIGHTS).open("ab") as weights:
            for value in _initializers(model):
                tensor = value.const_value
                if tensor is None or tensor.dtype == ir.DataType.STRING or getattr(tensor, "location", "") == _WEIGHTS:
                    continue
                if tensor.nbytes < _LARGE_BYTES:
                    value.const_value = _in_memory(tensor)
                    continue
                weights.write(bytes(-weights.tell() % 64))  # the runtime maps weights, so they must be aligned
                offset = weights.tell()
                weights.write(tensor.tobytes())
                value.const_value = _external(tensor, _WEIGHTS, offset, self.folder)
        self._count += 1
        path = self.folder / f"draft-{self._count}.onnx"
        ir.save(model, path)
        return path

    def publish(self, draft: Path, output: Path, info: ModelInfo, *, overwrite: bool) -> Path | None:
        """Write a draft as the output, all at once. Returns its data file, if it has one."""
        model = self.load(draft)
        stored = sum(value.const_value.nbytes for value in _initializers(model) if value.const_value is not None)
        with_data = bool(info.external_files) or stored > _MOST_INLINE_BYTES
        staged = self._staging() / output.name
        file_format = TEXT_SUFFIXES.get(output.suffix.lower(), "protobuf")
        if with_data:
            ir.save(model, staged, file_format, data_path(staged).name, _LARGE_BYTES, alignment=4096)
        else:
            ir.save(ir.external_data.load_to_model(model), staged, file_format)
        with_data = with_data and data_path(staged).exists()
        refuse_to_harm(output, overwrite=overwrite, with_data=with_data)
        move_into_place(({data_path(output): data_path(staged)} if with_data else {}) | {output: staged})
        return data_path(output) if with_data else None

    def publish_copy(self, source: Path, output: Path, *, overwrite: bool) -> None:
        staged = shutil.copyfile(source, self._staging() / output.name)
        refuse_to_harm(output, overwrite=overwrite, with_data=False)
        move_into_place({output: staged})

    def _staging(self) -> Path:
        (self.folder / "output").mkdir(exist_ok=True)
        return self.folder / "output"


def _initializers(model: ir.Model) -> Iterator[ir.Value]:
    return (value for graph in model.graphs() for value in graph.initializers.values())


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
