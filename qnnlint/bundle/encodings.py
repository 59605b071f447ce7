"""The quantisation parameters on both sides of each integer tensor that passes from one part of a bundle to another."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from qnnlint.bundle.stage import Stage
from qnnlint.model.graph import Node, Tensor
from qnnlint.ops.quantisation import DQ, Encoding, Q, encoding_of

if TYPE_CHECKING:
    from qnnlint.bundle.bundle import Bundle

_QUANTISED = ("uint8", "int8", "uint16", "int16")
_MOVES = ("Identity", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Slice", "Gather", "Split", "Expand")


class Side(NamedTuple):
    """A Q, a DQ or a compiled graph, and what it takes the integers to mean."""

    stage: Stage
    file: str
    encoding: Encoding | None  # None if it cannot be read


class Handover(NamedTuple):
    kind: str  # stages, contexts or cache
    tensor: str  # as the reader calls it
    writer: Side
    reader: Side

    @property
    def error(self) -> float | None:
        """The furthest that a value is moved, as a share of the writer's range. None if a side cannot be read."""
        written, read = self.writer.encoding, self.reader.encoding
        if written is None or read is None:
            return None
        if written.dtype != read.dtype:
            return 0.0  # the check of types speaks
        shift = max(abs(written.low - read.low), abs(written.high - read.high))
        return shift / written.span if shift > written.scale / 2 else 0.0


def handovers(bundle: Bundle) -> Iterator[Handover]:
    for link in bundle.links:
        if link.source.tensor is not None:
            yield from _between("stages", link.source.stage, link.source.tensor, link.stage, link.tensor)
    for stage in bundle.stages:
        nodes = stage.contexts.nodes if stage.contexts else []
        for tensor in dict.fromkeys(tensor for node in nodes for tensor in (*node.reads(), *node.writes())):
            yield from _between("contexts", stage, tensor, stage, tensor)
    for slots in bundle.cache.values():
        for writer, reader in product(slots, slots):
            if writer.present is not None:
                yield from _between("cache", writer.stage, writer.present, reader.stage, reader.past)


def _between(kind: str, source: Stage, written: Tensor, stage: Stage, read: Tensor) -> Iterator[Handover]:
    if read.dtype in _QUANTISED and (writer := _writer(source, written)):
        yield from (Handover(kind, read.name, writer, reader) for reader in _readers(stage, read))


def _writer(stage: Stage, tensor: Tensor | None) -> Side | None:
    while stage.graph is not None and tensor is not None and (node := stage.graph.producer(tensor)):
        if node.op_type in (Q, "EPContext"):
            return _side(stage, node, tensor)
        tensor = node.input(0) if node.op_type in _MOVES else None
    return None


def _readers(stage: Stage, tensor: Tensor) -> Iterator[Side]:
    waiting = [tensor]
    while waiting and stage.graph is not None:
        tensor = waiting.pop()
        for node in dict.fromkeys(stage.graph.consumers(tensor)):
            if node.op_type == "EPContext" or (node.op_type == DQ and node.input(0) is tensor):
                yield from filter(None, [_side(stage, node, tensor)])
            elif node.op_type in _MOVES and node.input(0) is tensor:
                waiting += node.writes()


def _side(stage: Stage, node: Node, tensor: Tensor) -> Side | None:
    """None where the integers are plain ones, have a scale for each channel, or the binary is reported as broken."""
    if node.op_type != "EPContext":
        encoding = encoding_of(node)
        return encoding and Side(stage, stage.session.filename, encoding)
    contexts = stage.contexts
    if contexts is None or any(binary.damage for binary in contexts.binaries.values()):
        return None
    if node not in contexts.compiled:
        unreadable = any(not binary.graphs for binary in contexts.binaries.values()) or not contexts.binaries
        return Side(stage, stage.session.filename, None) if unreadable else None
    port = contexts.port(node, tensor)
    if port is not None and port.encoding is None:
        return None
    return Side(stage, contexts.compiled[node].binary, port and port.encoding)
