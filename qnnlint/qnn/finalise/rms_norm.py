"""HTP spots a spelt-out RMSNorm by itself, and takes the operands of the last Mul on trust."""

from collections.abc import Iterator

from qnnlint.model.graph import Node, Tensor
from qnnlint.model.values import is_initializer, listed, stored_scalar
from qnnlint.ort.verdict import Failure, Refusal
from qnnlint.qnn.partition import Partition

_GAMMA_FIRST = Refusal(
    "rmsnorm-gamma-first",
    "HTP cannot finalise a decomposed RMSNorm that ends in Mul(gamma, x); it reports MEM_ALLOC 1002, but memory is "
    "not the cause",
    "swap the operands to Mul(x, gamma): in PyTorch, `hidden_states * self.weight`",
    effect="fails",
    rewrites=("gain-last",),
)


def gamma_first(partition: Partition) -> Iterator[Failure]:
    for reciprocal in partition.unit_of:
        x = _normalised(partition, reciprocal) if reciprocal.op_type == "Reciprocal" else None
        if x is None:
            continue
        for scaled in _muls_by(partition, reciprocal):
            if scaled.input(0) is x:
                lasts = [last for last in _muls_by(partition, scaled) if is_initializer(last.input(0))]
                yield from (Failure(_GAMMA_FIRST, last.origins) for last in lasts)


def _muls_by(partition: Partition, node: Node) -> list[Node]:
    """The Muls that take a node's result as their second operand."""
    readers = partition.graph.consumers(node.output())
    return [mul for mul in readers if mul.input(1) is node.output() and partition.producer(mul.output(), "Mul")]


def _normalised(partition: Partition, reciprocal: Node) -> Tensor | None:
    """The x of Reciprocal(Sqrt(Add(ReduceMean(Pow(x, 2)), epsilon))), in float32 and over the last axis."""
    line = [reciprocal]
    for op_type in ("Sqrt", "Add", "ReduceMean", "Pow"):
        if (earlier := partition.producer(line[-1].input(0), op_type)) is None:
            return None
        line.append(earlier)
    add, mean, square = line[2:]
    x = square.input(0)
    if x is None or x.dtype != "float32" or stored_scalar(square.input(1)) != 2 or stored_scalar(add.input(1)) is None:
        return None
    return x if listed(mean, "axes", 1) in ([-1], [(x.rank or 0) - 1]) else None
