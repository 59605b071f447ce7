"""Parses a binary model without reading its weights.

Walks protobuf's framing, copies what is small, and turns each large payload into an external-data reference
into the same file. Plain seeks and reads are used: mmap would count the weights as memory.
"""

from typing import BinaryIO

import onnx

from qnnlint.errors import ModelError
from qnnlint.model.limits import MAX_NESTING, MAX_NODES, MAX_STRUCTURE_BYTES

LARGE_BYTES = 4096
# Keys of `external_data` for a payload that was left in the model file, as "field number:offset:length".
SKIPPED_KEY = "qnnlint.skipped"

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_ATTRIBUTE_STRING, _ATTRIBUTE_TENSOR = 4, 5
RAW_DATA = 9
_PAYLOAD_FIELDS = (4, 5, 7, RAW_DATA, 10, 11)
_TENSOR_EXTERNAL_DATA = 13
# The fields through which a message can hold a tensor.
_CHILDREN = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {_ATTRIBUTE_TENSOR: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {},
}
_GRAPH_NODE = 1
_TRAINING_INFO = 20


class FramingError(Exception):
    """The bytes are not a protobuf message."""


class CutShortError(FramingError):
    def __init__(self, needed: int) -> None:
        self.needed = needed


def delimited(number: int, payload: bytes) -> bytes:
    """Encode one length-delimited field."""
    return _varint_bytes(number << 3 | _DELIMITED) + _varint_bytes(len(payload)) + payload


def _varint_bytes(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def _reference(number: int, offset: int, length: int) -> bytes:
    entry = onnx.StringStringEntryProto(key=SKIPPED_KEY, value=f"{number}:{offset}:{length}")
    return delimited(_TENSOR_EXTERNAL_DATA, entry.SerializeToString())


class _Walker:
    def __init__(self, file: BinaryIO, size: int) -> None:
        self.file = file
        self.size = size
        self.kept = 0
        self.nodes = 0

    def read(self, start: int, end: int) -> bytes:
        self.kept += end - start
        if self.kept > MAX_STRUCTURE_BYTES:
            raise ModelError(f"the graph, weights aside, is larger than the limit of {MAX_STRUCTURE_BYTES >> 20} MB")
        self.file.seek(start)
        return self.file.read(end - start)

    def field(self, position: int) -> tuple[int, int, int, int]:
        """The number, wire type, payload start and end of the field at `position`."""
        self.file.seek(position)
        head = self.file.read(20)
        try:
            tag, used = _varint(head, 0)
            kind = tag & 7
            if kind in (_VARINT, _DELIMITED):
                value, used = _varint(head, used)
                length = value if kind == _DELIMITED else 0
            elif kind in (_FIXED64, _FIXED32):
                length = 8 if kind == _FIXED64 else 4
            else:
                raise FramingError
        except IndexError:
            raise (CutShortError(self.size + 1) if len(head) < 20 else FramingError()) from None
        if tag < 8:
            raise FramingError
        return tag >> 3, kind, position + used, position + used + length

    def slim(self, message: str, start: int, end: int, depth: int) -> bytes:
        """The message between two offsets, less its large payloads."""
        if depth > 3 * MAX_NESTING + 4:
            raise ModelError(f"subgraphs are nested deeper than the limit of {MAX_NESTING}")
        pieces = []
        position = copied = start
        while position < end:
            number, kind, body, after = self.field(position)
            if after > end:
                raise CutShortError(after) if depth == 0 else FramingError()
            if number == _GRAPH_NODE and message == "graph":
                self.count_node()
            if kind == _DELIMITED and after - body > LARGE_BYTES:
                replacement = self.replace(message, number, body, after, depth)
                if replacement is not None:
                    pieces += [self.read(copied, position), replacement]
                    copied = after
            elif message == "tensor" and number in _PAYLOAD_FIELDS and kind != _DELIMITED:
                break  # one field per element, which no exporter writes: too slow to walk, so keep the rest
            position = after
        return b"".join([*pieces, self.read(copied, end)])

    def count_node(self) -> None:
        """Here, because parsing them would already take the memory that the limit guards."""
        self.nodes += 1
        if self.nodes > MAX_NODES:
            raise ModelError(f"the graph has more than the limit of {MAX_NODES:,} nodes")

    def replace(self, message: str, number: int, start: int, end: int, depth: int) -> bytes | None:
        child = _CHILDREN[message].get(number)
        if child is not None:
            return delimited(number, self.slim(child, start, end, depth + 1))
        if message == "tensor" and number in _PAYLOAD_FIELDS:
            return _reference(number, start, end - start)
        if message == "attribute" and number == _ATTRIBUTE_STRING:  # such as an embedded context binary
            header = onnx.TensorProto(dims=[end - start], data_type=onnx.TensorProto.UINT8).SerializeToString()
            return delimited(_ATTRIBUTE_TENSOR, header + _reference(RAW_DATA, start, end - start))
        return b"" if message == "model" and number == _TRAINING_INFO else None


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
        shift += 7


def read_without_weights(file: BinaryIO, size: int) -> onnx.ModelProto:
    """Parse a seekable binary model. Raises `FramingError` or protobuf's `DecodeError` if it is none."""
    return onnx.load_model_from_string(_Walker(file, size).slim("model", 0, size, 0))
