"""A quantised Add and Mul of constants, in rows that HTP cuts into tiles for a matrix product."""

import math
from collections.abc import Iterator
from itertools import islice

from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.support.layout import TILE_ROWS
from qnnlint.qnn.support.operands import first, present, real_number, result, values
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit

_LAYERS = ("Gemm", "MatMul")
# The ops that take on the tiles of a layer after them, and those that keep the tiles of one before them.
_BEFORE_LAYER = ("Add", "LeakyRelu", "Mul", "Relu", "Reshape", "Sigmoid", "Tanh")
_AFTER_LAYER = ("Relu", "Reshape", "Sigmoid")
_BETWEEN = (*_LAYERS, "Add", "Div", "Mul", "Relu", "Reshape", "Sigmoid", "Sub", "Tanh")  # the Add and the Mul

_MOST_STEPS = 16
_HARMLESS = 0.005  # of the sum's range


def _rows(unit: Unit) -> int:
    """Of a result that is one matrix, and otherwise 0."""
    shape = unit.output_dims
    return shape[-2] if len(shape) >= 2 and math.prod(shape[:-2]) == 1 else 0


def _has_constant(unit: Unit, *op_types: str) -> bool:
    return unit.op_type in op_types and any(operand.constant for operand in present(unit))


def _reached(start: Unit, through: tuple[str, ...], around: Surroundings) -> list[Unit]:
    """The unit, and those after it that are quantised, of these types and of its rows."""
    reached = [start]
    for maker in islice(reached, _MOST_STEPS):
        for reader in around.readers(maker):
            if reader.is_qdq_group and reader.op_type in through and _rows(reader) == _rows(start):
                reached += [reader] * (reader not in reached)
    return reached


def _leads_to_layer(unit: Unit, around: Surroundings) -> bool:
    return any(
        reader.op_type in (*_LAYERS, "LayerNormalization")
        and reader.is_qdq_group
        and first(reader).tensor is result(maker).tensor
        for maker in _reached(unit, _BEFORE_LAYER, around)
        for reader in around.readers(maker)
    )


def _makers(unit: Unit, around: Surroundings) -> Iterator[Unit]:
    """The quantised units that lead to it, the nearest first, along each one's first operand that is no constant."""
    for _ in range(_MOST_STEPS):
        maker = around.maker(unit, next((each for each in present(unit) if not each.constant), None))
        if maker is None or not maker.is_qdq_group:
            return
        yield (unit := maker)


def _follows_layer(unit: Unit, around: Surroundings) -> bool:
    for maker in _makers(unit, around):
        if _rows(maker) != _rows(unit):
            break
        if maker.op_type not in _AFTER_LAYER and not _has_constant(maker, "Add", "Div", "Sub"):
            return maker.op_type in _LAYERS
    return False


def _is_absorbed(add: Unit, around: Surroundings) -> bool:
    """Whether HTP merges it into an op before it."""
    maker = next((each for each in _makers(add, around) if not _has_constant(each, "Add")), None)
    return maker is not None and (maker.op_type in ("Add", "LayerNormalization", "Tanh") or _has_constant(maker, "Mul"))


def _is_shifted_again(product: Unit, around: Surroundings) -> bool:
    """HTP then merges the Mul with that Add instead."""
    sums = (reader for reader in around.readers(product) if reader.op_type == "Add")
    return any(real_number(operand) is not None for each in sums for operand in present(each))


@defect.miscomputation(
    "Add",
    severity="warning",
    message="beside a matrix product, HTP loses the constant of this 8-bit Add, which a Mul by a constant follows",
    remedy="make the constant the Add's first operand; in a decomposed Gelu, use the Gelu op (opset 20) instead",
    examples=Examples(
        "float[1,{{16|17}},32] x",
        "a = Add(x, one); b = Mul(a, half); y = MatMul(b, w)",
        "float one = {1}, float half = {0.5}, float[32,8] w",
        quantised="uint8",
    ),
    rewrites=("addend-first",),
)
def lost_addend(unit: Unit, around: Surroundings) -> Answer:
    """In uint8, on one matrix of 16, 24, 32 or any further multiple of 8 rows: a scalar second operand that is not
    stored as 0, where a Mul by a constant follows, perhaps after other arithmetic, and a MatMul or a Gemm lies before
    or after the two. A Gelu that is spelt with Erf has this form. An Add after a Tanh, a LayerNorm, a sum of
    two tensors or a Mul by a constant is spared.
    """
    rows, addend, encoding = _rows(unit), unit.input(1), result(unit).encoding
    if rows <= TILE_ROWS or rows % TILE_ROWS or not unit.is_qdq_group or addend is None or encoding is None:
        return None
    if not encoding.dtype == addend.dtype == "uint8" or not (lost := real_number(addend)) or not any(values(addend)):
        return None
    if abs(lost) <= _HARMLESS * encoding.span or _is_absorbed(unit, around):
        return None
    later = _reached(unit, _BETWEEN, around)
    products = [each for each in later if _has_constant(each, "Mul") and not _is_shifted_again(each, around)]
    if not any(_follows_layer(unit, around) or _leads_to_layer(each, around) for each in products):
        return None
    return Match(nodes=unit.node.origins)
