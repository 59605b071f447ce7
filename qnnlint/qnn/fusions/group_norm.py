"""HTP spots PyTorch's decomposed GroupNorm behind a channels-last op, and takes it on trust that a bias follows."""

import numpy as np

from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.model.values import axis_of, is_initializer
from qnnlint.ort.simplify.transposes.perms import channels_first, perm_of
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.partition import Partition
from qnnlint.qnn.support import layout
from qnnlint.qnn.support.operands import first
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Operand, Unit


@defect.late_failure(
    "Mul",
    message="HTP cannot finalise Reshape, InstanceNormalization, Reshape, Mul(x, gamma) behind a convolution or pool, "
    "unless Add(x, beta) follows",
    remedy="swap the operands to Mul(gamma, x), or follow it with an Add of zeros in gamma's shape",
    examples=Examples(
        "float[1,4,2,2] x",
        """a = MaxPool<kernel_shape = [1, 1]>(x); b = Reshape(a, groups); c = InstanceNormalization(b, ones, zeros)
        d = Reshape(c, back); y = Mul({{d, gamma|gamma, d}})""",
        "int64[3] groups = {0, 2, -1}, int64[4] back = {1, 4, 2, 2}, float[2] ones = {1, 1}, float[2] zeros = {0, 0}, "
        "float[4,1,1] gamma",
    ),
    rewrites=("gain-first",),
)
def groupnorm_without_bias(unit: Unit, partition: Partition) -> bool:
    """A decomposed GroupNorm behind a channels-last op, with `Mul(x, gamma)` and no `Add(x, beta)`."""
    return _lacks_bias(partition.graph, unit.node) and _is_normalised(partition, unit.node.input(0))


def may_lack_bias(graph: Graph) -> bool:
    """Before the layout rewrite, whether the pattern could come of it."""
    muls = graph.nodes_of("Mul") if graph.nodes_of("InstanceNormalization") else ()
    return any(_lacks_bias(graph, mul) for mul in muls)


def _lacks_bias(graph: Graph, mul: Node) -> bool:
    adds = (node for node in graph.consumers(mul.output()) if node.op_type == "Add")
    return _takes_channels(mul) and not any(map(_takes_channels, adds))


def _takes_channels(node: Node) -> bool:
    """Whether the second operand is a constant with one value for each channel of a float32 image."""
    image, values = node.input(0), node.input(1)
    if image is None or values is None or image.dtype != "float32" or image.rank != 4 or not is_initializer(values):
        return False
    return (1, *(values.static_shape or ()))[-4:] == (1, (image.shape or ())[1], 1, 1)


def _is_normalised(partition: Partition, result: Tensor | None) -> bool:
    """The layout rewrite has put Transposes around the InstanceNormalization, and behind the op before."""
    line: list[Node] = []
    source = result
    for op_type in ("Reshape", "Transpose", "InstanceNormalization", "Transpose", "Reshape", "Transpose"):
        if (earlier := partition.producer(source, op_type)) is None:
            return False
        line.append(earlier)
        source = earlier.input(0)
    groups, image = line[-2].output(), line[-1].output()
    if not (groups and image and result) or groups.rank != 3 or image.shape != result.shape:
        return False
    return perm_of(line[-1]) == channels_first(4) and (groups.shape or ())[0] == 1


def _fused_around(norm: Unit, around: Surroundings) -> tuple[Unit, Unit] | None:
    """The Reshape into groups and the Mul by the gain, if HTP makes one GroupNorm of them and the norm between."""
    grouping = around.maker(norm, norm.input(0))
    if grouping is None or grouping.op_type != "Reshape" or len(norm.input_dims()) != 3:
        return None
    image = grouping.input_dims()
    if len(image) != 4 or image[0] != 1:
        return None
    after = (gain for back in around.readers(norm) if back.op_type == "Reshape" for gain in around.readers(back))
    gain = next((x for x in after if x.op_type == "Mul" and x.input_dims(1)[-3:] == (image[1], 1, 1)), None)
    return (grouping, gain) if gain is not None and layout.is_channels_last(around.graph, grouping.node) else None


def _is_plain(operand: Operand | None, value: float) -> bool:
    values = operand.real_values() if operand is not None else None
    return values is None or bool(np.allclose(values, value, atol=0.02))


@defect.miscomputation(
    "InstanceNormalization",
    severity="warning",
    message="HTP fuses this InstanceNormalization and the Mul after it into a GroupNorm, and loses its scale and bias",
    remedy="fold them into the Mul and the Add, or swap the operands to Mul(gamma, x)",
    examples=Examples(
        "float[1,4,6,6] x",
        """c = Conv(x, w); groups = Reshape(c, flat); normed = InstanceNormalization(groups, scale, bias)
        image = Reshape(normed, back); scaled = Mul(image, gamma); y = Add(scaled, beta)""",
        """float[4,4,1,1] w, int64[3] flat = {1, 2, -1}, int64[4] back = {1, 4, 6, 6}, float[2] scale = { {{2|1}}, 1},
        float[2] bias = {0, 0}, float[4,1,1] gamma, float[4,1,1] beta""",
    ),
    rewrites=("gain-first",),
)
def group_norm_inner_affine(unit: Unit, around: Surroundings) -> Answer:
    """In PyTorch's spelling of GroupNorm behind a Conv or its kin, with several channels in a group, and a scale and
    bias other than ones and zeros.
    """
    grouping, gain = _fused_around(unit, around) or (None, None)
    if grouping is None or gain is None or grouping.input_dims()[1] == unit.input_dims()[1]:
        return None
    is_plain = _is_plain(unit.input(1), 1) and _is_plain(unit.input(2), 0)
    return not is_plain and Match(nodes=gain.node.origins, affected=unit.node.origins)


@defect.miscomputation(
    "InstanceNormalization",
    rule="miscomputed-shape",
    message="HTP's quantised GroupNorm gives only its bias after a Concat, on a tensor of shape $shape",
    remedy="swap the operands to Mul(gamma, x), which HTP does not fuse",
    examples=Examples(
        "float[1,8,{{8|9}},8] x",
        """a = Conv(x, w); b = Conv(x, v); c = Concat<axis = 1>(a, b); groups = Reshape(c, flat)
        normed = InstanceNormalization(groups, ones, zeros); image = Reshape(normed, back)
        scaled = Mul(image, gamma); y = Add(scaled, beta)""",
        """float[8,8,1,1] w, float[8,8,1,1] v, int64[3] flat = {1, 2, -1}, int64[4] back = {1, 16, -1, 8},
        float[2] ones = {1, 1}, float[2] zeros = {0, 0}, float[16,1,1] gamma, float[16,1,1] beta""",
        quantised="uint16",
    ),
    rewrites=("gain-first",),
)
def group_norm_of_concat(unit: Unit, around: Surroundings) -> Answer:
    """Quantised, in PyTorch's spelling, straight after a Concat of convolutions' channels, as at the bottom of a U-Net.
    It takes up to 8 rows, and a number of channels that is no multiple of 64. Under 8 rows, a width of two or more
    whole tiles is right: they have 8 columns in 8 bits, and 4 in 16.
    """
    grouping, gain = (_fused_around(unit, around) if unit.is_qdq_group else None) or (None, None)
    concat = around.maker(grouping, grouping.input(0)) if grouping is not None else None
    if gain is None or concat is None or concat.op_type != "Concat" or axis_of(concat.node, 0) != 1:
        return None
    _, channels, height, width = shape = concat.output_dims
    columns = layout.tile_columns(first(unit))
    is_refolded = height < layout.TILE_ROWS and width > columns and width % columns == 0
    is_wrong = height <= layout.TILE_ROWS and channels % 64 > 0 and not is_refolded
    return is_wrong and Match({"shape": list(shape)}, nodes=gain.node.origins, affected=unit.node.origins)
