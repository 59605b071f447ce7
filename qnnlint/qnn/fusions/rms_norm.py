"""The one decomposed form of RMSNorm that HTP's compiler fuses by itself, taking the last Mul on trust."""

from collections.abc import Iterator
from typing import NamedTuple

from qnnlint.model.graph import Graph, Node
from qnnlint.model.values import dims_of, is_initializer, scalar, stored_scalar
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.partition import Partition
from qnnlint.qnn.support import tiling
from qnnlint.qnn.support.operands import first
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit


class RmsNorm(NamedTuple):
    """`Mul(x, Reciprocal(Sqrt(Add(ReduceMean(Pow(x, 2)), epsilon))))` over the last axis, and a Mul that reads it."""

    line: tuple[Node, ...]  # from the Pow to the Mul by the reciprocal
    gain: Node

    @classmethod
    def around(cls, graph: Graph, reciprocal: Node) -> "Iterator[RmsNorm]":
        line = [reciprocal]
        for op_type in ("Sqrt", "Add", "ReduceMean", "Pow"):
            earlier = graph.producer(line[0].input(0))
            if earlier is None or earlier.op_type != op_type:
                return
            line.insert(0, earlier)
        square, mean, *_ = line
        x = square.input(0)
        if scalar(square.input(1)) != 2 or dims_of(mean.output()) != (*dims_of(x)[:-1], 1):
            return
        for scaled in graph.consumers(reciprocal.output()):
            if scaled.op_type == "Mul" and scaled.inputs == (x, reciprocal.output()):
                gains = (node for node in graph.consumers(scaled.output()) if node.op_type == "Mul")
                yield from (cls((*line, scaled), gain) for gain in gains)

    @property
    def up_to_root(self) -> list[Node]:
        """The model's own nodes from the Pow to the Sqrt."""
        return [origin for node in self.line[:4] for origin in node.origins]


def fused_rms_norm(graph: Graph, reciprocal: Node) -> RmsNorm | None:
    """The norm around a Reciprocal, if HTP fuses it: nothing else reads its parts, and a constant gain comes last."""
    for norm in RmsNorm.around(graph, reciprocal):
        sealed = all(len(graph.consumers(x)) == 1 and not graph.is_output(x) for n in norm.line for x in n.writes())
        normed, gamma, epsilon = norm.gain.input(0), norm.gain.input(1), norm.line[2].input(1)
        if sealed and normed is norm.line[-1].output() and all(each and each.constant for each in (gamma, epsilon)):
            return norm
    return None


def starts_rms_norm(graph: Graph, square: Node) -> bool:
    """Whether a Pow is the first node of such a norm, whichever way round its gain is."""
    node: Node | None = square
    for op_type in ("ReduceMean", "Add", "Sqrt", "Reciprocal"):
        node = graph.sole_reader(node.output(), op_type) if node is not None else None
    return node is not None and any(each.constant for norm in RmsNorm.around(graph, node) for each in norm.gain.reads())


def _examples(shape: str, gamma: str, gain: str = "Mul(normed, gamma)") -> Examples:
    return Examples(
        f"float[{shape}] x",
        f"""square = Pow(x, two); mean = ReduceMean(square, last); steadied = Add(mean, epsilon); root = Sqrt(steadied)
        inverse = Reciprocal(root); normed = Mul(x, inverse); y = {gain}""",
        f"float two = {{2}}, int64[1] last = {{-1}}, float epsilon = {{1e-6}}, float[{gamma}] gamma",
    )


@defect.late_failure(
    "Reciprocal",
    message="HTP cannot finalise a decomposed RMSNorm that ends in Mul(gamma, x); it reports MEM_ALLOC 1002, but "
    "memory is not the cause",
    remedy="swap the operands to Mul(x, gamma): in PyTorch, `hidden_states * self.weight`",
    examples=_examples("1,4,8", "8", "Mul({{gamma, normed|normed, gamma}})"),
    rewrites=("gain-last",),
)
def rmsnorm_gamma_first(unit: Unit, partition: Partition) -> Answer:
    """A decomposed float32 RMSNorm that ends in `Mul(gamma, x)`."""
    gains = [
        origin
        for norm in RmsNorm.around(partition.graph, unit.node)
        if is_initializer(norm.gain.input(0))
        and stored_scalar(norm.line[2].input(1)) is not None
        and all(partition.producer(node.output(), node.op_type) for node in (*norm.line, norm.gain))
        for origin in norm.gain.origins
    ]
    return bool(gains) and first(unit).dtype == "float32" and Match(nodes=gains)


def _in_fp16(unit: Unit, around: Surroundings) -> RmsNorm | None:
    norm = fused_rms_norm(around.graph, unit.node) if around.in_fp16(unit) else None
    return norm if norm is not None and norm.gain.origins and norm.up_to_root[:1] else None


@defect.miscomputation(
    "Reciprocal",
    rule="miscomputed-shape",
    message="HTP gets a float RMSNorm wrong on a tensor of shape $shape",
    remedy=tiling.AS_ROWS,
    examples=_examples("1,{{10|8}},2,4", "4"),
    rewrites=("run-on-rows",),
    key="norm",
)
def decomposed_rms_norm_shape(unit: Unit, around: Surroundings) -> Answer:
    """The decomposed RMSNorm that HTP fuses, at the same shapes as the op."""
    if (norm := _in_fp16(unit, around)) is None:
        return None
    shape = dims_of(norm.gain.output())
    wrong = tiling.is_tall(shape) or tiling.is_short_and_wide(shape)
    return wrong and Match({"shape": list(shape)}, nodes=norm.gain.origins, affected=norm.up_to_root)


@defect.miscomputation(
    "Reciprocal",
    rule="norm-gain-shape",
    message="HTP fuses this Mul into the RMSNorm before it, and misreads its $factor factor as a gamma of [$width]",
    remedy="$remedy",
    examples=_examples("4,8", "{{1|8}}"),
    rewrites=("spread-gain",),
    key="",
)
def misread_norm_gain(unit: Unit, around: Surroundings) -> Answer:
    """The decomposed RMSNorm that HTP fuses, unless its gain has one value for each element of the last axis."""
    if (norm := _in_fp16(unit, around)) is None:
        return None
    normed, gamma = norm.gain.reads()[:2]
    width = (1, *dims_of(normed))[-1]
    if gamma.size == (1, *dims_of(gamma))[-1] == width:
        return None
    by_ones = f"multiply by a [{width}] vector of ones first, and by the factor after that"
    remedy = f"expand the factor to [{width}]" if gamma.size == 1 else by_ones
    words = {"factor": gamma.describe(), "width": width, "remedy": remedy}
    return Match(words, nodes=norm.gain.origins, affected=norm.up_to_root, tensors=[gamma])
