"""Gather, Scatter and their kin."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice

from qnnlint.model.dtypes import FLOATS
from qnnlint.model.graph import Node
from qnnlint.model.values import axis_of
from qnnlint.ops.ranges.elementwise import ELEMENTWISE
from qnnlint.ort.simplify.transposes.perms import channels_first
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.partition import Partition
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.failures import rank_5_failure
from qnnlint.qnn.support.measured import HIGH_RANK, element_of, measured
from qnnlint.qnn.support.operands import first, present, result, same_zero_point
from qnnlint.qnn.support.refusals import require_attribute, require_constant, require_dtype
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Operand, Unit

_MOST_STEPS = 32
_MOST_INDICES = 4096  # larger tables of indices are not read


def highest_rank(unit: Unit) -> int:
    return max(operand.rank for operand in (*present(unit), result(unit)))


def out_of_range(unit: Unit, sizes: tuple[int, ...]) -> Refusal | None:
    """Constant indices, against the size of one axis or of one for each position along their last axis."""
    indices = unit.input(1)
    if indices is None or not indices.constant or indices.dtype not in ("int32", "int64") or not sizes:
        return None
    values = indices.tensor.value(_MOST_INDICES)
    if values is None or values.size % len(sizes):
        return None
    columns = values.reshape(-1, len(sizes)).T
    if all(-size <= c.min() and c.max() < size for c, size in zip(columns, sizes, strict=True) if c.size):
        return None
    return Refusal("value", f"{unit.op_type} has a constant index that is out of range", "correct the indices")


def axis_size(unit: Unit) -> tuple[int, ...]:
    axis = axis_of(unit.node, 0)
    return first(unit).dims[axis : axis + 1]


def leading_sizes(unit: Unit, indices: Operand) -> tuple[int, ...]:
    batch = unit.attribute("batch_dims", 0)
    return first(unit).dims[batch:][: indices.dims[-1]] if indices.dims and isinstance(batch, int) else ()


def _int64_row(unit: Unit, profile: Profile) -> Refusal | None:
    output = result(unit)
    if profile.is_htp and output.dtype == "int64" and output.at_edge and 0 < output.rank < first(unit).rank:
        reason = f"{unit.op_type} with a scalar index does not take int64 where that is an output of the model"
        return Refusal("dtype", reason, "declare that output as int32, or use an index of shape [1] and a Squeeze")
    return None


@checks("Gather", "GatherElements")
def gather(unit: Unit, profile: Profile) -> Refusal | None:
    data, indices = first(unit), unit.input(1)
    on_first = axis_of(unit.node, 0) == 0 and (data.rank >= HIGH_RANK - 1 or (indices and indices.rank >= HIGH_RANK))
    form = f"{unit.op_type} on axis 0" if on_first else ""
    # Gather widens its result again only if it has narrowed its data; int64 indices do not count.
    element = element_of(replace(unit, inputs=(data,)), data) if unit.op_type == "Gather" else ""
    refusal = _int64_row(unit, profile) or measured(unit, profile, form, element=element, rank=highest_rank(unit))
    slices = unit.op_type == "Gather" and indices is not None and indices.constant and indices.tensor.size == 1
    if slices and refusal is not None and refusal.effect == "fails" and data.dtype != "int64":
        refusal = None  # the compiler makes a Slice of it
    return out_of_range(unit, axis_size(unit)) or same_zero_point(unit) or refusal


@checks("GatherND")
def gather_nd(unit: Unit, profile: Profile) -> Refusal | None:
    indices, output = unit.input(1), result(unit)
    if indices is None:
        return None
    if output.rank == 0:
        return Refusal("rank", "GatherND's result is a scalar", "add a leading axis of size 1 to the indices")
    remedy = "put the batch position in the indices, as their first column"
    return (
        (require_attribute(unit, "batch_dims", 0, (0,), remedy) if profile.is_htp else None)
        or out_of_range(unit, leading_sizes(unit, indices))
        or measured(unit, profile, rank=highest_rank(unit))
    )


@checks("ArrayFeatureExtractor")
def feature_extractor(unit: Unit, profile: Profile) -> Refusal | None:
    indices = unit.input(1)
    if indices is None or indices.rank == 0:
        return Refusal("rank", "ArrayFeatureExtractor's indices are a scalar", "give them an axis of size 1")
    rank = first(unit).rank + indices.rank - 1
    return measured(unit, profile, rank=rank)


@checks("OneHot")
def one_hot(unit: Unit, profile: Profile) -> Refusal | None:
    return (
        require_constant(unit, "depth", unit.input(1))
        or require_constant(unit, "values", unit.input(2))
        or require_dtype(unit, "indices", first(unit), ("int32", "uint32", "int64"))
        or measured(unit, profile, operand=result(unit))
    )


@defect.late_failure(
    "Gather",
    effect="run-fails",
    message="a float Gather whose result has rank 5 and a first axis above 1 compiles, then fails or gives wrong "
    "numbers",
    remedy="flatten the indices so that the result has rank 4 or less, and Reshape it afterwards",
    examples=Examples("float[{{2|1}},3,4,5] x", "y = Gather<axis = 2>(x, i)", "int64[2,2] i = {0, 1, 3, 2}"),
)
def gather_rank_5(unit: Unit, _: Partition) -> bool:
    """A float Gather that raises the rank to 5, with a first axis above 1."""
    data, output = unit.input(0), unit.output()
    if data is None or output is None or not data.dtype.startswith("float"):
        return False
    return data.rank < len(output.dims) == 5 and output.dims[0] > 1


def _gathers_half_columns(gather: Node) -> bool:
    """Whether it picks several float16 elements along the last of four axes."""
    data, indices = gather.input(0), gather.input(1)
    if data is None or indices is None or data.dtype != "float16" or data.rank != 4:
        return False
    return axis_of(gather, 0) == 3 and (indices.size or 0) > 1


@defect.late_failure(
    "Gather",
    message="HTP cannot finalise a float16 Gather along the last axis of a tensor that it has just made channels-first",
    remedy="keep the model in float32, which HTP computes in fp16 anyway; or use a Slice for each index, and a Concat",
    examples=Examples(
        "float16[1,4,6,6] x",
        "a = Conv(x, w); y = Gather<axis = {{3|2}}>(a, i)",
        "float16[4,4,1,1] w, int64[2] i = {3, 0}",
    ),
)
def half_gather_after_layout(unit: Unit, partition: Partition) -> bool:
    """In float16, with several indices along the last axis, after a Transpose with `perm=[0,3,1,2]`. The runtime puts
    one behind a convolution or a pool.
    """
    maker = partition.maker(unit.input(0)) if _gathers_half_columns(unit.node) and not unit.is_qdq_group else None
    return maker is not None and maker.op_type == "Transpose" and maker.attribute("perm") == channels_first(4)


def _meets_transpose(unit: Unit, step: Callable[[Unit], Iterable[Unit | None]]) -> bool:
    """Whether a Transpose lies that way, behind nothing but Reshapes and element-wise ops."""
    reached = list(step(unit))
    for each in filter(None, islice(reached, _MOST_STEPS)):
        if each.op_type == "Transpose":
            return True
        if each.op_type in ELEMENTWISE or each.op_type in ("Flatten", "Reshape"):
            reached += step(each)
    return False


@defect.late_failure(
    "Gather",
    effect="crashes",
    message="HTP's compiler crashes on a Gather from a flattened tensor that lies between two changes of layout",
    remedy="flatten the indices too, and Reshape the result",
    examples=Examples(
        "float[1,4,6,6] x",
        """c = Conv(x, w); m = GlobalAveragePool(c); flat = Reshape(m, shape); g = Gather(flat, i)
        y = {{Conv(g, w)|Neg(g)}}""",
        "float[4,4,1,1] w, int64[1] shape = {-1}, int64[1,4,1,1] i = {0, 1, 2, 3}",
    ),
    rewrites=("gather-as-slice", "fold-around-axis"),
    since="2.4.0",
)
def flat_gather_between_transposes(unit: Unit, partition: Partition) -> bool:
    """Data of one axis and indices of several, with a Transpose before it and another after it, such as the runtime
    puts around a convolution. PyTorch's dynamo exporter writes `as_strided` so, as for an adaptive pool of a tensor
    that has been permuted.
    """
    if len(unit.input_dims()) != 1 or len(unit.input_dims(1)) < 2:
        return False
    follows = _meets_transpose(unit, lambda each: [partition.maker(each.input(0))])
    return follows and _meets_transpose(unit, partition.readers)


@rank_5_failure(
    "GatherND",
    subject="GatherND with indices or a result",
    examples=Examples("int32[2,3,4] x, int64[2,2,{{2,|}}1] i", "y = GatherND(x, i)"),
)
def rank_5_gather_nd(unit: Unit, _: Profile) -> bool:
    """Indices of rank 5, or a result of rank 5 from data of a lower one."""
    return len(unit.input_dims(1)) == HIGH_RANK or len(unit.output_dims) == HIGH_RANK > first(unit).rank


@rank_5_failure(
    "ArrayFeatureExtractor",
    effect="crashes",
    subject="an int64 ArrayFeatureExtractor",
    examples=Examples(
        "{{int64|int32}}[1,2,2,4] x", "y = ai.onnx.ml.ArrayFeatureExtractor(x, i)", "int64[1,2] i = {0, 1}"
    ),
)
def rank_5_feature_extractor(unit: Unit, _: Profile) -> bool:
    """An int64 output of the model, where the ranks of the data and the indices add up to 6."""
    rank = first(unit).rank + len(unit.input_dims(1)) - 1
    return rank == HIGH_RANK and result(unit).dtype == "int64" and result(unit).at_edge


@defect.late_failure(
    "GatherND",
    message="an int64 result of GatherND leaves the NPU, and the provider does not widen it from 32 bits",
    remedy="gather from int32 data, and Cast the result",
    examples=Examples("int64[2,3] x", "row = GatherND(x, at); y = {{BitwiseNot|Abs}}(row)", "int64[1,1] at = {0}"),
)
def int64_gathernd_at_boundary(unit: Unit, partition: Partition) -> bool:
    """An int64 result that a node on the CPU reads."""
    output = result(unit)
    return (
        output.dtype == "int64"
        and output.tensor in partition.outputs
        and not output.at_edge
        and output.rank != HIGH_RANK
    )


@defect.miscomputation(
    "Gather",
    message="HTP gets a Gather wrong when indices of several axes make its result rank 5",
    remedy="flatten the indices, and Reshape the result",
    examples=Examples(
        "float[{{2|1}},3,4,5] x",
        "a = QDQ<uint8, 0.03, 128>(x); g = Gather<axis = 2>(a, i); y = QDQ<uint8, 0.03, 128>(g)",
        "int64[1,2] i = {3, 1}",
    ),
    rewrites=("fold-around-axis",),
    key="$op rank-5",
)
def integer_gather_rank_5(unit: Unit, _: Surroundings) -> Answer:
    """On anything but floats, with indices of several axes and a result of rank 5 whose first axis is above 1. Along
    the first axis, the indices need three axes. It is a warning unless the first axis of the indices is 1.
    """
    shape, indices = unit.output_dims, unit.input_dims(1)
    fewest = 2 if axis_of(unit.node, 0) else 3
    if first(unit).dtype in FLOATS or len(shape) != HIGH_RANK or len(indices) < fewest or shape[0] <= 1:
        return None
    return Match(severity="error" if indices[0] == 1 else "warning")


def _is_fed_int32(unit: Unit, around: Surroundings) -> bool:
    """Whether a float Gather along the second axis from the end reads one row of int32 indices from the CPU."""
    rank = len(unit.input_dims())
    if unit.is_qdq_group or rank < 2 or axis_of(unit.node, 0) != rank - 2:
        return False
    return _receives_int32(unit, around) and math.prod(unit.input_dims(1)[:-1]) == 1


def _receives_int32(unit: Unit, around: Surroundings) -> bool:
    """Whether the indices come from the CPU as int32."""
    indices = unit.input(1)
    if indices is None or indices.constant:
        return False
    maker = around.maker(unit, indices)
    if maker is not None and maker.op_type == "Cast":
        indices, maker = first(maker), around.maker(maker, first(maker))
    return indices.dtype == "int32" and maker is None


_VECTOR_BYTES = 128
_MOST_ROWS_HIT = 400  # one wrong row among more is under 5% of the result


@defect.miscomputation(
    "Gather",
    severity="warning",
    message="HTP's quantised Gather gives stray values for the last row of a table whose rows have $size bytes",
    remedy="add a row that is never read to the end of the table",
    examples=Examples(
        "int64[1,64] i",
        "a = QDQ<uint16, 0.0002, 32768>(table); g = Gather(a, i); y = QDQ<uint16, 0.0002, 32768>(g)",
        "float[6,{{8|12}}] table",
        input_range="0:5",
    ),
    rewrites=("run-in-float",),
)
def gather_last_narrow_row(unit: Unit, around: Surroundings) -> Answer:
    """Quantised, along the first axis, with 32 indices or more and rows of 8, 16 or 32 bytes, unless the last row
    starts at a multiple of 128 bytes. A constant 8-bit table is right. So are int32 indices from the CPU, except into
    a computed 16-bit table. With over 400 rows it is a note.
    """
    table, indices = first(unit), unit.input(1)
    encoding = table.encoding if unit.is_qdq_group and table.rank > 1 and axis_of(unit.node, 0) == 0 else None
    if encoding is None or indices is None or math.prod(indices.dims) < 32:
        return None
    last, size = table.dims[0] - 1, math.prod(table.dims[1:]) * encoding.bits // 8
    is_wide, is_stored = encoding.bits == 16, table.tensor.constant
    if size not in (8, 16, 32) or last * size % _VECTOR_BYTES == 0 or (is_stored and not is_wide):
        return None
    if _receives_int32(unit, around) and (is_stored or not is_wide):
        return None
    if (picked := indices.value()) is not None and not ((picked == last) | (picked == -1)).any():
        return None
    return Match({"size": size}, "note" if last >= _MOST_ROWS_HIT else None)


@defect.miscomputation(
    "Gather",
    message="HTP gets a float Gather along the second axis from the end wrong when its indices are an int32 input",
    remedy="feed the indices as int64",
    examples=Examples("float[2,5,8] x, {{int32|int64}}[3] i", "y = Gather<axis = 1>(x, i)"),
    rewrites=("count-from-start",),
)
def gather_fed_int32(unit: Unit, around: Surroundings) -> bool:
    """In float, along the second axis from the end and behind an axis above 1, with one row of int32 indices from the
    CPU.
    """
    return math.prod(unit.input_dims()[:-2]) > 1 and _is_fed_int32(unit, around)


@defect.miscomputation(
    "Gather",
    "GatherElements",
    "ScatterElements",
    "ScatterND",
    severity="warning",
    message="HTP's $op does not count a negative index from the end, unless it is a constant",
    remedy="add the size of the axis to negative indices",
    examples=Examples("float[4,8] x, int64[4,3] i", "y = GatherElements<axis = 1>(x, i)", input_range="{{-6|0}}:6"),
    rewrites=("count-from-start",),
)
def negative_computed_index(unit: Unit, around: Surroundings) -> Answer:
    """Indices that are no constant and probably negative. It is a note for an input without a stated range. A float
    Gather is affected only along the second axis from the end, with one row of int32 indices from the CPU, and its
    run fails.
    """
    indices = unit.own_node.input(1) if unit.own_node else None
    if indices is None or indices.constant:
        return None
    if unit.op_type == "Gather" and not unit.is_qdq_group and not _is_fed_int32(unit, around):
        return None
    values = around.ranges.of(indices)
    if values.likely is not None and values.likely.least <= -1:
        return Match(tensors=[indices])
    looks_up = first(unit).constant  # the ids of an embedding are never negative
    return (
        values.low < 0 and around.model.is_input(indices) and not looks_up and Match(severity="note", tensors=[indices])
    )


@defect.miscomputation(
    "GatherND",
    message="HTP gets a GatherND wrong whose last index is into an axis of size 1",
    remedy="flatten the indexed axes, and use a Gather",
    examples=Examples("float[{{1|2}},8] x", "y = GatherND(x, i)", "int64[4,1] i = {0, 0, 0, 0}"),
    rewrites=("lower-gather-nd",),
)
def gather_nd_single_row(unit: Unit, _: Surroundings) -> bool:
    """With data of rank 3 or less, when the last axis that is indexed has size 1. If that is also the first, it takes
    several indices, and otherwise an earlier axis above 1.
    """
    data, indices = unit.input_dims(), unit.input_dims(1)
    if len(data) > 3 or not indices or unit.attribute("batch_dims"):
        return False
    is_mistaken = indices[-1] == 1 or math.prod(data[: indices[-1]]) > 1
    return data[indices[-1] - 1 : indices[-1]] == (1,) and math.prod(indices) > 1 and is_mistaken


@defect.miscomputation(
    "GatherND",
    message="HTP gives stray values for a GatherND of int32 data of rank 5",
    remedy="flatten the indexed axes, and use a Gather",
    examples=Examples(
        "int32[2,4,3,{{2,|}}5] x",
        "y = GatherND(x, i)",
        "int64[2,4] i = {0, 1, 2, 1, 1, 3, 0, 1}",
        input_range="-99:99",
    ),
    rewrites=("lower-gather-nd",),
)
def integer_gather_nd_rank_5(unit: Unit, _: Surroundings) -> bool:
    """With int32 data of rank 5, and indices into more than its first axis."""
    data = first(unit)
    return data.dtype == "int32" and data.rank == HIGH_RANK and unit.input_dims(1)[-1:] > (1,)


@defect.miscomputation(
    "GatherND",
    message="HTP gets a GatherND along the first axis wrong from its index number $limit on",
    remedy="write it as a Gather",
    examples=Examples("float[5,{{2|4}},4] x", "y = GatherND(x, i)", "int64[4,1] i = {3, 1, 4, 2}"),
    rewrites=("lower-gather-nd",),
)
def gather_nd_many_rows(unit: Unit, _: Surroundings) -> Answer:
    """Into the first axis of data of rank 3 or 4, with a list of more indices than the data's middle axes have
    elements. In 8 bits at rank 3, more than 8 are always too many.
    """
    data, indices = unit.input_dims(), unit.input_dims(1)
    if len(data) not in (3, 4) or len(indices) < 2 or indices[-1] != 1 or data[0] == 1 or unit.attribute("batch_dims"):
        return None
    limit = math.prod(data[1:-1])
    if len(data) == 3 and first(unit).dtype in ("uint8", "int8"):
        limit = min(limit, 8)
    return indices[-2] > limit and Match({"limit": limit + 1})
