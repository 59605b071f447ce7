"""The graph as the page's script takes it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from qnnlint.finding import Result
from qnnlint.placement.placement import Placement
from qnnlint.report.html.names import Name, Names
from qnnlint.report.html.ops import Constant, Op, OpGraph
from qnnlint.report.html.regions import Box, Regions, ops_in
from qnnlint.report.html.sections.runtime import place_words
from qnnlint.wording import listing, percent

Json = dict[str, Any]


class GraphContent:
    def __init__(self, result: Result, placement: Placement) -> None:
        self._result = result
        self._placement = placement
        self._seen = result.runtime["placement"] if result.runtime else None
        self._differences = {each["node"]: each for each in self._seen["differences"]} if self._seen else {}
        self.graph = OpGraph(placement, self._differences)
        self._regions = Regions(self.graph, result.target.device)
        self._notes = {"": 0}
        numbers = {node.name: number for node, number in self.graph.of_node.items()}
        self._time = [0.0] * len(self.graph.ops)
        for entry in result.estimate["nodes"] if result.estimate else ():
            if (op := next((numbers[name] for name in entry["nodes"] if name in numbers), None)) is not None:
                self._time[op] += entry["share"]
        layers = result.accuracy["layers"] if result.accuracy else []
        self._layers = {numbers.get(layer["node"]): layer for layer in reversed(layers)}

    def json(self) -> Json:
        graph, names = self.graph, Names(self.graph, self._placement)
        tensors = names.tensors()
        numbers = {tensor: number for number, tensor in enumerate(tensors)}
        return {
            "basis": self._basis(),
            "ops": [
                self._op(number, op) | {"constants": [(numbers[it.tensor], _remark(it, names)) for it in op.constants]}
                for number, op in enumerate(graph.ops)
            ],
            "nodes": [self._name(name) for name in names.nodes()],
            "tensors": [(*self._name(name), tensor.nbytes) for tensor, name in tensors.items()],
            "notes": list(self._notes),
            "edges": [(it.source, it.target, numbers[it.tensor], it.crosses, it.copies) for it in graph.edges],
            "boxes": [self._box(box) for box in self._regions.top_level()],
        }

    def _basis(self) -> str:
        if self._placement.session == "fails":
            return "The session fails: this is how the nodes would have been placed."
        if self._seen is None:
            return "Drawn as predicted."
        return "Drawn as the runtime check saw it" + (", which is not as predicted." if self._differences else ".")

    def _name(self, name: Name) -> tuple[str, str, int | None, int]:
        """Thousands of names share a few notes."""
        return name.name, name.type, name.op, self._notes.setdefault(name.note, len(self._notes))

    def _op(self, number: int, op: Op) -> Json:
        known = {
            "partition": op.partition is not None and op.partition + 1,
            "module": op.module,
            "reason": op.reason,
            "others": [node.name for node in op.nodes[1:]],
            "share": op.compute_share and percent(op.compute_share),
            "time": self._time[number],
            "facts": list(self._facts(number, op)),
        }
        return {"name": op.name, "type": op.op_type, "kind": op.kind} | {key: it for key, it in known.items() if it}

    def _facts(self, number: int, op: Op) -> Iterator[tuple[str, str]]:
        if difference := next(filter(None, (self._differences.get(node.name) for node in op.nodes)), None):
            predicted = place_words(difference["predicted"], self._result.target.device)
            yield "predicted", f"{predicted}, but the runtime check saw it here"
        if layer := self._layers.get(number):
            yield "error", f"{percent(layer['share'])} of the output's, from {layer['source']}"

    def _box(self, box: Box) -> Json | int:
        if isinstance(box, int):
            return box
        numbers = ops_in(box)
        shares: dict[str, float] = {}
        for op in (self.graph.ops[number] for number in numbers):
            label = op.name if op.kind in ("input", "output") else op.op_type
            shares[label] = shares.get(label, 0.0) + op.compute_share
        return {
            "title": box.title,
            "kind": box.kind,
            "module": self._regions.module_of(numbers),
            "types": listing(sorted(shares, key=lambda label: -shares[label]), most=3),
            "share": percent(round(sum(shares.values()), 12)),
            "children": [self._box(child) for child in box.children],
        }


def _remark(constant: Constant, names: Names) -> str:
    quantised = constant.granularity and f"quantised {constant.granularity}"
    return ", ".join(filter(None, (quantised, "made by the runtime" * (constant.tensor not in names.stored))))
