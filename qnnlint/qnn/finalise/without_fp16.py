"""Where the compiler has no fp16, float32 goes to plain kernels, which move only four axes and mix badly."""

from collections.abc import Iterator

from qnnlint.model.graph import Node, Tensor
from qnnlint.ort.verdict import Failure, Refusal
from qnnlint.qnn.partition import Partition
from qnnlint.qnn.profile import WITHOUT_FP16_SOC

_CHANNEL_SHUFFLE = (0, 2, 1, 3, 4)
_DROP_NAN_TEST = "remove the IsNaN and the Where if they test a dequantised tensor, which is never NaN"
_FLOAT_TESTS = ("Equal", "Greater", "GreaterOrEqual", "IsNaN", "Less", "LessOrEqual")
_KEEP_MASK = ("And", "Not", "Or", "Reshape", "Transpose", "Xor")


def _lacks_fp16(partition: Partition) -> bool:
    chip = partition.profile.chip
    return not chip.has_float or chip.number == WITHOUT_FP16_SOC


def float_masks(partition: Partition) -> Iterator[Failure]:
    """A quantised Where cannot read a mask that a plain kernel wrote. PyTorch's attention exports one."""
    tests: dict[Tensor | None, Node] = {}
    for unit in partition.units if _lacks_fp16(partition) else ():
        node, data = unit.node, unit.input(0)
        earlier = next((tests[tensor] for tensor in node.inputs if tensor in tests), None)
        if node.op_type in _FLOAT_TESTS and data is not None and data.dtype == "float32":
            tests[node.output()] = node
        elif earlier is not None and node.op_type in _KEEP_MASK:
            tests[node.output()] = earlier
        elif earlier is not None and node.op_type == "Where" and unit.is_qdq_group:
            part, test = partition.profile.chip.part, earlier.op_type
            reason = f"{part} cannot finalise a quantised Where whose condition comes from a float32 {test}"
            remedy = _DROP_NAN_TEST if test == "IsNaN" else f"quantise both inputs of the {test}"
            yield Failure(Refusal("float-mask", reason, remedy, effect="fails"), unit.origins + earlier.origins)


def wide_transposes(partition: Partition) -> Iterator[Failure]:
    chip = partition.profile.chip
    for node, unit in partition.unit_of.items() if _lacks_fp16(partition) else ():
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
