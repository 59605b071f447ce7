"""SM8350 builds float32 from two families of kernels, and the fast family cannot read what the plain one wrote.

Most ops exist in both, and follow their operands. Some choose the plain kernel while they read only the partition's
inputs, and the fast one behind a fast op; others have only a fast one.
"""

import math
from collections.abc import Iterator

from qnnlint.model.graph import Node, Tensor
from qnnlint.model.values import int_attribute, stored_scalar
from qnnlint.ort.verdict import Failure, Refusal
from qnnlint.qnn.partition import Partition
from qnnlint.qnn.profile import WITHOUT_FP16_SOC

_PLAIN_AT_FIRST = ("Div", "Exp", "LogSoftmax", "Max", "Min", "Pow", "Reciprocal", "ReduceSum", "Sqrt", "Sub", "Tan")
_ONLY_FAST = (
    *("BatchNormalization", "Conv", "ConvTranspose", "Floor", "Gemm", "GlobalMaxPool", "LRN", "LeakyRelu", "MatMul"),
    *("MaxPool", "Mul", "PRelu", "ReduceL2", "Sign", "Softplus"),
)
_EITHER = (
    *("Abs", "Add", "Ceil", "Clip", "Cos", "DepthToSpace", "Flatten", "HardSwish", "Log", "Neg", "Pad", "Relu"),
    *("Reshape", "Sigmoid", "Sin", "Slice", "Softmax", "Split", "Squeeze", "Sum", "Tanh", "Tile", "Transpose"),
    *("Concat", "Unsqueeze"),
)
_COMPARISONS = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Not")


def clashing_kernels(partition: Partition) -> Iterator[Failure]:
    """The result of an op that is in none of the lists counts as fast, so nothing is claimed of its readers."""
    chip = partition.profile.chip
    if chip.number != WITHOUT_FP16_SOC:
        return
    # The tensors that no fast kernel has touched, each with the op that made it plain, if one has.
    early: dict[Tensor, Node | None] = dict.fromkeys(partition.inputs)
    for unit in partition.units:
        node, result = unit.node, unit.node.output()
        operands = [tensor for tensor in node.reads() if not tensor.stored]
        if len(unit.nodes) > 1 or result is None:
            continue
        if node.is_qdq:
            # A pair of them is dropped, and what comes out of the quantised ops is like an input.
            early[result] = next(filter(None, map(early.get, operands)), None)
            continue
        if not all(tensor in early for tensor in operands):
            # Beside a fast operand, only a plain one that is not broadcast still clashes.
            operands = [tensor for tensor in operands if node.op_type != "Mul" or tensor.shape == result.shape]
            if (plain := next(filter(None, map(early.get, operands)), None)) and _is_only_fast(node):
                yield _failure(partition, plain, node)
            elif node.op_type == "Softmax" and result.dtype == "float32" and (plain := _scaling(partition, node)):
                early[result] = plain
            continue
        plain = next(filter(None, map(early.get, operands)), None)
        if result.dtype != "float32":
            if node.op_type in _COMPARISONS:
                early[result] = None
        elif _is_only_fast(node) and plain is not None:
            yield _failure(partition, plain, node)
        elif _is_plain_at_first(node):
            early.update(dict.fromkeys(node.writes(), plain or node))
        elif node.op_type in _EITHER:
            early.update(dict.fromkeys(node.writes(), plain))


def _scaling(partition: Partition, softmax: Node) -> Node | None:
    """A Div or Sub before a Softmax, perhaps with a mask added, makes it plain wherever it stands."""
    masked = partition.producer(softmax.input(0), "Add") or softmax
    return partition.producer(masked.input(0), "Div", "Sub")


def _is_only_fast(node: Node) -> bool:
    if node.op_type == "Concat":  # along the outermost axis it is a mere copy
        result = node.output()
        return math.prod(((result and result.static_shape) or ())[: int_attribute(node, "axis", 0)]) > 1
    return node.op_type in _ONLY_FAST or (node.op_type == "Pow" and stored_scalar(node.input(1)) == 2)


def _is_plain_at_first(node: Node) -> bool:
    if node.op_type == "Cast":
        return all(tensor.dtype == "bool" for tensor in node.reads())
    if node.op_type == "Pad":
        return node.attributes.get("mode") == "reflect"
    return node.op_type in _PLAIN_AT_FIRST and not _is_only_fast(node)


def _failure(partition: Partition, plain: Node, fast: Node) -> Failure:
    reason = (
        f"{partition.profile.chip.part} cannot finalise a float32 {fast.op_type} that comes after a {plain.op_type}"
    )
    refusal = Refusal("float32-kernels", reason, "quantise the model", effect="fails", rewrites=("change-precision",))
    return Failure(refusal, partition.blame(fast) + plain.origins)
