"""Where the compiler has no fp16, float32 goes to plain kernels that move only four axes, and that mix badly."""

from collections.abc import Iterator

from qnnlint.model.graph import Node
from qnnlint.placement.finalise.partition import Partition
from qnnlint.placement.grouping.fusions.hard_swish import FLOAT_WITHOUT_FP16
from qnnlint.placement.verdict import Failure, Refusal

_CHANNEL_SHUFFLE = (0, 2, 1, 3, 4)
_CANNOT_FEED_MUL_OR_CONV = ("Div", "Elu", "Exp", "LogSoftmax", "Max", "Min", "Pow", "Sqrt", "Sub")


def wide_transposes(partition: Partition) -> Iterator[Failure]:
    chip = partition.target.chip
    if chip.has_float and chip.number != FLOAT_WITHOUT_FP16:
        return
    for node, unit in partition.unit_of.items():
        source = node.input(0)
        if source is None or source.dtype != "float32" or any(member.is_qdq for member in unit.nodes):
            continue
        if node.op_type == "Transpose" and _is_wide(partition, node, fused=unit.fusion == "Rank6ToRank5Fusion"):
            reason = f"{chip.part} cannot finalise a float32 Transpose of five axes that is followed by a Reshape"
            remedy = "quantise it, or merge axes so that there are only four"
            yield Failure(Refusal("float-transpose-rank", reason, remedy, effect="fails"), partition.blame(node))


def _is_wide(partition: Partition, transpose: Node, *, fused: bool) -> bool:
    source = transpose.input(0)
    shape = list(source.static_shape or ()) if source else []
    if fused:
        shape.remove(1)
    if len(shape) != 5 or 1 in shape:
        return False
    if transpose.attributes.get("perm") == _CHANNEL_SHUFFLE and partition.producer(source, "Reshape"):
        return False
    readers = partition.graph.consumers(transpose.output())
    results = (reader.output() for reader in readers if reader.op_type == "Reshape" and reader in partition.unit_of)
    return any(result is not None and (result.rank or 0) < 5 for result in results)


def clashing_kernels(partition: Partition) -> Iterator[Failure]:
    chip = partition.target.chip
    for unit in partition.units if chip.number == FLOAT_WITHOUT_FP16 else ():
        node = unit.node
        if node.op_type not in ("Mul", "Conv") or len(unit.nodes) > 1:
            continue
        for tensor in node.inputs[: 2 if node.op_type == "Mul" else 1]:
            while transpose := partition.producer(tensor, "Transpose"):
                tensor = transpose.input(0)
            before = partition.producer(tensor, *_CANNOT_FEED_MUL_OR_CONV)
            if before is not None and tensor is not None and tensor.dtype == "float32" and not _broadcasts(before):
                reason = f"{chip.part} cannot finalise a float32 {node.op_type} that reads a {before.op_type}"
                remedy = "convert the model to float16, or quantise it"
                yield Failure(Refusal("float32-kernels", reason, remedy, effect="fails"), partition.blame(node))
                break


def _broadcasts(node: Node) -> bool:
    """A computed operand that is broadcast often takes the op to another kernel."""
    return len({tensor.shape for tensor in node.reads() if not tensor.stored}) > 1
