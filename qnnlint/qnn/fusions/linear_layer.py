"""A float linear layer between two Reshapes."""

from collections.abc import Mapping

from qnnlint.model.graph import Graph, Node
from qnnlint.model.values import is_initializer
from qnnlint.ops.quantisation import DQ, Q
from qnnlint.ort.verdict import DYNAMIC_SHAPE, Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.fusions.pool import Pool
from qnnlint.qnn.partition import Partition
from qnnlint.qnn.unit import Unit

_RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
# The compiler moves these up to the layer, which breaks the pattern.
_HOISTED = ("Clip", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "QuantizeLinear", "Relu", "Sigmoid", "Tanh")
_SAFE_ROW_RATIOS = (0.25, 0.5, 2, 4)  # the compiler has rewrites of its own for these


@defect.late_failure(
    "MatMul",
    "Gemm",
    message="HTP cannot finalise a float linear layer between a Reshape that changes the last axis and one that "
    "restores the other axes",
    remedy="write it as a Gemm without transB, on an input of rank 2 to 4, which the provider fuses with its Reshapes",
    examples=Examples(
        "float[1,2,3,4] x",
        "a = Reshape(x, rows); b = {{MatMul|Gemm}}(a, w); y = Reshape(b, back)",
        "int64[2] rows = {-1, 2}, int64[4] back = {1, 2, 3, 4}, float[2,2] w",
    ),
    chips=defect.FROM_V73,
)
def regrouped_linear_layer(unit: Unit, partition: Partition) -> bool:
    """HTP drops the Reshapes around a float linear layer whenever they seem to cancel, even if they change its rows."""
    before = partition.producer(unit.node.input(0), *_RESHAPES)
    if before is not None and is_fused_with_reshape(partition.graph, before, unit.node):
        before = partition.producer(before.input(0), *_RESHAPES)
    return _is_regrouped(unit, partition, before)


@defect.late_failure(
    "Gemm",
    message="HTP cannot finalise a float Gemm between a Reshape that changes the last axis and one that restores the "
    "other axes",
    remedy="end with a Reshape to another shape, or quantise the layer",
    examples=Examples(
        "float[2,3,4] x",
        "a = Reshape(x, rows); b = Gemm(a, w); y = Reshape(b, back)",
        "int64[2] rows = {3, 8}, int64[3] back = { {{2, 3, 4|1, 3, 8}} }, float[8,8] w",
    ),
    chips=defect.FROM_V73,
    fixed_in="2.5.0",
)
def regrouped_gemm(unit: Unit, partition: Partition) -> bool:
    """As `regrouped-linear-layer`, for a Gemm that later releases spare by fusing it with its Reshapes."""
    before = partition.producer(unit.node.input(0), *_RESHAPES)
    is_fused = before is not None and is_fused_with_reshape(partition.graph, before, unit.node)
    return is_fused and _is_regrouped(unit, partition, before)


def _is_regrouped(unit: Unit, partition: Partition, before: Node | None) -> bool:
    layer, graph = unit.node, partition.graph
    if before is None or len(unit.nodes) > 1 or not is_initializer(layer.input(1)):
        return False
    # HTP joins a chain of Reshapes that the runtime has left apart.
    first = before
    while earlier := partition.producer(first.input(0), *_RESHAPES):
        first = earlier
    for after in graph.consumers(layer.output()):
        last = after
        while (later := graph.sole_reader(last.output(), *_RESHAPES)) and later in partition.unit_of:
            last = later
        if after.op_type in _RESHAPES and _ends_pattern(partition, last) and _regroups(first, before, layer, last):
            return True
    return False


def _ends_pattern(partition: Partition, node: Node) -> bool:
    readers = (reader for reader in partition.graph.consumers(node.output()) if reader in partition.unit_of)
    return bool(partition.producer(node.output(), *_RESHAPES)) and all(n.op_type not in _HOISTED for n in readers)


def _regroups(first: Node, before: Node, layer: Node, after: Node) -> bool:
    tensors = (first.input(0), before.output(), layer.input(1), after.output())
    source, rows, weight, result = (tensor.static_shape if tensor else None for tensor in tensors)
    if not (source and rows and weight and result) or len(weight) != 2 or max(len(source), len(result)) > 4:
        return False
    source, rows, result = ((1, 1, 1, *shape)[-4:] for shape in (source, rows, result))
    if source[-1] == rows[-1] or source[:-1] != result[:-1] or source[-1] == 1 or layer.attributes.get("transA"):
        return False
    return not (source[:2] == rows[:2] == (1, 1) and any(rows[2] == ratio * source[2] for ratio in _SAFE_ROW_RATIOS))


def is_fused_with_reshape(graph: Graph, before: Node, layer: Node) -> bool:
    """The provider's Reshape-Gemm fusion feeds the layer with the tensor as it was."""
    source, bias = before.input(0), layer.input(2)
    if layer.op_type != "Gemm" or before.op_type != "Reshape" or layer.attributes.get("transB"):
        return False
    alone = len(graph.consumers(before.output())) == 1 and not graph.is_output(before.output())
    return alone and source is not None and source.rank != 1 and (bias is None or bias.rank == 1)


@defect.late_failure(
    "Gemm",
    message="the provider cannot build a float32 linear layer, between two Reshapes, whose result is quantised to 8 "
    "bits; the runtime makes that of a MatMul and Add on anything but a matrix",
    remedy="quantise the layer's input and weight too, or quantise its result to 16 bits",
    examples=Examples(
        "float[{{1,|}}2,2] x",
        "a = MatMul(x, w); b = Add(a, bias); y = QDQ<uint8, 0.1, 30>(b)",
        "float[2,2] w, float[2] bias",
    ),
    rewrites=("subtract-bias",),
    since="2.5.0",
)
def float_layer_quantised_result(unit: Unit, partition: Partition) -> bool:
    """The provider fuses a float Gemm with the Reshapes around it, and misses an 8-bit Q and DQ before the second."""
    if len(unit.nodes) > 1 or not _joins_reshape(partition, unit.node):
        return False
    q = _only_reader(partition, unit.node, Q)
    after = _only_reader(partition, _only_reader(partition, q, DQ), "Reshape")
    return q is not None and after is not None and any(codes.dtype in ("uint8", "int8") for codes in q.writes())


def _only_reader(partition: Partition, node: Node | None, op_type: str) -> Node | None:
    reader = partition.graph.sole_reader(node.output() if node else None, op_type)
    return reader if reader in partition.unit_of else None


def _joins_reshape(partition: Partition, gemm: Node) -> bool:
    before, bias = partition.producer(gemm.input(0), "Reshape"), gemm.input(2)
    source = before.input(0) if before else None
    if source is None or source.dtype != "float32" or (source.rank or 0) > 4 or not is_initializer(gemm.input(1)):
        return False
    plain = not (gemm.attributes.get("transA") or gemm.attributes.get("transB")) and gemm.attributes.get("beta", 1) == 1
    return plain and (bias is None or bias.rank == 1) and _only_reader(partition, before, "Gemm") is gemm


_FALLS_BACK_WHOLE = ("2.5.0", "2.6.0")


def shared_fallbacks(pool: Pool, refusals: Mapping[Unit, Refusal]) -> dict[Unit, Refusal]:
    """Two releases fuse a float Gemm with its Reshapes before they validate, so one refusal takes all three."""
    shared: dict[Unit, Refusal] = {}
    for gemm in pool.graph.nodes_of("Gemm") if pool.profile.release in _FALLS_BACK_WHOLE else ():
        unit = pool.unit_of[gemm]
        before, weight = pool.only_parent(unit.input(0), "Reshape"), unit.input(1)
        if before is None or weight is None or not weight.constant or len(unit.nodes) > 1:
            continue
        if unit.attribute("transA") or unit.attribute("transB") or len(before.input_dims()) > 4:
            continue
        parts = [unit, before, *filter(None, [pool.child(unit, "Reshape")])]
        why = next((refusals[part] for part in parts if part in refusals and refusals[part].effect == "cpu"), None)
        if why is not None and why.cause != DYNAMIC_SHAPE:
            shared.update((part, why) for part in parts if part not in refusals)
    return shared
