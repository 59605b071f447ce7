"""Where the compiler has no fp16, float32 goes to plain kernels that move only four axes."""

from collections.abc import Iterator

from qnnlint.model.graph import Node
from qnnlint.placement.finalise.partition import Partition
from qnnlint.placement.support.table import WITHOUT_FP16_SOC
from qnnlint.placement.verdict import Failure, Refusal

_CHANNEL_SHUFFLE = (0, 2, 1, 3, 4)


def wide_transposes(partition: Partition) -> Iterator[Failure]:
    chip = partition.target.chip
    if chip.has_float and chip.number != WITHOUT_FP16_SOC:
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
