"""Ends a model at chosen tensors, as `--cut-at` asks."""

from collections.abc import Callable, Collection, Iterator, MutableSequence, Sequence
from typing import TypeVar

import onnx

from qnnlint.errors import UsageError
from qnnlint.model.dtypes import DTYPE_CODES
from qnnlint.model.graph import Graph, Tensor
from qnnlint.model.names import text
from qnnlint.wording import did_you_mean, listing

T = TypeVar("T")


def find_cut(graph: Graph, model: onnx.ModelProto, names: Sequence[str]) -> list[Tensor]:
    """The tensors that the names stand for. Raises `UsageError` for one at which the model cannot end."""
    in_main_graph = {name for node in model.graph.node for name in node.output}
    computed = {x.name: x for node in graph.nodes for x in node.writes() if x.name in in_main_graph}
    for name in names:
        if name not in computed:
            raise UsageError(f"--cut-at {name}: {_why_not(graph, name, computed)}")
        if not computed[name].dtype or computed[name].container != "tensor":
            raise UsageError(f"--cut-at {name}: it is not a tensor of a known type; cut before or after it")
    return [computed[name] for name in dict.fromkeys(names)]


def _why_not(graph: Graph, name: str, computed: Collection[str]) -> str:
    if any(x.name == name for x in (*graph.inputs, *graph.initializers)):
        return "that is an input or a constant, so nothing would be left before it"
    if any(x.name == name for node in graph.walk() for x in node.writes()):
        return "that tensor lies inside a subgraph or a function; cut before or after the node that holds it"
    for node in graph.nodes:
        if node.name == name:
            operands = listing(x.name for x in node.reads() if x.name in computed)
            reads = f" reads {operands}, and" if operands else ""
            return f"give a tensor, not a node: this one{reads} writes {listing(x.name for x in node.writes())}"
    return f"the model has no such tensor{did_you_mean(name, computed)}"


def outputs_after_cut(graph: Graph, cut: Sequence[Tensor]) -> list[Tensor]:
    """The outputs that are not computed from the cut, and then the tensors of the cut."""
    behind = set(cut)
    for node in graph.nodes:
        if not behind.isdisjoint(node.reads()):
            behind.update(node.writes())
    return list(dict.fromkeys([*(x for x in graph.outputs if x in cut or x not in behind), *cut]))


def end_at(outputs: Sequence[Tensor], model: onnx.ModelProto) -> None:
    """Give the model these outputs, and remove the nodes, constants and inputs that they do not need."""
    graph = model.graph
    declared = {text(value.name): value for value in graph.output}
    values = [declared.get(x.name) or _declaration(x) for x in outputs]
    del graph.output[:]
    graph.output.extend(values)
    producers = {name: node for node in graph.node for name in node.output if name}
    needed, waiting = set(), [value.name for value in values]
    while waiting:
        name = waiting.pop()
        if name and name not in needed:
            needed.add(name)
            waiting += _names_read(producers[name]) if name in producers else ()
    ends = {value.name for value in values}
    keep_only(graph.node, lambda node: not needed.isdisjoint(node.output))
    keep_only(graph.input, lambda value: value.name in needed)
    keep_only(graph.initializer, lambda tensor: tensor.name in needed)
    keep_only(graph.sparse_initializer, lambda tensor: tensor.values.name in needed)
    keep_only(graph.value_info, lambda value: value.name in needed and value.name not in ends)


def keep_only(items: MutableSequence[T], keeps: Callable[[T], bool]) -> None:
    """Filter one of protobuf's lists in place, since a new list would copy the weights."""
    for position in reversed(range(len(items))):
        if not keeps(items[position]):
            del items[position]


def _declaration(tensor: Tensor) -> onnx.ValueInfoProto:
    sizes = tensor.shape and [size if isinstance(size, int) and size >= 0 else None for size in tensor.shape]
    return onnx.helper.make_tensor_value_info(tensor.name, DTYPE_CODES[tensor.dtype], sizes)


def _names_read(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for body in (body for attribute in node.attribute for body in (attribute.g, *attribute.graphs)):
        yield from (value.name for value in body.output)
        for inner in body.node:
            yield from _names_read(inner)
