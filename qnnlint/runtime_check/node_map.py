"""Traces the nodes of the graph that the runtime has optimised back to the model's own."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from qnnlint.model.graph import Graph, Node
from qnnlint.placement.placement import Placement
from qnnlint.runtime_check.native_log import tidy
from qnnlint.runtime_check.observations import SeenPlacement

_COPY_SUFFIX = re.compile(r"(?:_token_\d+|/duplicated)$")
_INSERTED = ("Transpose", "QuantizeLinear", "DequantizeLinear")  # what the layout pass adds on no node's behalf
_NAMED_TAIL = re.compile(r"\S* ?node `.*` will not be assigned to QNN EP\.?")


class NodeMap:
    """A node is known by its name where that survived, and otherwise by the tensors that it writes."""

    def __init__(self, graph: Graph, predicted: Placement, facts: Mapping[str, Any]) -> None:
        self._facts = facts
        self._predicted = predicted
        self._nodes = {node.name: node for node in graph.walk()}
        self._producers = {tensor.name: node for node in graph.walk() for tensor in node.writes()}
        self._executing = {*predicted.qnn_nodes, *predicted.cpu_nodes}
        assigned = [(on_qnn, *node) for on_qnn, nodes in facts.get("assignment", ()) for node in nodes]
        if facts.get("placement_needs_a_run"):
            assigned = list(self._with_unnamed_nodes(assigned))
        self._types = {name: op_type for _, name, op_type in assigned}
        self._nameless = {(on_qnn, op_type) for on_qnn, name, op_type in assigned if not name}
        self._shown: dict[str, tuple[str, list[str], list[str]]] = facts.get("shown", {})
        self._tensors = {name for _, inputs, outputs in self._shown.values() for name in (*inputs, *outputs)}
        self._readers = {tensor: name for name, (_, inputs, _) in reversed(self._shown.items()) for tensor in inputs}

    def _with_unnamed_nodes(self, on_cpu: list[tuple[bool, str, str]]) -> Iterator[tuple[bool, str, str]]:
        """A profile lists only the CPU's nodes, and numbers the unnamed ones. The rest are the provider's."""
        numbered = Counter(op for _, name, op in on_cpu if name not in self._nodes and re.fullmatch(rf"{op}_\d+", name))
        yield from on_cpu
        for op_type, found in numbered.items():
            yield False, "", op_type
            if found < len(self._unnamed(op_type)):
                yield True, "", op_type

    def _unnamed(self, op_type: str) -> list[Node]:
        return [node for node in self._executing if node.op_type == op_type and node.proto and not node.proto.name]

    def op_type(self, name: str) -> str:
        return self._shown[name][0] if name in self._shown else self._types.get(name, "")

    def origins(self, name: str) -> list[Node]:
        """The model's nodes behind one of the runtime's; none for a node that it merely inserted."""
        visited = set()
        while name not in visited:
            visited.add(name)
            name = self._before_copying(name)
            if found := self._own_origins(name):
                return found
            if self.op_type(name) in _INSERTED or name not in self._shown:
                break
            # A piece of an op that was expanded belongs with the piece that reads it.
            name = next((self._readers[out] for out in self._shown[name][2] if out in self._readers), name)
        return []

    def behind(self, op: str) -> list[Node]:
        """The model's nodes behind one of the QNN graph's ops; none for an op that the runtime added."""
        return list(dict.fromkeys(node for name in self._sources(op) for node in self.origins(name)))

    def added_op_type(self, op: str) -> str:
        return next(filter(None, map(self.op_type, self._sources(op))), op)

    def _sources(self, op: str) -> list[str]:
        sources = self._facts.get("ops", {}).get(op, [op])
        return [name for name in sources if "uantizeLinear" not in self.op_type(name)] or sources

    def _before_copying(self, name: str) -> str:
        """`conv_token_1` is `conv` after the layout pass. `Transpose_token_1` is merely the second one inserted."""
        stem, op_type = name, self.op_type(name)
        while stem not in self._nodes and (shorter := _COPY_SUFFIX.sub("", stem)) != stem:
            stem = shorter
            if stem in self._shown and self.op_type(stem) == op_type and op_type not in _INSERTED:
                return name if stem in self._types else stem
        return stem if stem in self._nodes and op_type in ("", self._nodes[stem].op_type) else name

    def _own_origins(self, name: str) -> list[Node]:
        op_type, _, outputs = self._shown.get(name, ("", [], []))
        named = [self._nodes[name]] if name in self._nodes else []
        writers = [self._producers[output] for output in outputs if output in self._producers]
        if op_type in _INSERTED and not named:
            writers = [node for node in writers if node.op_type == op_type]
        found = dict.fromkeys(named or writers)
        pending = [*named, *writers]
        visited = set(pending)
        while pending:
            # Upwards, through the tensors that no longer exist: their producers were fused into this node, or dropped.
            node = pending.pop()
            if node.name in self._shown and node not in found:
                continue
            if node in self._executing:
                found[node] = None
            lost = (tensor.name for tensor in node.reads() if self._shown and tensor.name not in self._tensors)
            fresh = [self._producers[name] for name in lost if name in self._producers]
            pending += [producer for producer in fresh if producer not in visited]
            visited.update(fresh)
        return list(found)

    def _behind_nameless(self, op_type: str, *, on_qnn: bool) -> list[Node]:
        """The nodes that may be behind a nameless one, which the runtime makes when it expands an op such as Mish.

        Only its type is on record. Where that type is on both sides, the prediction decides.
        """
        pieces = [name for name in self._shown if name.startswith(f"unnamed_{op_type}_")]
        nodes = [node for name in pieces for node in self.origins(name)] if self._shown else self._unnamed(op_type)
        if (not on_qnn, op_type) in self._nameless:
            return [node for node in nodes if (node in self._predicted.qnn_nodes) == on_qnn]
        return nodes

    def placement(self) -> SeenPlacement:
        predicted, reasons = self._predicted, self._facts.get("reasons", {})
        qnn: dict[Node, int] = {}
        cpu: dict[Node, str] = {}
        partitions = 0
        for on_qnn, members in self._facts["assignment"]:
            for name, _ in members:
                origins = self.origins(name) if name else []
                if on_qnn:
                    qnn |= {node: partitions for node in origins if node not in qnn}
                else:
                    cpu |= {node: _reason(reasons.get(name, "")) for node in origins if node not in cpu}
            partitions += on_qnn
        for on_qnn, op_type in sorted(self._nameless):
            for node in self._behind_nameless(op_type, on_qnn=on_qnn):
                if on_qnn:
                    qnn.setdefault(node, min(predicted.qnn_nodes.get(node, 0), partitions - 1))
                else:
                    cpu.setdefault(node, _reason(reasons.get("", "")))
        if not self._shown:
            # Without the dumps there are no reasons, and a fused node cannot be traced, which refutes nothing.
            if self._facts.get("placement_needs_a_run") and partitions:
                qnn |= {node: min(at, partitions - 1) for node, at in predicted.qnn_nodes.items() if node not in cpu}
            cpu |= {node: why.reason for node, why in predicted.cpu_nodes.items() if node in cpu or node not in qnn}
        for node in qnn.keys() & cpu.keys():
            # The runtime copies Q and DQ nodes freely, so one that is on both sides contradicts no prediction.
            del (cpu if node.is_qdq and node in predicted.qnn_nodes else qnn)[node]
        order = {node: position for position, node in enumerate(self._nodes.values())}
        return SeenPlacement(partitions, qnn, {node: cpu[node] for node in sorted(cpu, key=order.__getitem__)})


def _reason(traced: str) -> str:
    reason = tidy(_NAMED_TAIL.sub(".", traced.replace("QNN EP.", "QNN EP. "))).rstrip(". ")
    if reason.endswith("Failed to add node"):
        return "Qualcomm's validator refuses it, and gives no reason"
    return reason or "the provider did not take it, and gives no reason"
