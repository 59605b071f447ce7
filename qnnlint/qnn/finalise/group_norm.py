"""HTP spots PyTorch's spelling of GroupNorm behind a channels-last op, and takes it on trust that a bias follows."""

from collections.abc import Iterator

from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.model.values import is_initializer
from qnnlint.ort.simplify.transposes.perms import channels_first, perm_of
from qnnlint.ort.verdict import Failure, Refusal
from qnnlint.qnn.partition import Partition

_NO_BIAS = Refusal(
    "groupnorm-without-bias",
    "HTP cannot finalise Reshape, InstanceNormalization, Reshape, Mul(x, gamma) behind a convolution or pool, unless "
    "Add(x, beta) follows",
    "swap the operands to Mul(gamma, x), or follow it with an Add of zeros in gamma's shape",
    effect="fails",
    rewrites=("gain-first",),
)


def group_norms_without_bias(partition: Partition) -> Iterator[Failure]:
    for unit in partition.units:
        mul = unit.node
        if mul.op_type == "Mul" and _lacks_bias(partition.graph, mul) and _is_normalised(partition, mul.input(0)):
            yield Failure(_NO_BIAS, unit.origins)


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
