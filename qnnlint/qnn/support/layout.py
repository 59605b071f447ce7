"""How HTP lays a float tensor out in memory, as far as its defects show it.

The runtime keeps the channels last after a Conv or its kin. HTP then holds a tensor either flat or in tiles whose last
axis is filled up to a multiple of 32, as the ops on either side prefer.
"""

from itertools import islice

from qnnlint.model.graph import Graph, Node
from qnnlint.ops.ranges.elementwise import ELEMENTWISE
from qnnlint.ort.simplify.layout import LAYOUT_SENSITIVE
from qnnlint.qnn.support.operands import present
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit

TILE_DEPTH = 32
_MOST_STEPS = 32
_TILED = frozenset({
    "Clip", "Div", "Exp", "Gelu", "Gemm", "HardSwish", "LayerNormalization", "LeakyRelu", "MatMul", "Mul", "Pow",
    "PRelu", "Reciprocal", "Relu", "Softmax",
})  # fmt: skip


def is_channels_last(graph: Graph, node: Node) -> bool:
    """Whether a node reads the result of a Conv or its kin, through nothing but element-wise ops and Pads."""
    reached = [node]
    for each in islice(reached, _MOST_STEPS):
        for source in filter(None, (graph.producer(tensor) for tensor in each.reads() if not tensor.constant)):
            if source.op_type in LAYOUT_SENSITIVE:
                return True
            if source.op_type in ELEMENTWISE or source.op_type == "Pad" or source.is_qdq:
                reached.append(source)
    return False


def axis_order(graph: Graph, unit: Unit) -> list[int]:
    """The axes of a unit's first operand, in the order in which HTP holds them."""
    axes = list(range(len(unit.input_dims())))
    return [0, *axes[2:], 1] if len(axes) > 2 and is_channels_last(graph, unit.node) else axes


def reads_tiles(unit: Unit) -> bool:
    if unit.op_type == "Mul":
        return not unit.is_qdq_group and all(operand.tensor.size != 1 for operand in present(unit))
    return not unit.is_qdq_group and (unit.op_type in _TILED or "Gelu" in unit.fusion or "Gemm" in unit.fusion)


def writes_tiles(unit: Unit | None) -> bool:
    if unit is None or unit.is_qdq_group:
        return False
    if unit.op_type == "Mul":
        return any(operand.constant for operand in present(unit))
    return unit.op_type in _TILED or unit.op_type in LAYOUT_SENSITIVE or "Gemm" in unit.fusion


def tile_writer(unit: Unit, around: Surroundings) -> Unit | None:
    """The op that has put a unit's first operand in tiles. Element-wise ops after it keep them."""
    maker = around.maker(unit, unit.input(0))
    for _ in range(_MOST_STEPS):
        if maker is None or maker.is_qdq_group or writes_tiles(maker):
            break
        if maker.op_type not in ELEMENTWISE and not _ends_linear_layer(maker, around):
            return None
        computed = [each for each in present(maker) if not each.constant]
        if maker.op_type == "Sub" and len(computed) > 1:
            return None
        maker = around.maker(maker, next(iter(computed), None))
    return maker if writes_tiles(maker) else None


def _ends_linear_layer(unit: Unit, around: Surroundings) -> bool:
    """The runtime makes a MatMul and an Add into a Gemm between two Reshapes."""
    maker = around.maker(unit, unit.input(0)) if unit.op_type == "Reshape" else None
    return maker is not None and maker.op_type == "Gemm"


def feeds_tiles(unit: Unit, around: Surroundings) -> bool:
    """Whether an op that HTP runs on tiles reads the unit's result."""
    readers = around.readers(unit)
    layers = [after for each in readers if each.op_type == "Reshape" for after in around.readers(each)]
    return any(map(reads_tiles, readers)) or any(each.op_type == "Gemm" and reads_tiles(each) for each in layers)


def is_tiled(unit: Unit, around: Surroundings) -> bool:
    """Whether an op that has no preference of its own runs on tiles, for the sake of an op before or after it."""
    return feeds_tiles(unit, around) or tile_writer(unit, around) is not None
