"""Gather, Scatter and their kin."""

from dataclasses import replace

from qnnlint.model.values import axis_of
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.partition import Partition
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.measured import HIGH_RANK, element_of, high_rank_failure, measured
from qnnlint.qnn.support.operands import first, present, result, same_zero_point
from qnnlint.qnn.support.refusals import require_attribute, require_constant, require_dtype, wrong_rank
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Operand, Unit

_MOST_INDICES = 4096  # larger tables of indices are not read


def _highest_rank(unit: Unit) -> int:
    return max(operand.rank for operand in (*present(unit), result(unit)))


def _out_of_range(unit: Unit, sizes: tuple[int, ...]) -> Refusal | None:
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


def _axis_size(unit: Unit) -> tuple[int, ...]:
    axis = axis_of(unit.node, 0)
    return first(unit).dims[axis : axis + 1]


def _leading_sizes(unit: Unit, indices: Operand) -> tuple[int, ...]:
    batch = unit.attribute("batch_dims", 0)
    return first(unit).dims[batch:][: indices.dims[-1]] if indices.dims and isinstance(batch, int) else ()


def _wide_indices(unit: Unit, profile: Profile) -> Refusal | None:
    indices = unit.input(1)
    if profile.is_htp and indices and indices.dtype == "int64" and indices.at_edge and indices.rank == HIGH_RANK:
        reason = f"{unit.op_type}'s indices are an int64 input of rank 5, which the compiler fails to narrow"
        return Refusal("rank", reason, "feed them with fewer axes and Reshape them, or as int32", effect="fails")
    return None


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
    refusal = _int64_row(unit, profile) or measured(unit, profile, form, element=element, rank=_highest_rank(unit))
    slices = unit.op_type == "Gather" and indices is not None and indices.constant and indices.tensor.size == 1
    if slices and refusal is not None and refusal.effect == "fails" and data.dtype != "int64":
        refusal = None  # the compiler makes a Slice of it
    return _out_of_range(unit, _axis_size(unit)) or same_zero_point(unit) or refusal or _wide_indices(unit, profile)


@checks("GatherND")
def gather_nd(unit: Unit, profile: Profile) -> Refusal | None:
    data, indices, output = first(unit), unit.input(1), result(unit)
    if indices is None:
        return None
    if output.rank == 0:
        return Refusal("rank", "GatherND's result is a scalar", "add a leading axis of size 1 to the indices")
    remedy = "put the batch position in the indices, as their first column"
    too_high = indices.rank == HIGH_RANK or output.rank == HIGH_RANK > data.rank
    return (
        (require_attribute(unit, "batch_dims", 0, (0,), remedy) if profile.is_htp else None)
        or _out_of_range(unit, _leading_sizes(unit, indices))
        or measured(unit, profile, rank=_highest_rank(unit))
        or high_rank_failure(profile, too_high, "GatherND with indices or a result")
    )


@checks("ArrayFeatureExtractor")
def feature_extractor(unit: Unit, profile: Profile) -> Refusal | None:
    indices = unit.input(1)
    if indices is None or indices.rank == 0:
        return Refusal("rank", "ArrayFeatureExtractor's indices are a scalar", "give them an axis of size 1")
    rank = first(unit).rank + indices.rank - 1
    widened = rank == HIGH_RANK and result(unit).dtype == "int64" and result(unit).at_edge
    return measured(unit, profile, rank=rank) or high_rank_failure(profile, widened, "an int64 ArrayFeatureExtractor")


@checks("ScatterElements", "ScatterND")
def scatter(unit: Unit, profile: Profile) -> Refusal | None:
    indices = unit.input(1)
    by_tuples = unit.op_type == "ScatterND"
    accepted = ("none", "add", "mul") if by_tuples else ("none", "add", "mul", "max")
    reduction = unit.attribute("reduction", "none")
    form = "" if reduction == "none" else f"{unit.op_type} with reduction={reduction}"
    return (
        require_attribute(unit, "reduction", "none", accepted, "do this step in the application")
        or _out_of_range(unit, _leading_sizes(unit, indices) if by_tuples and indices else _axis_size(unit))
        or measured(unit, profile, form, rank=_highest_rank(unit))
        or (_scatter_tuples(unit, indices, profile) if by_tuples and indices else None)
        or _wide_indices(unit, profile)
    )


def _scatter_tuples(unit: Unit, indices: Operand, profile: Profile) -> Refusal | None:
    data = first(unit)
    if profile.is_htp and indices.rank < 2 <= data.rank:
        remedy = "add a leading axis of size 1 to the indices and the updates"
        return wrong_rank(unit, "indices operand", indices.rank, 2, HIGH_RANK - 1, remedy)
    if data.rank < HIGH_RANK:
        too_high = _highest_rank(unit) == HIGH_RANK and not indices.constant
        return high_rank_failure(profile, too_high, "ScatterND with indices or updates")
    every_axis = data.dims[0] == 1 and indices.dims[-1:] == (HIGH_RANK,)
    return high_rank_failure(profile, every_axis, "ScatterND that indexes every axis of a batch of 1")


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
def quantised_gather_rank_5(unit: Unit, _: Surroundings) -> Answer:
    """Quantised, off the first axis, with indices of several axes and a result of rank 5 whose first axis is above 1.
    It is a warning unless the first axis of the indices is 1.
    """
    data, indices = unit.input_dims(), unit.input_dims(1)
    if not unit.is_qdq_group or len(unit.output_dims) != HIGH_RANK or len(indices) < 2 or data[:1] <= (1,):
        return None
    return axis_of(unit.node, 0) > 0 and Match(severity="error" if indices[0] == 1 else "warning")
