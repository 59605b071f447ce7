"""Faults at a partition's inputs and outputs, which the op checks cannot see: they come before it is drawn."""

from collections.abc import Iterator

from qnnlint.ort.verdict import Failure, Refusal
from qnnlint.qnn.partition import Partition

_NO_INPUTS = Refusal(
    "constant-partition",
    "these nodes make a partition that reads only constants, and HTP takes no graph without inputs",
    "store their result in the model as an initializer",
    effect="fails",
)
_NO_INPUTS_ON_GPU = _NO_INPUTS._replace(
    reason="these nodes make a partition that reads only constants, on which the GPU is reported to fail",
    evidence="reported",
)
_NO_OUTPUTS = Refusal(
    "dead-partition",
    "these nodes make a partition whose results nothing reads, and HTP cannot finalise a graph without outputs",
    "remove the unused nodes",
    effect="fails",
)
_INT64_RANK_5 = Refusal(
    "int64-rank-5-at-boundary",
    "an int64 tensor of rank 5 passes between the CPU and the NPU, and the Cast that narrows it takes rank 4 at most",
    "use int32, or merge axes down to rank 4",
    effect="fails",
)
_FLOAT64 = Refusal(
    "float64-at-boundary",
    "a float64 tensor passes between the CPU and the NPU; the provider takes float64 only inside a partition",
    "compute in float32",
    effect="fails",
)


def missing_edges(partition: Partition) -> Iterator[Failure]:
    if not partition.inputs or not partition.outputs:
        units = sorted(partition.units, key=lambda unit: unit.node.is_qdq)
        nodes = tuple(dict.fromkeys(origin for unit in units for origin in unit.origins))
        yield Failure(_NO_OUTPUTS if partition.inputs else _NO_INPUTS, nodes)


def missing_gpu_inputs(partition: Partition) -> Iterator[Failure]:
    found = missing_edges(partition)
    return (Failure(_NO_INPUTS_ON_GPU, nodes) for refusal, nodes in found if refusal is _NO_INPUTS)


def wide_edges(partition: Partition) -> Iterator[Failure]:
    """HTP computes in 32 bits, and some builders forget to convert a 64-bit tensor on its way in or out."""
    graph = partition.graph
    for tensor, node in partition.inputs.items():
        if tensor.dtype == "float64" and not graph.is_input(tensor):
            yield Failure(_FLOAT64, partition.blame(node))
        elif tensor.dtype == "int64" and tensor.rank == 5 and not graph.is_input(tensor):
            yield Failure(_INT64_RANK_5, partition.blame(node))
    for tensor, node in partition.outputs.items():
        # The op checks know about the model's own edges, and a Transpose here is a defect at any rank.
        if graph.is_output(tensor) or node.op_type == "Transpose":
            continue
        if tensor.dtype == "float64":
            yield Failure(_FLOAT64, partition.blame(node))
        elif tensor.dtype == "int64" and tensor.rank == 5:
            yield Failure(_INT64_RANK_5._replace(effect="crashes"), partition.blame(node))
