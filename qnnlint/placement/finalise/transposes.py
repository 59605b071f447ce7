"""Without fp16 hardware, float32 data is moved by plain kernels that know only four axes."""

from collections.abc import Iterator

from qnnlint.placement.finalise.partition import Partition
from qnnlint.placement.verdict import Failure, Refusal
from qnnlint.target import Target

_FLOAT_BY_EMULATION = 30  # SM8350 accepts float ops, and the compiler builds them without fp16


def wide_transposes(partition: Partition, target: Target) -> Iterator[Failure]:
    if target.chip.has_float and target.soc != _FLOAT_BY_EMULATION:
        return
    for node, unit in partition.unit_of.items():
        source = node.input(0) if node.op_type == "Transpose" else None
        if source is None or source.dtype != "float32" or any(member.is_qdq for member in unit.nodes):
            continue
        shape = list(source.static_shape or ())
        if unit.fusion == "Rank6ToRank5Fusion":
            shape.remove(1)
        readers = partition.graph.consumers(node.output())
        if len(shape) == 5 and shape[0] > 1 and any(n.op_type == "Reshape" and n in partition.unit_of for n in readers):
            reason = (
                f"{target.chip.part} cannot finalise a float32 Transpose of five axes that is followed by a Reshape"
            )
            remedy = "quantise it, or merge axes so that the first has size 1 or there are only four"
            yield Failure(Refusal("float-transpose-rank", reason, remedy, effect="fails"), partition.blame(node))
