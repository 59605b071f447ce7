"""A graph that can be rewritten in place, leaving the graph that it was made from untouched."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from qnnlint.model.graph import Graph, Node, Shape, Tensor
from qnnlint.model.values import Computed
from qnnlint.ort.verdict import Failure

if TYPE_CHECKING:
    from qnnlint.model.graph import Array


def _copy(node: Node) -> Node:
    return Node(
        *(node.name, node.op_type, node.inputs, node.outputs, node.attributes, node.domain, node.opset),
        *(node.index, node.subgraphs, node.captures, node.proto, node.caller, node.origins),
    )


class Editor:
    """Works on private copies of the nodes, so a node keeps its identity however it is edited.

    Change nodes only through these methods. Tensors are shared and never change: `swap` in a new one instead.
    """

    def __init__(self, graph: Graph, onnxruntime: str = "") -> None:
        self.info = graph.info
        self.onnxruntime = onnxruntime  # its version; empty for the newest
        self.opset = graph.info.opsets.get("", 0)
        self.inputs = graph.inputs
        self.edits = 0  # grows with every change
        self.failures: list[Failure] = []  # rewrites that the runtime botches, which stops the session
        self.stale: set[Node] = set()  # nodes whose outputs may now be inferred better
        self.optimiser = ""  # the runtime's name for the one at work
        self.removed_by: dict[Node, str] = {}  # the last optimiser to remove a copy of each of the model's nodes
        self._outputs = list(graph.outputs)
        self._output_set = set(graph.outputs)
        self._serials: dict[Node, int] = {}  # the live nodes, in order of creation
        self._created = 0
        self._by_type: dict[str, dict[Node, None]] = {}
        self._producers: dict[Tensor, Node] = {}
        self._readers: dict[Tensor, dict[Node, int]] = {}
        self._sources: dict[Node, Node] = {}
        self._edited: set[Node] = set()
        self._recaptured: dict[Node, list[dict[Tensor, Tensor]]] = {}
        self._order: tuple[int, list[Node]] = (-1, [])
        for node in graph.nodes:
            self._sources[self.adopt(node)] = node
        self.edits = 0

    # Looking

    def __contains__(self, node: Node) -> bool:
        return node in self._serials

    def nodes(self) -> list[Node]:
        """A snapshot in the runtime's own topological order: depth first from the last leaf."""
        if self._order[0] != self.edits:
            self._order = (-1, [])  # frees the nodes that have gone, before sorting needs the room
            self._order = (self.edits, self._sorted())
        return self._order[1]

    def nodes_of(self, *op_types: str) -> list[Node]:
        """A snapshot of the nodes of these types, type by type in order of creation. Much cheaper than `nodes`."""
        return [node for op_type in op_types for node in self._by_type.get(op_type, ())]

    def unordered(self) -> list[Node]:
        return list(self._serials)

    def initializers(self) -> list[Tensor]:
        return [tensor for tensor, readers in self._readers.items() if tensor.stored and readers]

    def source(self, node: Node) -> Node | None:
        """The node of the last frozen graph that this one began as."""
        return self._sources.get(node)

    def is_as_it_was(self, nodes: Sequence[Node], sources: Sequence[Node]) -> bool:
        """Whether these are unedited copies of just those nodes of the last frozen graph."""
        return self._edited.isdisjoint(nodes) and list(map(self._sources.get, nodes)) == list(sources)

    def producer(self, tensor: Tensor | None) -> Node | None:
        return self._producers.get(tensor)  # type: ignore[arg-type]

    def consumers(self, tensor: Tensor | None) -> list[Node]:
        """The readers of a tensor, once for each operand."""
        readers = self._readers.get(tensor, {})  # type: ignore[arg-type]
        return [node for node, times in readers.items() for _ in range(times)]

    def readers(self, tensor: Tensor | None) -> Iterable[Node]:
        """Each reader once, without a copy: do not edit while walking them."""
        return self._readers.get(tensor, ())  # type: ignore[arg-type]

    def sole_consumer(self, tensor: Tensor | None) -> Node | None:
        """The one reader of a tensor that is read once and is no graph output."""
        readers = self._readers.get(tensor, {})  # type: ignore[arg-type]
        if len(readers) != 1 or tensor in self._output_set:
            return None
        ((node, times),) = readers.items()
        return node if times == 1 else None

    def reader_count(self, tensor: Tensor | None) -> int:
        return len(self._readers.get(tensor, ()))  # type: ignore[arg-type]

    def is_output(self, tensor: Tensor | None) -> bool:
        return tensor in self._output_set

    def is_used(self, tensor: Tensor | None) -> bool:
        return tensor in self._output_set or bool(self._readers.get(tensor))  # type: ignore[arg-type]

    # Making

    def tensor(self, like: Tensor, *, dtype: str = "", shape: Shape | None = None) -> Tensor:
        """A new activation, with the name of another, and its type and shape unless they are given."""
        return Tensor(like.name, dtype or like.dtype, like.shape if shape is None else shape, like.container)

    def constant(self, value: Array, name: str = "constant") -> Tensor:
        """A new initializer."""
        return self.lazy_constant(value.view, sys.intern(value.dtype.name), value.shape, name)

    def lazy_constant(self, compute: Callable[[], Array | None], dtype: str, shape: Shape | None, name: str) -> Tensor:
        """A new initializer whose elements are worked out only if someone asks."""
        return Tensor(name, dtype, shape, stored=True, source=Computed(compute))

    def add(
        self,
        op_type: str,
        inputs: Iterable[Tensor | None],
        outputs: Iterable[Tensor | None],
        attributes: Mapping[str, Any] | None = None,
        *,
        domain: str = "",
        replaces: Sequence[Node] = (),
    ) -> Node:
        """Add a node, which takes over its outputs from any earlier producer and stands for what it `replaces`."""
        origins = tuple(dict.fromkeys(origin for node in replaces for origin in node.origins))
        name = f"{origins[0].name if origins else op_type}#{self._created}"
        opset = self.info.opsets.get(domain, 1)
        index = origins[0].index if origins else 0
        node = Node(name, op_type, tuple(inputs), tuple(outputs), attributes or {}, domain, opset, index)
        node.stands_for = origins
        return self._link(node)

    def adopt(self, node: Node) -> Node:
        """Add a copy of a node from another graph."""
        return self._link(_copy(node))

    # Changing

    def remove(self, *nodes: Node) -> None:
        for node in nodes:
            del self._serials[node], self._by_type[node.op_type][node]
            self._sources.pop(node, None)
            for origin in node.origins:
                self.removed_by[origin] = self.optimiser
            for tensor in node.inputs + node.captures:
                if tensor is not None and (readers := self._readers.get(tensor)) is not None:
                    readers.pop(node, None)
                    if not readers:
                        del self._readers[tensor]  # or every tensor that a rewrite discards stays in memory
            for tensor in node.outputs:
                if tensor is not None and self._producers.get(tensor) is node:
                    del self._producers[tensor]
            self.edits += 1

    def remove_unused(self, node: Node | None) -> None:
        """Remove a node that nothing reads, and whatever only it needed."""
        pending = [node]
        while pending:
            node = pending.pop()
            if node is not None and node in self._serials and not any(map(self.is_used, node.outputs)):
                self.remove(node)
                pending += map(self.producer, node.inputs)

    def set_input(self, node: Node, position: int, tensor: Tensor | None) -> None:
        """Set an operand, lengthening the list if need be."""
        old = node.input(position)
        if old is not None:
            readers = self._readers[old]
            readers[node] -= 1
            if not readers[node]:
                del readers[node]
        if tensor is not None:
            readers = self._readers.setdefault(tensor, {})
            readers[node] = readers.get(node, 0) + 1
        inputs = list(node.inputs) + [None] * (position + 1 - len(node.inputs))
        inputs[position] = tensor
        node.inputs = tuple(inputs)
        self._touch(node)

    def set_output(self, node: Node, position: int, tensor: Tensor) -> None:
        old = node.outputs[position]
        if old is not None and self._producers.get(old) is node:
            del self._producers[old]
        self._producers[tensor] = node
        node.outputs = (*node.outputs[:position], tensor, *node.outputs[position + 1 :])
        self._touch(node)

    def set_attributes(self, node: Node, **attributes: Any) -> None:
        """Set attributes; None removes one."""
        node.attributes = {key: value for key, value in {**node.attributes, **attributes}.items() if value is not None}
        self._touch(node)

    def set_domain(self, node: Node, domain: str) -> None:
        node.domain = domain
        self._touch(node)

    def substitute(self, node: Node, tensors: Mapping[Tensor, Tensor]) -> None:
        """Make one node read the mapped tensors instead, in its subgraphs too."""
        changed = tensors.keys() & (node.inputs + node.captures)
        if not changed:
            return
        moved = [(tensors[old], self._readers[old].pop(node)) for old in changed]
        for new, times in moved:
            readers = self._readers.setdefault(new, {})
            readers[node] = readers.get(node, 0) + times
        node.inputs = tuple([tensor and tensors.get(tensor, tensor) for tensor in node.inputs])
        if node.captures:
            self._recaptured.setdefault(node, []).append({old: tensors[old] for old in changed})
            node.captures = tuple(tensors.get(tensor, tensor) for tensor in node.captures)
        self._touch(node)

    def substitute_outputs(self, tensors: Mapping[Tensor, Tensor]) -> None:
        if not self._output_set.isdisjoint(tensors):
            self._outputs = [tensors.get(tensor, tensor) for tensor in self._outputs]
            self._output_set = set(self._outputs)
            self.edits += 1

    def redirect(self, old: Tensor, new: Tensor) -> None:
        """Make every reader of one tensor read another. A graph output stays as it is."""
        for node, times in list(self._readers.get(old, {}).items()) if old is not new else ():
            if times == 1 and not node.captures:
                self.set_input(node, node.inputs.index(old), new)  # quicker on a node with thousands of operands
            else:
                self.substitute(node, {old: new})

    def swap(self, old: Tensor, new: Tensor) -> None:
        """Put one tensor in the place of another everywhere: in its producer, its readers and the graph's outputs."""
        self.redirect(old, new)
        producer = self._producers.get(old)
        if producer is not None:
            self.set_output(producer, producer.outputs.index(old), new)
        self.substitute_outputs({old: new})

    # Subgraphs

    def open(self, node: Node, subgraph: Graph) -> Editor:
        """An editor for one of a node's subgraphs, brought up to date with the changes out here."""
        inner = Editor(subgraph, self.onnxruntime)
        inner.optimiser, inner.removed_by = self.optimiser, self.removed_by
        for tensors in self._recaptured.get(node, ()):
            for old, new in tensors.items():
                inner.swap(old, new)
                if new.shape != old.shape or new.constant != old.constant:
                    inner.stale.update(inner.consumers(new))
        return inner

    def rewrite_subgraphs(self, node: Node, rewrite: Callable[[Editor], object]) -> None:
        rewritten: dict[Graph, Graph] = {}
        for subgraph in node.subgraphs:
            inner = self.open(node, subgraph)
            rewrite(inner)
            self.failures += inner.failures
            rewritten[subgraph] = inner.freeze() if inner.edits else subgraph
        self._recaptured.pop(node, None)
        if any(new is not old for old, new in rewritten.items()):
            node.subgraphs = tuple(rewritten.values())
            graphs = {key: rewritten[value] for key, value in node.attributes.items() if isinstance(value, Graph)}
            self.set_attributes(node, **graphs)
            self._recount_captures(node)

    def freeze(self, *, share: bool = True) -> Graph:
        """The graph as it stands, which becomes the `source` for later edits.

        Without `share` it holds this editor's own nodes instead, and lasts only until the next edit.
        """
        for node in [node for node in self._recaptured if node in self._serials]:
            self.rewrite_subgraphs(node, lambda _: None)
        nodes = self.nodes()
        if share:
            edited, sources = self._edited, self._sources
            self._sources = {n: _copy(n) if n in edited or n not in sources else sources[n] for n in nodes}
            self._edited = set()
            nodes = list(self._sources.values())
        return Graph(nodes, self.inputs, self._outputs, self.initializers(), self.info)

    def _recount_captures(self, node: Node) -> None:
        still_read = {tensor for graph in node.subgraphs for inner in graph.nodes for tensor in inner.reads()}
        still_read.update(tensor for graph in node.subgraphs for tensor in graph.outputs)
        for tensor in node.captures:
            if tensor not in still_read and tensor not in node.inputs:
                self._readers[tensor].pop(node, None)
        node.captures = tuple(tensor for tensor in node.captures if tensor in still_read)

    def _touch(self, node: Node) -> None:
        self._edited.add(node)
        self.edits += 1

    def _link(self, node: Node) -> Node:
        self._serials[node] = self._created
        self._created += 1
        self.edits += 1
        self._by_type.setdefault(node.op_type, {})[node] = None
        all_readers = self._readers
        for tensor in node.inputs + node.captures:
            if tensor is not None:
                readers = all_readers.get(tensor)
                if readers is None:
                    all_readers[tensor] = {node: 1}
                else:
                    readers[node] = readers.get(node, 0) + 1
        for tensor in node.outputs:
            if tensor is not None:
                self._producers[tensor] = node
        return node

    def _sorted(self) -> list[Node]:
        producers, serial = self._producers, self._serials.__getitem__
        parents = {
            node: [producers[tensor] for tensor in node.inputs + node.captures if tensor in producers]
            for node in self._serials
        }
        has_child = {parent for found in parents.values() for parent in found}
        stack = [node for node in parents if node not in has_child]
        placed: dict[Node, None] = {}
        while stack:
            found = parents.pop(stack[-1], None)
            if found:
                if len(found) > 1:
                    found.sort(key=serial)
                stack += [parent for parent in found if parent in parents]
            else:
                placed[stack.pop()] = None
        return list(placed)
