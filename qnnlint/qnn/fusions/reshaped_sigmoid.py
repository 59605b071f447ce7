"""The compiler merges a Sigmoid with the Reshapes around it, and fails if they start from rank 5."""

from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.fusions.pool import tensor_of
from qnnlint.qnn.fusions.rank6 import keeps_first_axis, transposed_shape
from qnnlint.qnn.partition import Partition
from qnnlint.qnn.profile import SM8350
from qnnlint.qnn.unit import Unit

_RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
_FLOATS = ("float32", "float16")
_TILE = 8  # the height and the width of HTP's blocks of memory


def _keeps_elements(unit: Unit) -> bool:
    """Whether this is a Reshape or a Cast of floats, which the compiler merges with others of its kind."""
    operands = (unit.input(0), unit.output())
    return (
        not unit.fusion
        and unit.op_type in (*_RESHAPES, "Cast")
        and all(operand is not None and operand.dtype in _FLOATS for operand in operands)
    )


def _shape_before_reshapes(unit: Unit, partition: Partition) -> tuple[int, ...]:
    """The shape in which the NPU makes or receives a unit's input. It is empty for an input that is read in place."""
    source = unit.input(0)
    while (maker := partition.maker(source)) is not None and _keeps_elements(maker):
        source = maker.input(0)
    if source is None or (maker is None and source.dtype == "float16"):
        return ()
    return transposed_shape(maker) if maker is not None and maker.fusion == "Rank6ToRank5Fusion" else source.dims


def _shape_after_reshapes(unit: Unit, partition: Partition) -> tuple[int, ...]:
    """The shape in which an activation runs: the compiler moves a Reshape to rank 2, 3 or 4 ahead of it."""
    last = unit
    while len(readers := partition.graph.consumers(tensor_of(last.output()))) == 1:
        reader = partition.unit_of.get(readers[0])
        if reader is None or not _keeps_elements(reader):
            break
        last = reader
    return last.output_dims if 2 <= len(last.output_dims) <= 4 else unit.output_dims


@defect.late_failure(
    "Sigmoid",
    "QuickGelu",
    message="HTP cannot finalise a float Sigmoid of a rank-5 tensor that is reshaped from $source to $shape",
    remedy="put a Clip to -100..100 before the $op, which changes no result, or apply the $op before the Reshape",
    examples=Examples(
        "float[1,6,8,8] x",
        "a = Reshape(x, split); b = Transpose<perm = [0, 1, 2, 4, 3, 5]>(a); c = Reshape(b, merged); y = Sigmoid(c)",
        "int64[6] split = {1, 6, 2, 4, 2, 4}, int64[4] merged = { {{1, 6|6, 1}}, 8, 8}",
    ),
    rewrites=("clip-before-sigmoid",),
)
def sigmoid_reshaped_from_rank_5(unit: Unit, partition: Partition) -> Answer:
    """Float, after a Reshape from `[n,a,b,c,d]` to `[n,h,w]` or `[1,n,h,w]` with `n` above 1, unless `a` is below 8
    and `b` is 16, 24, 32 and so on. A Reshape, Transpose, Reshape of rank 6 counts, since it runs at rank 5.
    """
    data, maker = unit.input(0), partition.maker(unit.input(0))
    if data is None or maker is None or data.dtype not in _FLOATS or len(data.dims) > 4:
        return None
    if data.dtype == "float32" and SM8350.include(partition.profile.chip):
        return None
    if unit.op_type == "QuickGelu" and unit.attribute("alpha") != 1:  # any other factor puts a Mul in between
        return None
    source = _shape_before_reshapes(unit, partition)
    if len(source) != 5 or source[0] == 1 or (source[1] < _TILE < source[2] and source[2] % _TILE == 0):
        return None
    shape = _shape_after_reshapes(unit, partition)
    return keeps_first_axis(source, shape) and Match({"source": list(source), "shape": list(shape)})
