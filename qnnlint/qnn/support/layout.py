"""How HTP lays a float tensor out in memory, as far as its defects show it.

The runtime keeps the channels last after a Conv or its kin. HTP then holds a tensor either flat or in tiles whose last
axis is filled up to a multiple of 32, as the ops on either side prefer.
"""

import math
from itertools import islice

from qnnlint.model.graph import Graph, Node
from qnnlint.model.values import axis_of, listed
from qnnlint.ops.quantisation import Q
from qnnlint.ops.ranges.elementwise import ELEMENTWISE
from qnnlint.ops.traits import MOVES
from qnnlint.ort.simplify.layout import LAYOUT_SENSITIVE
from qnnlint.ort.simplify.transposes.perms import channels_first
from qnnlint.qnn.support.operands import present
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Operand, Unit

TILE_DEPTH, TILE_ROWS = 32, 8
_MOST_STEPS = 32
_MOST_UNSPLIT = 6400  # elements of a Pad's input and result
_TILED = frozenset({
    "Clip", "Div", "Exp", "Gelu", "Gemm", "HardSwish", "LayerNormalization", "LeakyRelu", "MatMul", "Mean", "Pow",
    "PRelu", "Reciprocal", "Relu", "Where",
})  # fmt: skip
_TILED_FUSIONS = ("Gelu", "Gemm", "LayerNorm")
_NEED_BOTH = ("Max", "Min", "Sub")  # with a flat operand, these stay flat


def tile_columns(operand: Operand) -> int:
    return 8 if operand.dtype in ("uint8", "int8") else 4


def _passes_layout(graph: Graph, node: Node) -> bool:
    """Whether the runtime moves its Transpose back to channels-first past the op."""
    if node.op_type == "Concat":
        makers = (graph.producer(each) for each in node.reads() if not each.constant)
        return all(maker is not None and maker.op_type not in MOVES for maker in makers)
    if node.op_type in ("LogSoftmax", "Softmax"):
        return node.opset >= 13
    if node.op_type.startswith("Reduce"):
        return bool(node.attributes.get("keepdims", 1))
    return node.op_type in ELEMENTWISE or node.op_type in ("Pad", "Slice", "Split") or node.is_qdq


def channels_last_source(graph: Graph, node: Node) -> Node | None:
    """The Conv or its kin whose result a node reads, through nothing but ops that keep its layout."""
    reached = [node]
    for each in islice(reached, _MOST_STEPS):
        for source in filter(None, (graph.producer(tensor) for tensor in each.reads() if not tensor.constant)):
            if source.op_type in LAYOUT_SENSITIVE:
                return source
            if _passes_layout(graph, source):
                reached.append(source)
    return None


def is_channels_last(graph: Graph, node: Node) -> bool:
    return channels_last_source(graph, node) is not None


def makes_channels_first(unit: Unit | None) -> bool:
    """Whether it is a Transpose of the model's own that the runtime's change of layout can cancel."""
    if unit is None or unit.op_type != "Transpose":
        return False
    return bool(unit.attribute("perm") == channels_first(len(unit.output_dims)))


def reads_channels_last(unit: Unit, around: Surroundings) -> bool:
    """Whether HTP holds the first operand with its channels last, also where that is a part of such a tensor."""
    while (maker := around.maker(unit, unit.input(0))) is not None and maker.op_type in ("Slice", "Split"):
        unit = maker
    return makes_channels_first(maker) or is_channels_last(around.graph, unit.node)


def joins_channels_last(concat: Unit, around: Surroundings) -> bool:
    """Whether the runtime moves its Transposes past a Concat, and so gives one to each operand that had none.

    It does where it saves more than it adds. A Transpose counts by its axes above 1, and the one behind the Concat is
    free where a Conv or its kin, or another Transpose, follows.
    """
    after = around.readers(concat)
    for reader in islice(after, _MOST_STEPS):
        after += around.readers(reader) if reader.op_type in ELEMENTWISE else ()
    is_free = any(reader.op_type in (*LAYOUT_SENSITIVE, "Transpose") for reader in after)
    saved = 0 if is_free else -sum(size > 1 for size in concat.output_dims)
    for operand in (each for each in present(concat) if not each.tensor.constant):
        maker = around.maker(concat, operand)
        passes_on = maker is not None and maker.op_type in ELEMENTWISE and is_channels_last(around.graph, maker.node)
        has_one = passes_on or makes_channels_first(maker) or (maker is not None and maker.op_type in LAYOUT_SENSITIVE)
        saved += sum(size > 1 for size in operand.dims) * (1 if has_one else -1)
    return saved > 0


def axis_order(graph: Graph, unit: Unit) -> list[int]:
    """The axes of a unit's first operand, in the order in which HTP holds them."""
    axes = list(range(len(unit.input_dims())))
    return [0, *axes[2:], 1] if len(axes) > 2 and is_channels_last(graph, unit.node) else axes


def _prefers_tiles(unit: Unit) -> bool:
    if unit.op_type == "Softmax":  # along another axis it lies between two Transposes
        return unit.node.opset < 13 or axis_of(unit.node, -1) == len(unit.input_dims()) - 1
    if unit.op_type in ("Add", "Sum"):
        shapes = [operand.dims for operand in present(unit)]
        return shapes == [unit.output_dims] * 2 and unit.output_dims[-1:] >= (TILE_DEPTH // 2,)
    return unit.op_type in _TILED or any(each in unit.fusion for each in _TILED_FUSIONS)


def is_silu(unit: Unit, around: Surroundings) -> bool:
    """HTP makes one op of `x * Sigmoid(x)`, which has no preference."""
    makers = (around.maker(unit, each) for each in present(unit))
    gates = [maker.node.input(0) for maker in makers if maker is not None and maker.op_type == "Sigmoid"]
    return any(each.tensor in gates for each in present(unit))


def _reads_tiles(unit: Unit, around: Surroundings) -> bool:
    if unit.is_qdq_group:
        return False
    if unit.op_type == "Selu" or (unit.op_type == "Mul" and any(each.tensor.size == 1 for each in present(unit))):
        return unit.output_dims[-1:] >= (TILE_DEPTH,)
    if unit.op_type == "Mul":
        return not is_silu(unit, around)
    if unit.op_type in ("Max", "Min"):  # with one value, it is a Clip
        return any(each.constant and each.tensor.size == 1 for each in present(unit))
    if unit.op_type == "ReduceMax":
        return unit.output_dims in ((*unit.input_dims()[:-1], 1), unit.input_dims()[:-1])
    return _prefers_tiles(unit) or unit.op_type in ("ReduceL2", "ReduceLogSumExp")


def is_deep(unit: Unit) -> bool:
    """Whether the last axis is long enough for HTP to multiply rows in tiles."""
    return unit.output_dims[-1:] > (8,)


def writes_tiles(unit: Unit | None, around: Surroundings) -> bool:
    if unit is None or unit.is_qdq_group:
        return False
    if unit.op_type == "Mul":
        operands = present(unit)
        if all(each.dims == unit.output_dims or each.dims == unit.output_dims[-1:] != (1,) for each in operands):
            return is_deep(unit) and operands[0].tensor is not operands[-1].tensor and not is_silu(unit, around)
        return True
    if unit.op_type == "Div" and (divisor := unit.input(1)):
        return divisor.constant or divisor.tensor.size != 1
    if unit.op_type == "Pad":
        pads = listed(unit.node, "pads", 1) or [0]
        return unit.attribute("mode", "constant") == "constant" and min(pads[len(pads) // 2 - 1], pads[-1]) > 0
    return _prefers_tiles(unit) or unit.op_type in LAYOUT_SENSITIVE or unit.op_type == "Selu"


def _follows_neighbours(unit: Unit) -> bool:
    """Whether the op runs on whichever layout the ops beside it have."""
    return not unit.is_qdq_group and unit.op_type in ELEMENTWISE


def tile_writer(unit: Unit, around: Surroundings) -> Unit | None:
    """The op that has put a unit's first operand in tiles. Element-wise ops after it keep them."""
    makers = [around.maker(unit, unit.input(0))]
    for maker in filter(None, islice(makers, _MOST_STEPS)):
        if writes_tiles(maker, around):
            return maker
        if _follows_neighbours(maker) or _ends_linear_layer(maker, around):
            sources = [around.maker(maker, each) for each in present(maker) if not each.constant]
            if maker.op_type not in _NEED_BOTH or all(each and each.op_type not in MOVES for each in sources):
                makers += sources
    return None


def dequantises_tiles(dq: Unit, around: Surroundings) -> bool:
    """Whether a lone DequantizeLinear reads tiles, which it keeps. Fewer ops prefer them than in float."""
    maker = around.maker(dq, dq.input(0))
    if maker is None:
        return False
    if maker.op_type == Q:  # the pair is dropped
        return around.maker(maker, maker.input(0)) is None or tile_writer(maker, around) is not None
    if maker.op_type in ("Div", "LeakyRelu", "Mul"):
        is_16_bit = any(each.dtype.endswith("16") for each in present(dq))
        return is_16_bit and sum(not each.constant for each in present(maker)) == 1
    if maker.op_type == "Softmax":
        return _prefers_tiles(maker)
    return maker.op_type in (*LAYOUT_SENSITIVE, "Gemm", "LayerNormalization", "MatMul")


def _ends_linear_layer(unit: Unit, around: Surroundings) -> bool:
    """The runtime makes a MatMul and an Add into a Gemm between two Reshapes."""
    maker = around.maker(unit, unit.input(0)) if unit.op_type == "Reshape" else None
    return maker is not None and maker.op_type == "Gemm"


def feeds_tiles(unit: Unit, around: Surroundings) -> bool:
    """Whether an op that HTP runs on tiles reads the unit's result, perhaps behind element-wise ops."""
    readers = around.readers(unit)
    for reader in islice(readers, _MOST_STEPS):
        if _reads_tiles(reader, around):
            return True
        if _follows_neighbours(reader):
            readers += around.readers(reader)
        elif reader.op_type == "Reshape":
            readers += (each for each in around.readers(reader) if each.op_type == "Gemm")
    return False


def is_tiled(unit: Unit, around: Surroundings) -> bool:
    """Whether an op that has no preference of its own runs on tiles, for the sake of an op before or after it."""
    return feeds_tiles(unit, around) or tile_writer(unit, around) is not None


def pad_amounts(pad: Unit, around: Surroundings, mode: str) -> list[tuple[int, int]]:
    """What a Pad of this mode adds before and after each axis, in the order in which HTP holds the axes."""
    pads, rank = listed(pad.node, "pads", 1) or [], len(pad.input_dims())
    if pad.attribute("mode", "constant") != mode or len(pads) != 2 * rank:
        return []
    return [(pads[axis], pads[axis + rank]) for axis in axis_order(around.graph, pad)]


def held_shape(graph: Graph, unit: Unit) -> tuple[int, ...]:
    return tuple(unit.input_dims()[axis] for axis in axis_order(graph, unit))


def is_large_pad(pad: Unit) -> bool:
    """Whether HTP splits it into parts."""
    return math.prod(pad.input_dims()) + math.prod(pad.output_dims) > _MOST_UNSPLIT
