"""HTP drops the Reshapes around a float linear layer whenever they seem to cancel, even if they change its rows."""

from collections.abc import Iterator

from qnnlint.model.graph import Node
from qnnlint.model.values import is_initializer
from qnnlint.ort.verdict import Failure, Refusal
from qnnlint.qnn.partition import Partition

_RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
_FIRST_ARCH = 73
# The compiler moves these up to the layer, which breaks the pattern.
_HOISTED = ("Clip", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "QuantizeLinear", "Relu", "Sigmoid", "Tanh")
_SAFE_ROW_RATIOS = (0.25, 0.5, 2, 4)  # the compiler has rewrites of its own for these

_REGROUPED = Refusal(
    "regrouped-linear-layer",
    "HTP cannot finalise a float linear layer between a Reshape that changes the last axis and one that restores "
    "the other axes",
    "write it as a Gemm without transB, on an input of rank 2 to 4, which the provider fuses with its Reshapes",
    effect="fails",
)


def regrouped_layers(partition: Partition) -> Iterator[Failure]:
    for unit in partition.units if partition.profile.chip.arch >= _FIRST_ARCH else ():
        layer = unit.node
        if layer.op_type not in ("MatMul", "Gemm") or len(unit.nodes) > 1 or not is_initializer(layer.input(1)):
            continue
        before = partition.producer(layer.input(0), *_RESHAPES)
        if before is not None and _is_fused(partition, before, layer):
            before = partition.producer(before.input(0), *_RESHAPES)
        if before is None:
            continue
        afters = [node for node in partition.graph.consumers(layer.output()) if _ends_pattern(partition, node)]
        if any(_regroups(before, layer, after) for after in afters):
            yield Failure(_REGROUPED, unit.origins)


def _ends_pattern(partition: Partition, node: Node) -> bool:
    readers = (reader for reader in partition.graph.consumers(node.output()) if reader in partition.unit_of)
    return bool(partition.producer(node.output(), *_RESHAPES)) and all(n.op_type not in _HOISTED for n in readers)


def _regroups(before: Node, layer: Node, after: Node) -> bool:
    tensors = (before.input(0), before.output(), layer.input(1), after.output())
    source, rows, weight, result = (tensor.static_shape if tensor else None for tensor in tensors)
    if not (source and rows and weight and result) or len(weight) != 2 or max(len(source), len(result)) > 4:
        return False
    source, rows, result = ((1, 1, 1, *shape)[-4:] for shape in (source, rows, result))
    if source[-1] == rows[-1] or source[:-1] != result[:-1] or source[-1] == 1 or layer.attributes.get("transA"):
        return False
    return not (source[:2] == rows[:2] == (1, 1) and any(rows[2] == ratio * source[2] for ratio in _SAFE_ROW_RATIOS))


def _is_fused(partition: Partition, before: Node, layer: Node) -> bool:
    """The provider's Reshape-Gemm fusion feeds the layer with the tensor as it was."""
    source, bias = before.input(0), layer.input(2)
    if layer.op_type != "Gemm" or before.op_type != "Reshape" or layer.attributes.get("transB"):
        return False
    alone = len(partition.graph.consumers(before.output())) == 1 and not partition.graph.is_output(before.output())
    return alone and source is not None and source.rank != 1 and (bias is None or bias.rank == 1)
