"""Builders that leave the compiled graph with other inputs or outputs than the runtime binds."""

from collections.abc import Iterator

from qnnlint.model.graph import Tensor
from qnnlint.placement.finalise.partition import Partition
from qnnlint.placement.verdict import Failure, Refusal

_EMPTY_INPUT = Refusal(
    "empty-input",
    "Concat drops an empty input, and the provider then loses track of the inputs that come after it",
    "take the empty tensor out of the model, or give it at least one element",
    effect="run-fails",
)
_CLASHING_INPUT = Refusal(
    "input-quantised-and-float",
    "one partition reads a model input both as float and through a QuantizeLinear on the CPU, and the provider gives "
    "the two the same name",
    "set the provider option offload_graph_io_quantization=0, or let every reader use the quantised input",
    effect="run-fails",
)
_INNER_ATTENTION_OUTPUT = Refusal(
    "attention-output-inside",
    "the provider makes Attention's extra results outputs of the partition, but the runtime binds only those that "
    "leave it",
    "make present_key, present_value and qk_matmul_output outputs of the model, or leave them off the node",
    effect="run-fails",
)


def dropped_inputs(partition: Partition) -> Iterator[Failure]:
    """The compiled graph's inputs end at the first that is dropped. If that is the very first, it has none."""
    graph = partition.graph
    dropped = {tensor for tensor in partition.inputs if tensor.size == 0 and _only_joined(partition, tensor)}
    if not dropped:
        return
    order = list(dict.fromkeys([*(tensor for tensor in graph.inputs if tensor in partition.inputs), *partition.inputs]))
    first = next(position for position, tensor in enumerate(order) if tensor in dropped)
    if not first or len(order) - first > len(dropped):
        refusal = _EMPTY_INPUT if first else _EMPTY_INPUT._replace(effect="fails")
        yield Failure(refusal, partition.blame(partition.inputs[order[first]]))


def _only_joined(partition: Partition, tensor: Tensor) -> bool:
    units = (partition.unit_of.get(node) for node in partition.graph.consumers(tensor))
    return all(unit is None or unit.op_type == "Concat" for unit in units)


def clashing_inputs(partition: Partition) -> Iterator[Failure]:
    """The result of an offloaded Q takes over the name of the model input that it quantises."""
    graph = partition.graph
    for tensor in partition.inputs if partition.target.offloads_io_quantisation else ():
        q = graph.producer(tensor)
        source = q.input(0) if q is not None and q.op_type == "QuantizeLinear" else None
        if source is not None and graph.is_input(source) and source in partition.inputs:
            yield Failure(_CLASHING_INPUT, partition.blame(partition.inputs[source]))


def unbound_outputs(partition: Partition) -> Iterator[Failure]:
    for unit in partition.units:
        node = unit.node
        if node.op_type == "Attention" and any(extra not in partition.outputs for extra in node.writes()[1:]):
            yield Failure(_INNER_ATTENTION_OUTPUT, unit.origins)
