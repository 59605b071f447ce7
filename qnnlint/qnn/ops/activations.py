"""What HTP gets wrong or cannot build in functions of one tensor. `elementwise` holds their checks."""

import math

from qnnlint.ops.ranges.elementwise import ELEMENTWISE
from qnnlint.ort.simplify.transposes.perms import channels_first, channels_last
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.ops.encodings import misread
from qnnlint.qnn.partition import Partition
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support import layout, tiling
from qnnlint.qnn.support.failures import rank_5_failure
from qnnlint.qnn.support.measured import HIGH_RANK
from qnnlint.qnn.support.operands import first, result
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit
from qnnlint.wording import figure

_LARGE, _LARGE_BATCH = 3000, 7000  # elements from which HTP splits a tensor into parts
_FINEST_ELU_STEP = 2.67e-6


@defect.refusal(
    "Swish",
    message="Swish has alpha=$alpha; accepted: 1, when quantised",
    remedy="write it as x * Sigmoid(alpha * x)",
    examples=Examples(
        "float[4,8] x",
        "a = QDQ<uint8, 0.04, 128>(x); b = Swish<alpha = {{2.0|1.0}}>(a); y = QDQ<uint8, 0.04, 128>(b)",
        opset="24",
    ),
    key="attribute",
    since="2.7.0",
)
def quantised_swish_alpha(unit: Unit, _: Profile) -> Answer:
    """Quantised, with an `alpha` other than 1."""
    alpha = unit.attribute("alpha", 1.0)
    return alpha != 1 and first(unit).quant is not None and Match({"alpha": alpha})


@rank_5_failure(
    "PRelu",
    subject="PRelu with a slope that is broadcast",
    examples=Examples("float[2,3,2,2,4] x", "y = PRelu(x, slope)", "float[{{1,3,1,1,|}}4] slope"),
)
def rank_5_prelu_slope(unit: Unit, _: Profile) -> bool:
    """A slope of rank 5 that is broadcast."""
    return len(unit.input_dims(1)) == HIGH_RANK and unit.input_dims(1) != unit.input_dims()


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


def _has_other_kernel(partition: Partition, prelu: Unit) -> bool:
    before = partition.maker(prelu.input(0))
    changes_layout = before is not None and before.attribute("perm") in (channels_first(4), channels_last(4))
    if before is not None and changes_layout and first(before).tensor in partition.inputs:
        return True
    while before is not None and before.op_type in ("QuantizeLinear", "Transpose"):
        before = partition.maker(before.input(0))
    return before is not None and before.op_type in ("LeakyRelu", "PRelu", "Softmax")


@defect.late_failure(
    "PRelu",
    message="HTP cannot finalise a 16-bit PRelu whose slope varies along any axis but the last",
    remedy="put it straight after a Conv or MatMul, quantise it to 8 bits, or leave it in float",
    examples=Examples(
        "float[2,2] x",
        "a = QDQ<uint16, 0.001, 9000>(x); s = QDQ<uint16, 0.001, 0>(slope); "
        "b = PRelu(a, s); y = QDQ<uint16, 0.001, 9000>(b)",
        "float[2{{,1|}}] slope = {0.1, 0.2}",
    ),
)
def prelu_slope_axis(unit: Unit, partition: Partition) -> bool:
    """In 16 bits, with a slope that varies along any axis but the last. It is spared after a linear layer, a LeakyRelu,
    a PRelu or a Softmax, and when its input has only changed layout since it entered the NPU.
    """
    return has_inner_slope(unit) and not _joins_layer(partition, unit) and not _has_other_kernel(partition, unit)


@defect.late_failure(
    "Reciprocal",
    message="HTP cannot finalise a Reciprocal that reads a DequantizeLinear and whose result stays in float",
    remedy="put a QuantizeLinear and a DequantizeLinear after it, or leave its input in float",
    examples=Examples("float[4] x", "a = QDQ<uint8, 0.1, 0>(x); b = Reciprocal(a); y = {{Sin|QDQ<uint8, 0.1, 0>}}(b)"),
)
def reciprocal_to_float(reciprocal: Unit, partition: Partition) -> bool:
    """With a quantised input and a float result, unless it follows a quantised Sqrt, with which it makes one kernel."""
    if not reciprocal.is_qdq_group or reciprocal.nodes[-1] is not reciprocal.node:
        return False
    before = partition.maker(reciprocal.input(0))
    return before is None or before.op_type != "Sqrt"


def _is_deep_expand(unit: Unit) -> bool:
    """HTP makes a Mul of it."""
    return unit.op_type == "Expand" and layout.is_deep(unit)


def _is_split(maker: Unit, shape: tuple[int, ...]) -> bool:
    """Whether a large tensor of 9 to 12 rows is retiled after an op that has no preference for a layout."""
    if not 9 <= tiling.last_three(shape)[0] <= 12:
        return False
    if maker.op_type in ("Elu", "Sin"):
        return math.prod(shape[:-3]) > 1 and math.prod(shape) > _LARGE_BATCH
    return math.prod(shape) > _LARGE and maker.op_type not in ("Abs", "Max", "Min", "Neg", "Transpose")


@defect.miscomputation(
    "Softplus",
    rule="miscomputed-shape",
    severity="warning",
    message="HTP probably gets a float Softplus wrong on a tensor of shape $shape",
    remedy=tiling.AS_ROWS,
    examples=Examples("float[1,{{10|8}},16,64] x", "a = Tanh(x); y = Softplus(a)"),
    rewrites=("run-on-rows",),
    key="softplus",
    since="2.4.0",
)
def softplus_tall_tensor(unit: Unit, around: Surroundings) -> Answer:
    """In float, as the only reader of another op's result, with an H of 9 to 12, or over 8 with W up to 8 and D up to
    32. After a Conv or its kin, the axes are counted channels-last. Unless an op that HTP runs on tiles, such as Relu
    or MatMul, is beside it, it takes an H of 9 to 12, over 3,000 elements, and another op than Abs, Max, Min, Neg or
    Transpose. After an Elu or a Sin it takes a batch of over 7,000.
    """
    maker, shape = around.maker(unit, unit.input(0)), unit.output_dims
    if maker is None or maker.node.is_qdq or not around.in_fp16(unit) or len(around.readers(maker)) != 1:
        return None
    held = tiling.channels_last(shape) if layout.is_channels_last(around.graph, unit.node) else shape
    is_retiled = layout.is_tiled(unit, around) or _is_deep_expand(maker) or _is_split(maker, held)
    return tiling.is_tall(held) and is_retiled and Match({"shape": list(shape)})


@defect.miscomputation(
    "Softplus",
    rule="miscomputed-shape",
    severity="warning",
    message="HTP gets a float Mish wrong on a tensor of shape $shape, as at 8 of 9 such shapes",
    remedy=tiling.AS_ROWS,
    examples=Examples("float[{{2|1}},16,8,28] x", "y = Mish(x)"),
    rewrites=("run-on-rows",),
)
def mish_tall_batch(unit: Unit, around: Surroundings) -> Answer:
    """A Mish in float, however it is spelt, on a batch above 1 with over 7,000 elements and D under 32, and with an H
    of 9 to 12, or over 8 with W up to 8.
    """
    shape = unit.output_dims
    gates = [reader for reader in around.readers(unit) if reader.op_type == "Tanh"]
    gated = [reader for gate in gates for reader in around.readers(gate) if reader.op_type == "Mul"]
    if not around.in_fp16(unit) or all(unit.node.input(0) not in each.node.inputs for each in gated):
        return None
    is_split = math.prod(shape[:-3]) > 1 and math.prod(shape) > _LARGE_BATCH and shape[-1] < layout.TILE_DEPTH
    is_wrong = is_split and tiling.is_tall(shape) and not layout.is_channels_last(around.graph, unit.node)
    return is_wrong and Match({"shape": list(shape)})


# Of the ops that make a tensor channels-last.
_SPOIL_HARD_SIGMOID = ("ConvTranspose", "InstanceNormalization", "LpPool", "MaxPool")
_KEEP_LAYOUT = ("Clip", "Gelu", "HardSwish", "LeakyRelu", "PRelu", "Relu", "Sigmoid", "Tanh")


def _retiles_image(maker: Unit | None, around: Surroundings) -> bool:
    """Whether an op between a Conv or its kin and a HardSigmoid leaves the image in other tiles than the Conv's."""
    activation = None
    while maker is not None and maker.op_type in _KEEP_LAYOUT:
        activation, maker = maker.op_type, around.maker(maker, first(maker))
    if maker is None or maker.fusion:
        return False
    if maker.op_type in ("Add", "Sum"):
        return activation in ("Relu", "Tanh") and maker.output_dims[1:2] != (layout.TILE_DEPTH,)
    is_silu = maker.op_type == "Mul" and layout.is_silu(maker, around)
    return not is_silu and (maker.op_type in ELEMENTWISE or maker.op_type == "Pad")


@defect.miscomputation(
    "HardSigmoid",
    rule="miscomputed-shape",
    severity="warning",
    message="HTP probably gets a float HardSigmoid wrong on a tensor of shape $shape",
    remedy=tiling.AS_ROWS,
    examples=Examples("float[1,{{10|8}},12,12] x", "a = Gelu(x); y = HardSigmoid(a)"),
    rewrites=("run-on-rows",),
)
def hard_sigmoid_tall_tensor(unit: Unit, around: Surroundings) -> Answer:
    """In float, with an H of 9 to 12, after LayerNormalization or an element-wise op that HTP runs on tiles, such as
    Relu or Mul, or an Expand, unless it is the gate of a HardSwish. After a Tanh it takes over 3,000 elements, and
    after an Elu or a Sin a batch of over 7,000. Behind a Conv or its kin the axes are counted channels-last, and it
    takes a ConvTranspose, a MaxPool, an LpPool, an InstanceNormalization, a Pad, an Add with a Relu or Tanh after it,
    or an element-wise op other than an Add, a SiLU or a common activation.
    """
    maker, shape = around.maker(unit, unit.input(0)), unit.output_dims
    if maker is None or not around.in_fp16(unit) or maker.op_type in ("MatMul", "Softmax"):
        return None
    is_gate = any(each.op_type == "Mul" and unit.node.input(0) in each.node.inputs for each in around.readers(unit))
    if source := layout.channels_last_source(around.graph, unit.node):
        is_spoilt = source.op_type in _SPOIL_HARD_SIGMOID or (not is_gate and _retiles_image(maker, around))
        held, is_retiled = tiling.channels_last(shape), is_spoilt
    else:
        is_split = maker.op_type in ("Elu", "Sin", "Tanh") and _is_split(maker, shape)
        writes_tiles = _is_deep_expand(maker) or (maker.op_type != "Add" and layout.writes_tiles(maker, around))
        held, is_retiled = shape, not is_gate and (is_split or writes_tiles)
    return (
        is_retiled
        and not maker.is_qdq_group
        and 9 <= tiling.last_three(held)[0] <= 12
        and Match({"shape": list(shape)})
    )


@defect.miscomputation(
    "Swish",
    rule="ignored-encoding",
    message="HTP ignores the output encoding of this quantised Swish",
    remedy="write it as x * Sigmoid(x) before quantising",
    examples=Examples(
        "float[4,16] x",
        "a = QDQ<uint8, 0.03, 128>(x); b = Swish(a); y = QDQ<uint8, {{0.017, 17|0.03, 128}}>(b)",
        opset="24",
    ),
    rewrites=("rescale-after", "run-in-float"),
    since="2.7.0",
)
def swish_keeps_encoding(unit: Unit, _: Surroundings) -> Answer:
    """Quantised, with another encoding for its output than for its input, as every quantiser gives it."""
    return misread(result(unit).tensor, result(unit).encoding, first(unit).encoding)


@defect.miscomputation(
    "Swish",
    rule="miscomputed-shape",
    message="HTP computes a Relu in place of a quantised Swish of rank 5",
    remedy="write it as x * Sigmoid(x) before quantising",
    examples=Examples(
        "float[2,4,{{3,2|6}},4] x",
        "a = QDQ<uint8, 0.03, 128>(x); b = Swish(a); y = QDQ<uint8, 0.03, 128>(b)",
        opset="24",
    ),
    rewrites=("run-in-float",),
    since="2.7.0",
)
def swish_rank_5(unit: Unit, _: Surroundings) -> bool:
    """Quantised, at rank 5."""
    return unit.is_qdq_group and len(unit.output_dims) == HIGH_RANK


@defect.miscomputation(
    "Elu",
    message="HTP's 16-bit Elu is far off for negative values when its input spans only $span",
    remedy="widen its input's range to 0.25 or more, through extra_options={'TensorQuantOverrides': ...}",
    examples=Examples(
        "float[4,40] x",
        "a = QDQ<uint16, {{0.000002|0.000004}}, 32768>(x); b = Elu(a); y = QDQ<uint16, 0.000002, 32768>(b)",
        input_range="-0.06:0.06",
    ),
    rewrites=("run-in-float",),
)
def elu_of_narrow_range(unit: Unit, _: Surroundings) -> Answer:
    """In 16 bits, with an input whose range holds negative values and is narrower than 0.175, as after a mean."""
    encoding = first(unit).encoding
    if encoding is None or encoding.bits != 16:
        return None
    return encoding.low < 0 and encoding.scale < _FINEST_ELU_STEP and Match({"span": figure(encoding.span)})
