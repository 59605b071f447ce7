"""HTP spots PyTorch's decomposed GroupNorm behind a channels-last op, and takes it on trust that a bias follows."""

import numpy as np

from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.model.values import is_initializer
from qnnlint.ort.simplify.transposes.perms import channels_first, perm_of
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.partition import Partition
from qnnlint.qnn.support import layout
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
    grouping = around.maker(unit, unit.input(0))
    if grouping is None or grouping.op_type != "Reshape" or len(unit.input_dims()) != 3:
        return None
    image = grouping.input_dims()
    if len(image) != 4 or image[0] != 1 or image[1] == unit.input_dims()[1]:
        return None
    if _is_plain(unit.input(1), 1) and _is_plain(unit.input(2), 0):
        return None
    after = (gain for back in around.readers(unit) if back.op_type == "Reshape" for gain in around.readers(back))
    gain = next((x for x in after if x.op_type == "Mul" and x.input_dims(1)[-3:] == (image[1], 1, 1)), None)
    if gain is None or not layout.is_channels_last(around.graph, grouping.node):
        return None
    return Match(nodes=gain.node.origins, affected=unit.node.origins)
