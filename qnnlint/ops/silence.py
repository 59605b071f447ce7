"""Where a model's tensors are at or near zero, which is where several of HTP's kernels go wrong."""

from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.model.values import numbers
from qnnlint.ops.traits import MOVES, WEIGHTED_SUMS

_MOST_STEPS = 24  # nodes looked through on the way to a value's source
_KEEPS_ZERO = MOVES | {
    "AveragePool", "Cast", "Concat", "Div", "Gelu", "LeakyRelu", "LpNormalization", "MaxPool", "Mul", "Neg", "Pad",
    "PRelu", "Resize", "RMSNormalization", "Sin", "Tanh", "Where",
}  # fmt: skip
_FILTERS = WEIGHTED_SUMS | {"DFT", "STFT"}


def source_of(graph: Graph, tensor: Tensor | None) -> Node | None:
    """The node that computes a tensor's elements, past any that only move them."""
    node = graph.producer(tensor)
    for _ in range(_MOST_STEPS):
        if node is None or node.op_type not in MOVES | {"Cast"}:
            break
        node = graph.producer(node.input(0))
    return node


def keeps_zeros_of_input(graph: Graph, tensor: Tensor | None) -> bool:
    """Whether a single zero in a float input of the model is a zero in the tensor, since nothing mixes or shifts it."""
    pending = [tensor]
    for _ in range(_MOST_STEPS):
        if not pending:
            break
        node = graph.producer(tensor := pending.pop())
        if node is None and graph.is_input(tensor):
            return True
        if node is not None and node.op_type in _KEEPS_ZERO:
            pending += _values(node)
    return False


def falls_silent(graph: Graph, tensor: Tensor | None) -> bool:
    """Whether the tensor is near zero wherever an input of the model is, since nothing adds a bias on the way."""
    filtered = False
    for _ in range(_MOST_STEPS):
        node = graph.producer(tensor)
        if node is None:
            return graph.is_input(tensor)
        if node.op_type in ("Add", "Sub"):  # their own zeros are positive, but those of a filter after them need not be
            if not filtered or any(each.constant for each in node.reads()):
                return False
        elif (node.op_type in WEIGHTED_SUMS and any(numbers(node.input(2)))) or (
            node.op_type not in _KEEPS_ZERO and node.op_type not in _FILTERS
        ):
            return False
        filtered |= node.op_type in WEIGHTED_SUMS
        tensor = next(iter(_values(node)), None)
    return False


def _values(node: Node) -> list[Tensor]:
    """The computed operands whose elements reach the result, which indices, conditions and divisors do not."""
    if node.op_type in MOVES or node.op_type == "Div":
        return [each for each in node.reads()[:1] if not each.constant]
    return [each for each in node.reads()[node.op_type == "Where" :] if not each.constant]
