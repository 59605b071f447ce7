"""Makes a model's strings UTF-8, as ONNX requires. Protobuf reads other bytes, but will not write them again."""

from typing import Any

import onnx

from qnnlint.errors import QnnlintError
from qnnlint.model.names import text
from qnnlint.text_file import decode

_PROSE = ("doc_string", "producer_name", "producer_version", "key", "value")


def make_utf8(model: onnx.ModelProto) -> None:
    """Prose is read as Windows-1252. A name becomes what reports call it, unless the application depends on it."""
    for end in (*model.graph.input, *model.graph.output):
        if not isinstance(name := end.name, str):
            raise QnnlintError(f"cannot fix the model and keep the name '{text(name)}', which is not UTF-8")
    _convert(model)


def _convert(message: Any) -> None:
    for field in message.DESCRIPTOR.fields:  # ListFields would copy every weight
        if field.type not in (field.TYPE_STRING, field.TYPE_MESSAGE):
            continue
        value = getattr(message, field.name)
        if isinstance(value, bytes):
            setattr(message, field.name, decode(value) if field.name in _PROSE else text(value))
        elif field.type == field.TYPE_MESSAGE:
            for child in value if field.is_repeated else [value] * message.HasField(field.name):
                _convert(child)
        elif not isinstance(value, str) and any(isinstance(item, bytes) for item in value):
            value[:] = [text(item) for item in value]
