"""Parses a binary model without reading its weights.

Walks protobuf's framing, copies what is small, and turns each large payload into an external-data reference
into the same file. Plain seeks and reads are used: mmap would count the weights as memory. Nothing is copied until
the walk is over, so a model past a limit is refused before it has taken any.
"""

import io
from collections.abc import Mapping, Sequence
from typing import BinaryIO, NamedTuple

import onnx

from qnnlint.errors import ModelError
from qnnlint.model.limits import MAX_ENTRIES, MAX_NODES, MAX_STRUCTURE_BYTES
from qnnlint.model.node_count import check_depth, count_nodes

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
# Lists with one field for each element. They are too slow to walk, and no large payload follows them.
_ELEMENT_FIELDS = {
    *(("tensor", number, kind) for number in _PAYLOAD_FIELDS for kind in (_VARINT, _FIXED64, _FIXED32)),
    ("tensor", 6, _DELIMITED),
    ("attribute", 7, _FIXED32),
    ("attribute", 8, _VARINT),
    ("attribute", 9, _DELIMITED),
}
_LONGEST_RUN_BYTES = 1 << 18  # of small fields that are counted at once
_LEAST_NODE_BYTES = 2
_TRAINING_INFO = 20


class FramingError(Exception):
    """The bytes are not a protobuf message."""


class CutShortError(FramingError):
    def __init__(self, needed: int) -> None:
        self.needed = needed


def delimited(number: int, payload: bytes) -> bytes:
    """Encode one length-delimited field."""
    return field_header(number, len(payload)) + payload


def field_header(number: int, length: int) -> bytes:
    """What comes before the payload of a length-delimited field."""
    return _varint_bytes(number << 3 | _DELIMITED) + _varint_bytes(length)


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


class Span(NamedTuple):
    """Bytes that are still in a file."""

    start: int
    length: int


Piece = bytes | Span


def _framed(number: int, pieces: Sequence[Piece]) -> list[Piece]:
    return [
        field_header(number, sum(piece.length if isinstance(piece, Span) else len(piece) for piece in pieces)),
        *pieces,
    ]


class _Walker:
    def __init__(self, file: BinaryIO, size: int) -> None:
        self.file = file
        self.size = size
        self.kept = 0
        self.entries = 0
        self.nodes = 0
        self.uncounted: list[tuple[str, Span, int]] = []

    def read(self, piece: Piece) -> bytes:
        if isinstance(piece, bytes):
            return piece
        self.file.seek(piece.start)
        return self.file.read(piece.length)

    def keep(self, message: str, start: int, end: int, depth: int, *, counted: bool = True) -> Piece:
        """Whole fields of a message that stay as they are. Their nodes are counted once there could be too many."""
        span = Span(start, end - start)
        self.kept += span.length
        if self.kept > MAX_STRUCTURE_BYTES:
            raise ModelError(f"the graph, weights aside, is larger than the limit of {MAX_STRUCTURE_BYTES >> 20} MB")
        if counted and span.length:
            self.uncounted.append((message, span, depth))
        while self.uncounted and self.kept > _LEAST_NODE_BYTES * MAX_NODES:
            message, run, depth = self.uncounted.pop()
            self.nodes += count_nodes(message, self.read(run), depth)
        if self.nodes > MAX_NODES:
            raise ModelError(f"the graph has more than the limit of {MAX_NODES:,} nodes")
        if self.entries > MAX_ENTRIES:
            raise ModelError(f"the graph has more than the limit of {MAX_ENTRIES:,} nodes, tensors and other entries")
        return span

    def skip_small(self, start: int, end: int, window_bytes: int) -> int:
        """Pass quickly over a graph's small entries, which are nearly all of it, up to one window's worth."""
        self.file.seek(start)
        window = self.file.read(min(end - start, window_bytes))
        position = entries = 0
        last = len(window) - 2
        while position < last and window[position] & 0x87 == _DELIMITED and window[position] > 7:
            length = window[position + 1]
            if length > 0x7F:
                length = (length & 0x7F | window[position + 2] << 7) + 1
                if length > LARGE_BYTES:
                    break
            position += 2 + length
            entries += 1
        if start + position > end:
            raise FramingError
        self.entries += entries
        return start + position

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

    def slim(self, message: str, start: int, end: int, depth: int) -> list[Piece]:
        """The message between two offsets, less its large payloads."""
        check_depth(depth)
        pieces: list[Piece] = []
        position = copied = start
        while position < end:
            if position - copied > _LONGEST_RUN_BYTES:
                pieces.append(self.keep(message, copied, position, depth))
                copied = position
            if message in ("graph", "function"):
                # The window grows with the run of small entries, so that little of the next weight is read.
                position = self.skip_small(position, end, position - copied)
                if position == end:
                    break
            number, kind, body, after = self.field(position)
            self.entries += 1
            if after > end:
                raise CutShortError(after) if depth == 0 else FramingError()
            if kind == _DELIMITED and after - body > LARGE_BYTES:
                replacement = self.replace(message, number, body, after, depth)
                pieces.append(self.keep(message, copied, position, depth))
                pieces += (
                    [self.keep(message, position, after, depth, counted=False)] if replacement is None else replacement
                )
                copied = after
            elif (message, number, kind) in _ELEMENT_FIELDS:
                return [*pieces, self.keep(message, copied, end, depth, counted=False)]
            position = after
        return [*pieces, self.keep(message, copied, end, depth)]

    def replace(self, message: str, number: int, start: int, end: int, depth: int) -> list[Piece] | None:
        child = _CHILDREN[message].get(number)
        if child is not None:
            self.nodes += child == "node"
            return _framed(number, self.slim(child, start, end, depth + 1))
        if message == "tensor" and number in _PAYLOAD_FIELDS:
            return [_reference(number, start, end - start)]
        if message == "attribute" and number == _ATTRIBUTE_STRING:  # such as an embedded context binary
            header = onnx.TensorProto(dims=[end - start], data_type=onnx.TensorProto.UINT8).SerializeToString()
            return [delimited(_ATTRIBUTE_TENSOR, header + _reference(RAW_DATA, start, end - start))]
        return [] if message == "model" and number == _TRAINING_INFO else None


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
    walker = _Walker(file, size)
    return onnx.load_model_from_string(b"".join(map(walker.read, walker.slim("model", 0, size, 0))))


class _Filler(_Walker):
    def __init__(self, skeleton: bytes, payloads: Mapping[bytes, Span]) -> None:
        super().__init__(io.BytesIO(skeleton), len(skeleton))
        self.payloads = payloads

    def replace(self, message: str, number: int, start: int, end: int, depth: int) -> list[Piece] | None:
        if number in _CHILDREN[message]:
            return super().replace(message, number, start, end, depth)
        payload = self.payloads.get(self.read(Span(start, end - start)).rstrip(b"\0"))
        return None if payload is None else _framed(number, [payload])

    def keep(self, message: str, start: int, end: int, depth: int, *, counted: bool = True) -> Piece:
        return self.read(Span(start, end - start))


def placeholder(key: bytes) -> bytes:
    """Stands for a tensor's `raw_data` in a model for `with_payloads`. The key must not end in a zero."""
    return key.ljust(LARGE_BYTES + 1, b"\0")


def with_payloads(skeleton: bytes, payloads: Mapping[bytes, Span]) -> list[Piece]:
    """The pieces of a binary model in which each `placeholder` has given way to the span that its key stands for."""
    return _Filler(skeleton, payloads).slim("model", 0, len(skeleton), 0)
