"""Fresh names, so that no existing one has to change."""

from __future__ import annotations

from typing import TYPE_CHECKING

import onnx_ir as ir

if TYPE_CHECKING:
    from qnnlint.model.graph import Array


class Names:
    def __init__(self, graph: ir.Graph) -> None:
        self._graph = graph
        self._values = dict.fromkeys(ir.convenience.create_value_mapping(graph), 0)
        self._nodes = {node.name or "": 0 for node in graph.all_nodes()}

    def value(self, wish: str) -> str:
        return _claim(wish, self._values)

    def node(self, wish: str) -> str:
        return _claim(wish, self._nodes)

    def initializer(self, wish: str, array: Array) -> ir.Value:
        tensor = ir.tensor(array, name=self.value(wish))
        value = ir.Value(name=tensor.name, type=ir.TensorType(tensor.dtype), shape=ir.Shape(array.shape))
        value.const_value = tensor
        self._graph.register_initializer(value)
        return value


def _claim(wish: str, taken: dict[str, int]) -> str:
    """`taken` holds each name with the last number that was put after it."""
    name = wish
    while name in taken:
        taken[wish] += 1
        name = f"{wish}_{taken[wish]}"
    taken[name] = 0
    return name
