"""The table of contents of an HTP context binary.

It is a FlatBuffer whose schema is not published. The field numbers were found by comparing binaries that QAIRT 2.47
to 2.51 compiled, and other versions of a table are not read.
"""

import struct
from contextlib import suppress
from typing import NamedTuple

from qnnlint.qnn.context_binary.description import Build, CompiledGraph, Description, Port, make_port, sdk_version
from qnnlint.target import CHIPS

_KNOWN_VERSION = 3
_MOST_TABLES = 100_000
_MOST_DIMS = 16
_GRAPH_FIGURES = struct.Struct("<I84xQ8xQ")  # their version, the graph's own weights and the shared ones


class _Table(NamedTuple):
    """The few FlatBuffer accessors that are needed. A wrong offset raises `struct.error` or `ValueError`."""

    data: bytes
    start: int

    def _read(self, code: str, at: int) -> int:
        if at < 0:
            raise ValueError("offset before the buffer")
        return int(struct.unpack_from(code, self.data, at)[0])

    def _field(self, index: int) -> int | None:
        layout = self.start - self._read("<i", self.start)
        slot = 4 + 2 * index
        offset = self._read("<H", layout + slot) if slot < self._read("<H", layout) else 0
        return self.start + offset if offset else None

    def _follow(self, at: int | None) -> int:
        if at is None:
            raise ValueError("absent field")
        return at + self._read("<I", at)

    def _items(self, index: int, width: int, most: int) -> range:
        if self._field(index) is None:
            return range(0)
        at = self._follow(self._field(index))
        if (length := self._read("<I", at)) > most:
            raise ValueError("implausible length")
        return range(at + 4, at + 4 + length * width, width)

    def number(self, index: int, code: str = "<I") -> int:
        at = self._field(index)
        return 0 if at is None else self._read(code, at)

    def real(self, index: int) -> float:
        at = self._field(index)
        return 0.0 if at is None else float(struct.unpack_from("<f", self.data, at)[0])

    def numbers(self, index: int) -> tuple[int, ...]:
        return tuple(self._read("<I", at) for at in self._items(index, 4, _MOST_DIMS))

    def blob(self, index: int) -> bytes:
        items = self._items(index, 1, 4096)
        return self.data[items.start : items.stop]

    def text(self, index: int) -> str:
        return self.blob(index).decode(errors="replace")

    def table(self, index: int) -> "_Table":
        return _Table(self.data, self._follow(self._field(index)))

    def tables(self, index: int) -> list["_Table"]:
        return [_Table(self.data, self._follow(at)) for at in self._items(index, 4, _MOST_TABLES)]

    def versioned(self) -> "_Table":
        """The contents of a wrapper that holds a version number and one table for each version."""
        if self.number(0) != _KNOWN_VERSION:
            raise ValueError("unknown version")
        return self.table(2)


def describe_header(data: bytes) -> Description:
    """Empty when the table is damaged or of another version."""
    try:
        binary = _Table(data, struct.unpack_from("<I", data)[0]).table(0).versioned()
        chip = CHIPS.get(binary.number(16))
        hardware = binary.blob(15)
        arch = struct.unpack("<II", hardware)[1] if len(hardware) == 8 else chip.arch if chip else 0
        builds = (Build(chip, arch, 0),) if arch else ()
        description = Description(binary.number(0), sdk_version(binary.text(1)), builds)
    except (struct.error, ValueError):
        return Description()
    try:
        return description._replace(graphs=_graphs(binary))
    except (struct.error, ValueError):
        return description


def _graphs(binary: _Table) -> tuple[CompiledGraph, ...]:
    graphs = []
    ports = 0
    for entry in binary.tables(10):
        graph = entry.versioned().table(0).table(0)
        inputs, outputs = graph.tables(2), graph.tables(4)
        if (ports := ports + len(inputs) + len(outputs)) > _MOST_TABLES:
            raise ValueError("implausibly many tensors")
        signature = tuple(map(_port, inputs)), tuple(map(_port, outputs))
        graphs.append(CompiledGraph(graph.text(0), *signature, *_weights(entry.versioned())))
    return tuple(graphs)


def _weights(graph: _Table) -> tuple[int | None, int]:
    try:
        version, own, shared = _GRAPH_FIGURES.unpack_from(graph.blob(2))
    except (struct.error, ValueError):
        return None, 0
    return (own, shared) if version == 1 else (None, 0)


def _port(tensor: _Table) -> Port:
    scale, offset = 0.0, 0
    with suppress(struct.error, ValueError):
        scale, offset = tensor.table(15).real(0), tensor.table(15).number(1, "<i")
    return make_port(
        tensor.text(9), tensor.numbers(7), tensor.number(3), tensor.number(4), tensor.number(5), scale, offset
    )
