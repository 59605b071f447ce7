"""Counts the nodes in a binary model's bytes, subgraphs included, without the memory that parsing them would take.

Protobuf reads messages that are joined end to end as one. So all the nodes of one depth are split into their
attributes by a single parse, and all those into their subgraphs by another.
"""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from qnnlint.errors import ModelError
from qnnlint.model.limits import MAX_NESTING

# The fields through which a message can hold a node.
_HOLDERS = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node"},
    "node": {5: "attribute"},
    "attribute": {6: "graph", 11: "graph"},
}


@cache
def _unparsed(message: str) -> Any:
    """A message class that leaves the fields of `_HOLDERS` as bytes."""
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="unparsed.proto")
    fields = file.message_type.add(name="Unparsed").field
    for number in _HOLDERS[message]:
        fields.add(name=f"field{number}", number=number, type=kinds.TYPE_BYTES, label=kinds.LABEL_REPEATED)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Unparsed"))


def count_nodes(message: str, fields: bytes, depth: int) -> int:
    """The nodes within some whole fields of a message that lies `depth` messages deep in the model."""
    check_depth(depth)
    if message not in _HOLDERS:
        return 0
    parsed = _unparsed(message).FromString(fields)
    nodes = 0
    for number, kind in _HOLDERS[message].items():
        if children := getattr(parsed, f"field{number}"):
            nodes += count_nodes(kind, b"".join(children), depth + 1) + (len(children) if kind == "node" else 0)
    return nodes


def check_depth(depth: int) -> None:
    """Each subgraph is three messages deeper than the last: a node, an attribute and a graph."""
    if depth > 3 * MAX_NESTING + 4:
        raise ModelError(f"subgraphs are nested deeper than the limit of {MAX_NESTING}")
