"""A node's surroundings, and the placement model's opinion of nodes that are put there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from qnnlint.model.graph import Graph, ModelInfo, Node, Tensor
from qnnlint.ort.verdict import LONE_QDQ
from qnnlint.placement.predict import place
from qnnlint.rewrites.carriers import is_adapter
from qnnlint.target import Target


class Site:
    """The model, with some new nodes laid over it."""

    def __init__(self, graph: Graph, new_nodes: Sequence[Node] = ()) -> None:
        self.graph = graph
        self._new = Graph(new_nodes, (), (), (), graph.info)

    def with_nodes(self, nodes: Sequence[Node]) -> Site:
        return Site(self.graph, (*self._new.nodes, *nodes))

    def holds(self, node: Node) -> bool:
        """Whether a node is valid and in the main graph, where fixes reach, rather than in a branch or a loop."""
        return node not in self.graph.info.invalid_nodes and any(
            self.graph.producer(tensor) is node for tensor in node.writes()
        )

    def producer(self, tensor: Tensor | None) -> Node | None:
        return self._new.producer(tensor) or self.graph.producer(tensor)

    def consumers(self, tensor: Tensor | None) -> Sequence[Node]:
        return self.graph.consumers(tensor) or self._new.consumers(tensor)

    def is_read(self, tensor: Tensor | None) -> bool:
        return bool(self.consumers(tensor)) or self.graph.is_output(tensor)

    def dequantiser(self, tensor: Tensor | None) -> Node | None:
        producer = self.producer(tensor)
        return producer if producer is not None and producer.op_type == "DequantizeLinear" else None

    def quantiser(self, tensor: Tensor | None) -> Node | None:
        return next((node for node in self.consumers(tensor) if node.op_type == "QuantizeLinear"), None)

    def refused(self, nodes: Sequence[Node], target: Target) -> list[Node]:
        """Which of these nodes the target would not run, between the Q and DQ nodes that the model has there."""
        judged = [node for node in nodes if not is_adapter(node) and node.op_type != "Identity"]
        written = {tensor for node in nodes for tensor in node.writes()}
        before = [self.dequantiser(x) for node in judged for x in node.reads() if x not in written]
        after = [each for node in judged for x in node.writes() if x.name for each in self._up_to_quantiser(x)]
        trial = list(dict.fromkeys(node for node in (*before, *judged, *after) if node is not None))
        graph = self._isolated(trial)
        if any(node.is_qdq for node in trial):
            target = replace(target, ep_options={**target.ep_options, "offload_graph_io_quantization": "0"})
        placement = place(graph, target)
        # Only the trial's small size leaves a Q or DQ alone.
        bad = {node for node, refusal in placement.cpu_nodes.items() if refusal.cause != LONE_QDQ}
        bad.update(node for failure in placement.failures for node in failure.nodes)
        copies = dict(zip(trial, graph.nodes, strict=True))
        return [node for node in judged if copies[node] in bad]

    def _up_to_quantiser(self, tensor: Tensor) -> list[Node | None]:
        """The Q after a tensor, with any Relu or Clip before it, which the provider may take into the same group."""
        clip = self.graph.sole_reader(tensor, "Relu", "Clip")
        quantiser = self.quantiser(clip.output()) if clip is not None else None
        return [clip, quantiser] if quantiser is not None else [self.quantiser(tensor)]

    def _isolated(self, nodes: list[Node]) -> Graph:
        """The nodes as a model of their own. They are copied, since what was computed outside is now given."""
        written = {tensor for node in nodes for tensor in node.writes()}
        read = {tensor for node in nodes for tensor in node.reads()}
        copies: dict[Tensor | None, Tensor] = {}
        for tensor in dict.fromkeys(tensor for node in nodes for tensor in node.reads() + node.writes()):
            stored = tensor.constant and tensor not in written
            source = tensor.source if tensor.constant else None
            copies[tensor] = replace(tensor, name=f"t{len(copies)}", stored=stored, overridable=False, source=source)
        copied = [
            replace(
                node,
                name=f"n{index}",
                index=index,
                inputs=tuple(map(copies.get, node.inputs)),
                outputs=tuple(map(copies.get, node.outputs)),
            )
            for index, node in enumerate(nodes)
        ]
        given = [copy for tensor, copy in copies.items() if tensor not in written]
        outputs = [copy for tensor, copy in copies.items() if tensor not in read and (tensor in written)]
        opsets = {**{node.domain: node.opset for node in nodes}, **self.graph.info.opsets}
        info = ModelInfo(ir_version=self.graph.info.ir_version, opsets=opsets)
        return Graph(copied, [x for x in given if not x.stored], outputs, [x for x in given if x.stored], info)
