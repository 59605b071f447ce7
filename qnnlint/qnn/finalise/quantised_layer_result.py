"""The provider fuses a float Gemm with the Reshapes around it, and overlooks a Q and DQ before the second."""

from collections.abc import Iterator

from qnnlint.model.graph import Node
from qnnlint.model.values import is_initializer
from qnnlint.ort.verdict import Failure, Refusal
from qnnlint.qnn.partition import Partition

_LOST_QUANTISATION = Refusal(
    "float-layer-quantised-result",
    "the provider cannot build a float32 linear layer, between two Reshapes, whose result is quantised to 8 bits; the "
    "runtime makes that of a MatMul and Add on anything but a matrix",
    "quantise the layer's input and weight too, or quantise its result to 16 bits",
    effect="fails",
    rewrites=("subtract-bias",),
)


def quantised_layer_results(partition: Partition) -> Iterator[Failure]:
    for unit in partition.units:
        gemm = unit.node
        if gemm.op_type != "Gemm" or len(unit.nodes) > 1 or not _joins_reshape(partition, gemm):
            continue
        q = _only_reader(partition, gemm, "QuantizeLinear")
        after = _only_reader(partition, _only_reader(partition, q, "DequantizeLinear"), "Reshape")
        if q and after and (codes := q.output()) and codes.dtype in ("uint8", "int8"):
            yield Failure(_LOST_QUANTISATION, unit.origins)


def _only_reader(partition: Partition, node: Node | None, op_type: str) -> Node | None:
    reader = partition.graph.sole_reader(node.output() if node else None, op_type)
    return reader if reader in partition.unit_of else None


def _joins_reshape(partition: Partition, gemm: Node) -> bool:
    before, bias = partition.producer(gemm.input(0), "Reshape"), gemm.input(2)
    source = before.input(0) if before else None
    if source is None or source.dtype != "float32" or (source.rank or 0) > 4 or not is_initializer(gemm.input(1)):
        return False
    plain = not (gemm.attributes.get("transA") or gemm.attributes.get("transB")) and gemm.attributes.get("beta", 1) == 1
    return plain and (bias is None or bias.rank == 1) and _only_reader(partition, before, "Gemm") is gemm
