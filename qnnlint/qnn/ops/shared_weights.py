"""One weight that two ops read. The provider transposes it for the first, and keeps the result under its old name."""

from collections.abc import Iterable, Iterator

from qnnlint.ops.ranges.elementwise import ELEMENTWISE
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.partition import Partition
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit

_OWN_COPY = "give this op a copy of the weight, under another name"
_TWO_CONVOLUTIONS = "c = Conv(x, w); t = ConvTranspose(u, {{w|other}})"


def _transposes(unit: Unit) -> bool:
    return unit.op_type == "Gemm" and not unit.attribute("transB")


def _rival(layer: Unit, sharers: Iterable[Unit]) -> Unit | None:
    """The first of the other readers of a layer's weight that needs it in another layout."""
    if layer.op_type == "ConvTranspose":
        return next((unit for unit in sharers if unit.op_type == "Conv"), None)
    # A MatMul makes a copy of its own.
    rivals = (unit for unit in sharers if not _transposes(unit) and unit.op_type != "MatMul")
    return next(rivals, None) if _transposes(layer) else None


def _sharers(layer: Unit, partition: Partition) -> Iterator[Unit]:
    weight = layer.input(1)
    readers = partition.graph.consumers(weight.tensor) if weight is not None and weight.constant else ()
    return (unit for node in readers if (unit := partition.unit_of.get(node)) and unit is not layer)


def _is_square(unit: Unit) -> bool:
    return len(set(unit.input_dims(1)[:2])) == 1


def _match(unit: Unit, rival: Unit) -> Match:
    return Match({"other": rival.op_type}, nodes=unit.node.origins, affected=rival.node.origins)


@defect.miscomputation(
    "ConvTranspose",
    "Gemm",
    message="this $op shares its weight with a $other, and the provider gives one of them that weight transposed",
    remedy=_OWN_COPY,
    examples=Examples("float[1,4,9] x, float[1,4,9] u", _TWO_CONVOLUTIONS, "float[4,4,3] w, float[4,4,3] other"),
    rewrites=("copy-weight",),
)
def shared_square_weight(unit: Unit, around: Surroundings) -> Answer:
    """A weight with as many inputs as outputs, that a ConvTranspose shares with a Conv, or a Gemm without `transB` with
    any other op but a MatMul. The runtime makes such a Gemm of a MatMul and an Add.
    """
    weight = unit.input(1)
    rival = _rival(unit, around.sharers(unit, weight)) if weight and weight.constant and _is_square(unit) else None
    return rival is not None and _match(unit, rival)


@defect.late_failure(
    "ConvTranspose",
    "Gemm",
    message="this $op shares its weight with a $other, and the provider gives one of them a transposed shape",
    remedy=_OWN_COPY,
    examples=Examples("float[1,4,9] x, float[1,6,9] u", _TWO_CONVOLUTIONS, "float[6,4,3] w, float[6,4,3] other"),
    rewrites=("copy-weight",),
)
def shared_oblong_weight(unit: Unit, partition: Partition) -> Answer:
    """Any other weight that a ConvTranspose shares with a Conv. Also a float one that the Gemm for a MatMul and an Add
    shares with a Gemm that has `transB`, or with a Gather, when it is the run that fails.
    """
    rival = None if _is_square(unit) else _rival(unit, _sharers(unit, partition))
    if rival is None or unit.op_type == "ConvTranspose":
        return rival is not None and _match(unit, rival)
    if unit.is_qdq_group or rival.op_type not in ("Gather", "Gemm"):
        return None
    if rival.op_type == "Gather":
        return _match(unit, rival)._replace(effect="run-fails")
    return partition.producer(unit.node.input(0), "Reshape") is not None and _match(unit, rival)


@defect.late_failure(
    "Conv",
    message="this Conv shares its weight with a $other, and the provider gives one of them a transposed shape",
    remedy=_OWN_COPY,
    examples=Examples(
        "float[1,4,5,5] x, float[4,4,3,3] u",
        "c = Conv(x, w); m = Mul(u, {{w|v}})",
        "float[4,4,3,3] w, float[4,4,3,3] v",
    ),
    rewrites=("copy-weight",),
    fixed_in="2.4.0",
)
def conv_weight_as_operand(unit: Unit, partition: Partition) -> Answer:
    """A weight that an element-wise op also reads. Later releases leave one of the two to the CPU."""
    other = next((each for each in _sharers(unit, partition) if each.op_type in ELEMENTWISE), None)
    return other is not None and _match(unit, other)
