"""Ops that reshape, join, cut or repeat a tensor."""

from collections.abc import Iterable

from qnnlint.model.graph import Node
from qnnlint.model.values import dims_of, int_attribute
from qnnlint.ops.quantisation import BLOCKED, Q
from qnnlint.ops.window import Window
from qnnlint.ort.verdict import NO_FLOAT, Effect, Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.fusions.rank6 import built_permutation, keeps_first_axis, transposed_shape
from qnnlint.qnn.partition import Partition
from qnnlint.qnn.profile import WITHOUT_FP16, Profile
from qnnlint.qnn.support.failures import rank_5_failure
from qnnlint.qnn.support.measured import HIGH_RANK, measured
from qnnlint.qnn.support.operands import first, present, result, same_zero_point, shifts_zero_point, values
from qnnlint.qnn.support.refusals import either, require_constant
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit

_CHANNEL_SHUFFLE = (0, 2, 1, 3, 4)
_RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
_TAKE_PADDED_INDICES = ("Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND", "Reshape", "Transpose")


@checks("Reshape", "Flatten", "Squeeze", "Unsqueeze")
def reshape(unit: Unit, profile: Profile) -> Refusal | None:
    if int_attribute(unit.node, "allowzero", 0) and 0 in values(unit.input(1)):
        return Refusal("empty", "Reshape has allowzero=1 and a size of 0", "remove the empty tensor from the model")
    return measured(unit, profile, "Reshape")


@checks("Transpose", "Identity", "Concat", "NonZero")
def rearrange(unit: Unit, profile: Profile) -> Refusal | None:
    return measured(unit, profile)


@checks("Split")
def split(unit: Unit, profile: Profile) -> Refusal | None:
    if refusal := require_constant(unit, "split", unit.input(1)):
        return refusal
    if len(unit.outputs) > 1:
        return measured(unit, profile)
    return run_as("Transpose" if first(unit).dtype == "int64" else "Reshape", unit, profile)


def run_as(form: str, unit: Unit, profile: Profile) -> Refusal | None:
    refusal = measured(unit, profile, form)
    if refusal is None or refusal.cause == NO_FLOAT:
        return refusal
    return refusal._replace(reason=f"this {unit.op_type} has the limits of a {form}, and {refusal.reason}")


@checks("Slice")
def slice_(unit: Unit, profile: Profile) -> Refusal | None:
    for role, operand in zip(("starts", "ends", "axes", "steps"), unit.inputs[1:], strict=False):
        if refusal := require_constant(unit, role, operand):
            return refusal
    return measured(unit, profile)


@checks("Tile", "Expand")
def repeat(unit: Unit, profile: Profile) -> Refusal | None:
    sizes = unit.input(1)
    if sizes is not None and sizes.tensor.size == 0:
        return Refusal("empty", f"{unit.op_type}'s second input is empty, so it does nothing", "remove the node")
    if unit.op_type == "Expand":
        return require_constant(unit, "shape", unit.input(1)) or measured(unit, profile)
    return require_constant(unit, "repeats", unit.input(1)) or same_zero_point(unit) or measured(unit, profile)


@checks("Shape")
def shape(unit: Unit, profile: Profile) -> Refusal | None:
    """Only one that the runtime has not folded gets here, as in the body of a function."""
    return Refusal("op", "the NPU does not run Shape", "store the shape as an initializer") if profile.is_htp else None


def padded_indices(readers: Iterable[Node]) -> Refusal | None:
    """For a NonZero that is otherwise accepted: the NPU fills the unused part of its result with -1."""
    for reader in readers:
        if reader.op_type not in _TAKE_PADDED_INDICES:
            reason = f"NonZero is read by {reader.op_type}; accepted: {either(_TAKE_PADDED_INDICES)}"
            return Refusal("reader", reason, "keep the size fixed, and mask with Where instead")
    return None


@defect.miscomputation(
    "NonZero",
    "NonMaxSuppression",
    severity="warning",
    message="HTP pads the result of $op to its declared size, where the CPU returns only what it finds",
    remedy="end the model before it, and do this step on the CPU",
    examples=Examples("float[8] x", "a = Relu(x); y = {{NonZero|Sign}}(a)", declared="{{int64[1,8] y|}}"),
    key="$op padded",
)
def padded_result(_unit: Unit, _: Surroundings) -> bool:
    """Whenever the result is declared with a fixed size, which is the only way that HTP takes it."""
    return True


@rank_5_failure(
    *_RESHAPES,
    subject="a $op that changes the zero point",
    examples=Examples(
        "float[2,3,8] x",
        "a = QDQ<uint8, 0.04, 128>(x); b = Reshape(a, shape); y = QDQ<uint8, 0.04, {{100|128}}>(b)",
        "int64[5] shape = {2, 3, 2, 2, 2}",
    ),
)
def rank_5_reshape_zero_point(unit: Unit, _: Profile) -> bool:
    """Quantised, up to rank 5, with another last axis and another zero point."""
    before, after = unit.input_dims(), unit.output_dims
    return len(before) < len(after) == HIGH_RANK and before[-1:] != after[-1:] and shifts_zero_point(unit)


@defect.late_failure(
    *_RESHAPES,
    "Rank6ToRank5Fusion",
    message="HTP cannot finalise a $op to or from rank 5 of a float input that it has just quantised",
    remedy="move the QuantizeLinear behind the $op",
    examples=Examples(
        "float[2,4,6] x",
        "a = QDQ<uint8, 0.04, 128>(x); b = Reshape(a, shape); y = QDQ<uint8, 0.04, 128>(b)",
        "int64{{[5] shape = {2, 2, 2, |[4] shape = {2, 4, }}2, 3}",
        options="offload_graph_io_quantization=0",
    ),
    fixed_in="2.4.0",
)
def quantise_then_rank_5(unit: Unit, partition: Partition) -> bool:
    """Quantised and to or from rank 5, when a float tensor enters the NPU and is only quantised and reshaped."""
    ranks = (len(unit.input_dims()), len(unit.output_dims))
    if not unit.fusion and (ranks.count(HIGH_RANK) != 1 or _starts_channel_shuffle(unit, partition)):
        return False
    maker = partition.maker(unit.input(0))
    while maker is not None and maker.op_type in _RESHAPES and maker.is_qdq_group:
        maker = partition.maker(maker.input(0))
    is_quantised = unit.is_qdq_group or (bool(unit.fusion) and first(unit).quant is not None)
    return is_quantised and maker is not None and maker.op_type == Q and maker.node.input(0) in partition.inputs


def _starts_channel_shuffle(reshape: Unit, partition: Partition) -> bool:
    readers = (partition.unit_of.get(node) for node in partition.graph.consumers(result(reshape).tensor))
    return any(each is not None and each.attribute("perm") == _CHANNEL_SHUFFLE for each in readers)


@rank_5_failure(
    "Tile",
    effect="crashes",
    subject="a Tile that repeats nothing",
    examples=Examples("float[2,3,2,2,4] x", "y = Tile(x, repeats)", "int64[5] repeats = {1, 1, 1, 1, {{1|2}} }"),
)
def rank_5_idle_tile(unit: Unit, _: Profile) -> bool:
    """At rank 5, with every repeat 1."""
    return first(unit).rank == HIGH_RANK and unit.input_dims() == unit.output_dims


@defect.late_failure(
    "Transpose",
    effect="run-fails",
    message="$subject, and the provider hands back 32-bit data in its place",
    remedy="Cast the result to $narrow, or Reshape it to fewer axes",
    examples=Examples(
        "float[1,2,3,3] x", "scores = Conv(x, w); y = ArgMax<axis = 1, keepdims = {{1|0}}>(scores)", "float[2,2,1,1] w"
    ),
    rewrites=("plain-arg-max", "end-in-reshape"),
)
def wide_transpose_at_boundary(unit: Unit, partition: Partition) -> Answer:
    """A 64-bit result that leaves the NPU. Session creation fails already if the operand crosses its edge too."""
    source, output = unit.node.input(0), unit.node.output()
    if output is None or output.dtype not in ("int64", "float64") or output not in partition.outputs:
        return None
    moved = f"the runtime moves a Transpose behind this {output.dtype} result, as the last step on the NPU"
    subject = f"a Transpose of {output.dtype} is the last step on the NPU" if unit.node.origins else moved
    effect: Effect = "fails" if source in partition.inputs or source in partition.outputs else "run-fails"
    words = {"subject": subject, "narrow": output.dtype.replace("64", "32")}
    return Match(words, effect=effect, nodes=partition.blame(unit.node))


@defect.late_failure(
    "Transpose",
    "Rank6ToRank5Fusion",
    message="$chip cannot finalise a float32 Transpose of five axes that is followed by a Reshape",
    remedy="quantise it, or merge axes so that there are only four",
    examples=Examples(
        "float[{{2|1}},2,3,2,3] x",
        "a = Transpose<perm = [0, 4, 3, 2, 1]>(x); y = Reshape(a, flat)",
        "int64[1] flat = {-1}",
        soc="93",
    ),
    chips=WITHOUT_FP16,
)
def float_transpose_rank(unit: Unit, partition: Partition) -> Answer:
    """In float32, with a result of five axes whose first, `n`, is above 1, before a Reshape to fewer. A channel shuffle
    is spared, and so is a Reshape to `[n,h,w]` or `[1,n,h,w]`, or before a MatMul.
    """
    transpose = next(node for node in unit.nodes if node.op_type == "Transpose")
    source = transpose.input(0)
    if source is None or source.dtype != "float32" or any(member.is_qdq for member in unit.nodes):
        return None
    moved = transposed_shape(unit)
    if len(moved) != HIGH_RANK or moved[0] == 1:
        return None
    if built_permutation(unit) == _CHANNEL_SHUFFLE and (unit.fusion or partition.producer(source, "Reshape")):
        return None
    readers = partition.graph.consumers(transpose.output())
    reshapes = (reader for reader in readers if reader.op_type == "Reshape" and reader in partition.unit_of)
    results = (each.output() for each in reshapes)
    shapes = (dims_of(x) for x in results if partition.graph.sole_reader(x, "MatMul") not in partition.unit_of)
    fails = any(len(shape) < HIGH_RANK and not keeps_first_axis(moved, shape) for shape in shapes)
    return fails and Match(nodes=partition.blame(transpose))


@defect.miscomputation(
    "Tile",
    severity="warning",
    message="HTP often gets the $reader after this Tile wrong: it leaves the repetition to a scalar's broadcast",
    remedy="use Expand",
    examples=Examples(
        "float[4,1] x", "a = {{Tile|Expand}}(x, repeats); y = Mul(a, k)", "int64[2] repeats = {1, 8}, float k = {0.3}"
    ),
    rewrites=("lower-tile",),
)
def tile_before_scalar_op(unit: Unit, around: Surroundings) -> Answer:
    """A Tile of only a last axis of size 1, whose result is added to a scalar or multiplied by one."""
    before, after = unit.input_dims(), unit.output_dims
    if before == after or before != (*after[:-1], 1):
        return None
    readers = (each for each in around.readers(unit) if each.op_type in ("Add", "Mul"))
    reader = next((each for each in readers if any(x and x.tensor.size == 1 for x in each.inputs)), None)
    return reader is not None and Match({"reader": reader.op_type}, affected=reader.origins)


@defect.miscomputation(
    "Unsqueeze",
    message="HTP mixes up the batch of a 1-D Conv whose result gets a new axis 2",
    remedy="use a Reshape",
    examples=Examples(
        "float[{{2|1}},4,12] x",
        "c = Conv<pads = [1, 1]>(x, w); y = Unsqueeze(c, axes)",
        "float[8,4,3] w, int64[1] axes = {2}",
    ),
    rewrites=("fold-reshape",),
)
def unsqueeze_after_batched_conv(unit: Unit, around: Surroundings) -> bool:
    """At axis 2, after a padded 1-D Conv with a batch above 1 that keeps a length which is no multiple of 8."""
    shape, maker = unit.input_dims(), around.maker(unit, unit.input(0))
    if maker is None or maker.op_type != "Conv" or len(shape) != 3 or min(shape) == 1 or not shape[2] % 8:
        return False
    keeps_length = maker.input_dims()[2:] == shape[2:] and Window.of(maker.node).padded
    return keeps_length and unit.output_dims == (*shape[:2], 1, shape[2])


@defect.miscomputation(
    "Flatten",
    "Reshape",
    "Squeeze",
    message="HTP misreads a signed quantised input of rank 5 that goes straight into a $op",
    remedy="quantise with activation_type=QuantType.QUInt8, or declare the input with fewer axes",
    examples=Examples(
        "float[2,3,4,5,6] x",
        """a = QDQ<{{int8, 0.03, 0|uint8, 0.03, 128}}>(x); f = Flatten(a)
        y = QDQ<{{int8, 0.03, 0|uint8, 0.03, 128}}>(f)""",
    ),
    rewrites=("unsigned-activations",),
)
def signed_input_from_rank_5(unit: Unit, around: Surroundings) -> bool:
    """From rank 5 to a lower one, on a signed quantised tensor that comes from the CPU."""
    data = first(unit)
    signed = data.quant is not None and data.dtype in ("int8", "int16") and not data.constant
    return signed and data.rank == HIGH_RANK > len(unit.output_dims) and around.maker(unit, data) is None


@defect.miscomputation(
    "Concat",
    message="HTP misreads a constant of this Concat, which is quantised in blocks",
    remedy="give the constant one scale",
    examples=Examples(
        "float[4,8] x",
        """a = QDQ<uint8, 0.03, 128>(x); k = DequantizeLinear{{<axis = 1, block_size = 4>|}}(codes, scales)
        c = Concat<axis = 0>(a, k); y = QDQ<uint8, 0.03, 128>(c)""",
        "uint8[2,8] codes, float{{[2,2]|}} scales = { {{0.01, 0.02, 0.03, |}}0.02}",
    ),
    rewrites=("run-in-float",),
    since="2.5.0",
)
def concat_of_blocked_constant(unit: Unit, _: Surroundings) -> bool:
    """Quantised, with an operand that has a scale for each block."""
    return _has_blocked_operand(unit)


@defect.refusal(
    "Concat",
    message="a constant of this Concat is quantised in blocks, which validates and then fails to compile",
    remedy="give the constant one scale",
    examples=concat_of_blocked_constant.examples,
    fixed_in="2.5.0",
)
def unbuilt_blocked_concat(unit: Unit, _: Profile) -> bool:
    """Quantised, with an operand that has a scale for each block. Later releases build it, and misread it."""
    return _has_blocked_operand(unit)


def _has_blocked_operand(unit: Unit) -> bool:
    return any(each.quant is not None and each.quant.granularity == BLOCKED for each in present(unit))
