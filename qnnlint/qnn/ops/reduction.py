"""Reductions, ArgMax, TopK and CumSum."""

from qnnlint.model.values import axis_of, int_attribute, listed, scalar
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.ops.encodings import misread
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.failures import rank_5_failure
from qnnlint.qnn.support.measured import HIGH_RANK, measured
from qnnlint.qnn.support.operands import first, result
from qnnlint.qnn.support.refusals import require_attribute, require_constant, wrong_attribute
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.support.table import TOP_RANK
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit

_FIND_EXTREMES = ("ReduceLogSumExp", "ReduceMax", "ReduceMin")


@checks("ReduceL2", "ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum")
def reduce(unit: Unit, profile: Profile) -> Refusal | None:
    if unit.op_type == "ReduceProd" and profile.is_htp:
        remedy = "multiply slices with Mul or, for positive values, use Exp(ReduceSum(Log(x)))"
        return Refusal("op", "the provider refuses ReduceProd on the NPU", remedy)
    axes = unit.input(1)
    no_axes = axes is not None and axes.tensor.size == 0
    # Where the axes are omitted the provider reduces them all, which passes only if that changes nothing.
    if int_attribute(unit.node, "noop_with_empty_axes", 0) and (
        no_axes or (axes is None and first(unit).tensor.size != 1)
    ):
        return Refusal("attribute", f"{unit.op_type} has no axes and noop_with_empty_axes=1", "remove the node")
    # It ends in a Sqrt, which takes one rank less than the steps before it.
    by_result = unit.op_type == "ReduceL2" and first(unit).rank < TOP_RANK
    return (
        require_constant(unit, "axes", None if no_axes else axes)
        or measured(unit, profile, rank=result(unit).rank if by_result else None)
        or _extreme_at_high_rank(unit, profile)
    )


def _extreme_at_high_rank(unit: Unit, profile: Profile) -> Refusal | None:
    data = first(unit)
    if unit.op_type not in _FIND_EXTREMES or data.rank != HIGH_RANK or profile.is_gpu:
        return None
    axes = _reduced(unit)
    if "float" in data.dtype and len(axes) > 1:
        reason = f"float {unit.op_type} at rank {HIGH_RANK} reduces {len(axes)} axes; accepted: 1"
        return Refusal("rank", reason, "reduce one axis at a time")
    return None


@checks("ArgMax", "ArgMin")
def arg_extreme(unit: Unit, profile: Profile) -> Refusal | None:
    remedy = "set select_last_index=0, which differs only where values tie"
    return require_attribute(unit, "select_last_index", 0, (0,), remedy) or measured(unit, profile)


@checks("TopK")
def top_k(unit: Unit, profile: Profile) -> Refusal | None:
    axis = int_attribute(unit.node, "axis", -1)
    if axis < -1:
        return wrong_attribute(unit, "axis", axis, "-1, or 0 and above", f"write it as axis={axis_of(unit.node, -1)}")
    form = "" if axis in (-1, first(unit).rank - 1) else "TopK on an inner axis"
    return require_constant(unit, "k", unit.input(1)) or measured(unit, profile, form)


@checks("CumSum")
def cumulative_sum(unit: Unit, profile: Profile) -> Refusal | None:
    return (
        require_constant(unit, "axis", unit.input(1))
        or require_attribute(unit, "exclusive", 0, (0,), "subtract the input from the inclusive sum")
        or require_attribute(unit, "reverse", 0, (0,), "write it as ReduceSum(x) - CumSum(x) + x")
        or measured(unit, profile)
    )


def _reduced(unit: Unit) -> set[int]:
    return {axis % HIGH_RANK for axis in listed(unit.node, "axes", 1) or range(HIGH_RANK)}


@rank_5_failure(
    *_FIND_EXTREMES,
    subject="quantised $op over axis 0",
    examples=Examples(
        "float[2,3,2,2,4] x",
        "a = QDQ<uint8, 0.04, 128>(x); b = ReduceMin(a, axes); y = QDQ<uint8, 0.04, 128>(b)",
        "int64[1] axes = { {{0|2}} }",
    ),
)
def rank_5_extreme_over_batch(unit: Unit, _: Profile) -> bool:
    """Quantised, at rank 5 and over axis 0: ReduceMin always, and the others in 8 bits unless axis 1 goes too."""
    data = first(unit)
    axes = _reduced(unit) if data.rank == HIGH_RANK and data.quant is not None else set()
    if 0 not in axes or (data.dims[0] == 1 and len(axes) == 1):
        return False
    return unit.op_type == "ReduceMin" or ("8" in data.dtype and 1 not in axes)


@defect.miscomputation(
    "ReduceMin",
    "ReduceSum",
    message="HTP gets an int32 $op of rank 5 wrong over axis 0, or crashes on it",
    remedy="merge two axes with a Reshape first",
    examples=Examples(
        "int32[2,2,2,4,32] x", "y = ReduceSum(x, axes)", "int64[1] axes = { {{0|1}} }", input_range="-9:9"
    ),
    rewrites=("fold-reduction",),
)
def integer_reduction_over_batch(unit: Unit, _: Surroundings) -> bool:
    """In int32, at rank 5 and over axis 0. ReduceMin is right if that axis has size 1, and goes alone or with all."""
    data = first(unit)
    axes = _reduced(unit) if data.rank == HIGH_RANK and data.dtype == "int32" and data.quant is None else set()
    is_spared = unit.op_type == "ReduceMin" and data.dims[:1] == (1,) and len(axes) in (1, HIGH_RANK)
    return 0 in axes and not is_spared


@defect.miscomputation(
    "CumSum",
    message="HTP adds up the zero points too in an 8-bit CumSum that is not along the last axis",
    remedy="Transpose that axis to the end, or give it 16 bits",
    examples=Examples("float[1,6,8] x", "y = CumSum(x, axis)", "int64 axis = { {{1|2}} }", quantised="uint8"),
    rewrites=("run-in-float",),
)
def cum_sum_zero_point(unit: Unit, _: Surroundings) -> bool:
    """In 8 bits, along any axis but the last or the fourth from the end, when the input's zero point is not 0."""
    encoding = first(unit).encoding
    return encoding is not None and bool(encoding.zero_point) and _summed_across_tiles(unit) > 0


def _summed_across_tiles(unit: Unit) -> int:
    """The length of an 8-bit CumSum's axis, or 0 if that is the last or the fourth from the end."""
    encoding, axis, shape = first(unit).encoding, scalar(unit.node.input(1)), unit.input_dims()
    if encoding is None or encoding.bits != 8 or axis is None or not shape:
        return 0
    position = int(axis) % len(shape)
    return 0 if len(shape) - position in (1, 4) else shape[position]


@defect.miscomputation(
    "CumSum",
    message="HTP starts an 8-bit CumSum again after every 8 elements, unless it is along the last axis",
    remedy="Transpose that axis to the end, or give it 16 bits",
    examples=Examples(
        "float[1,{{16|8}},8] x", "y = CumSum(x, axis)", "int64 axis = {1}", quantised="uint8", input_range="0:1"
    ),
    rewrites=("run-in-float",),
)
def cum_sum_restarts(unit: Unit, _: Surroundings) -> bool:
    """In 8 bits, along an axis of over 8 elements that is neither the last nor the fourth from the end."""
    return _summed_across_tiles(unit) > 8


@defect.miscomputation(
    "CumSum",
    severity="note",
    message="once HTP's quantised CumSum has passed its output's range, the rest of the row is wrong",
    remedy="give its output a range that no sum passes, through extra_options={'TensorQuantOverrides': ...}",
    examples=Examples(
        "float[16,48] x",
        "a = QDQ<uint16, 0.00012, 32768>(x); c = CumSum(a, axis); y = QDQ<uint16, {{0.0001|0.006}}, 32768>(c)",
        "int64 axis = {1}",
    ),
)
def cum_sum_saturates(unit: Unit, _: Surroundings) -> bool:
    """Quantised, with values of both signs and an output range that the sum can pass. HTP goes on adding to the
    clipped value.
    """
    before, after, axis, shape = (
        first(unit).encoding,
        result(unit).encoding,
        scalar(unit.node.input(1)),
        unit.input_dims(),
    )
    if before is None or after is None or axis is None or not shape or before.low == 0:
        return False
    return before.reach * shape[int(axis) % len(shape)] > after.reach


@defect.miscomputation(
    "ReduceMax",
    "ReduceMin",
    rule="ignored-encoding",
    message="HTP ignores the output encoding of a quantised $op over a last axis of size 1",
    remedy="Squeeze that axis first",
    examples=Examples(
        "float[8,6,{{1|2}}] x",
        "a = QDQ<uint16, 0.0001, 32768>(x); m = ReduceMax(a, axes); y = QDQ<uint16, 0.00005, 0>(m)",
        "int64[2] axes = {1, 2}",
    ),
    rewrites=("run-in-float",),
)
def extreme_of_single_column(unit: Unit, _: Surroundings) -> Answer:
    """Quantised with different encodings, over a last axis of size 1 and at most one other, unless those are all the
    axes. In 16 bits, it takes that other axis, or one of size 1 before the last.
    """
    shape, before, output = unit.input_dims(), first(unit).encoding, result(unit)
    axes = {axis % len(shape) for axis in listed(unit.node, "axes", 1) or range(len(shape))} if shape else set()
    if before is None or shape[-1:] != (1,) or len(shape) - 1 not in axes:
        return None
    if len(axes) > 2 or 1 < len(axes) == len(shape):
        return None
    if before.bits == 16 and len(axes) == 1 and shape[-2:] != (1, 1):
        return None
    return misread(output.tensor, output.encoding, before)
