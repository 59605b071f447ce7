"""Units that validate, although HTP has no working kernel for them."""

from collections.abc import Iterator

from qnnlint.model.values import stored_scalar
from qnnlint.ort.verdict import Failure, Refusal
from qnnlint.qnn.partition import Partition
from qnnlint.qnn.unit import Unit

_INNER_SLOPE = Refusal(
    "prelu-slope-axis",
    "HTP cannot finalise a 16-bit PRelu whose slope varies along any axis but the last",
    "put it straight after a Conv or MatMul, quantise it to 8 bits, or leave it in float",
    effect="fails",
)
_FLOAT_RECIPROCAL = Refusal(
    "reciprocal-to-float",
    "HTP cannot finalise a Reciprocal that reads a DequantizeLinear and whose result stays in float",
    "put a QuantizeLinear and a DequantizeLinear after it, or leave its input in float",
    effect="fails",
)
_SCALAR_AFFINE = Refusal(
    "scalar-affine-rank-5",
    "HTP cannot finalise a float Mul and Add by scalars at rank 5 when the fourth axis has size 1",
    "drop the axis of size 1 with a Reshape, or give the two constants rank 5",
    effect="fails",
)


def has_inner_slope(unit: Unit) -> bool:
    slope = unit.input(1) if unit.node.op_type == "PRelu" and unit.is_qdq_group else None
    return slope is not None and slope.dtype.endswith("16") and any(size > 1 for size in slope.dims[:-1])


def _joins_layer(partition: Partition, prelu: Unit) -> bool:
    """HTP makes it the activation of a linear layer just before, past the Add of a bias."""
    before = partition.maker(prelu.input(0))
    if before is not None and before.op_type == "Add":
        variable = [operand for operand in before.inputs if operand is not None and not operand.constant]
        before = partition.maker(variable[0]) if len(variable) == 1 else None
    return before is not None and before.op_type in ("Conv", "Gemm", "MatMul")


def missing_kernels(partition: Partition) -> Iterator[Failure]:
    for unit in partition.units:
        if has_inner_slope(unit) and not _joins_layer(partition, unit):
            yield Failure(_INNER_SLOPE, unit.origins)
        elif unit.node.op_type == "Reciprocal" and _ends_in_float(partition, unit):
            yield Failure(_FLOAT_RECIPROCAL, unit.origins)
        elif unit.node.op_type == "Add" and _is_scalar_affine(partition, unit):
            yield Failure(_SCALAR_AFFINE, unit.origins)


def _ends_in_float(partition: Partition, reciprocal: Unit) -> bool:
    """Behind a quantised Sqrt the two become one kernel, which can."""
    if not reciprocal.is_qdq_group or reciprocal.nodes[-1] is not reciprocal.node:
        return False
    before = partition.maker(reciprocal.input(0))
    return before is None or before.op_type != "Sqrt"


def _is_scalar_affine(partition: Partition, add: Unit) -> bool:
    data = add.input(0)
    if data is None or data.rank != 5 or data.dims[3:4] != (1,) or not data.dtype.startswith("float"):
        return False
    mul = partition.producer(data.tensor, "Mul")
    constants = (mul.input(1) if mul else None, add.node.input(1))
    return all(each is not None and stored_scalar(each) is not None and (each.rank or 0) < 5 for each in constants)
