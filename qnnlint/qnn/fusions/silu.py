"""16-bit activations that HTP computes over their own input, which goes wrong where it has retiled that."""

from qnnlint.model.values import axis_of, numbers
from qnnlint.ops.ranges.elementwise import ELEMENTWISE
from qnnlint.ops.weights import LAYERS
from qnnlint.ort.simplify.layout import LAYOUT_SENSITIVE
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.support import layout, tiling
from qnnlint.qnn.support.operands import first, present, real_number, result
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit

_TILED = (
    "Conv",
    "ConvTranspose",
    "InstanceNormalization",
    "LayerNormalization",
    "MatMul",
    "MaxPool",
    "Resize",
    "Softmax",
)
_MOST_STEPS = 4


def _example(nodes: str) -> Examples:
    return Examples("float[1,4,{{10|8}},8] x", f"c = Conv(x, w); {nodes}", "float[4,4,1,1] w", quantised="uint16")


def _as_held(shape: tuple[int, ...], layer: Unit, around: Surroundings) -> tuple[int, ...]:
    keeps_layout = layer.op_type == "Softmax" and layout.is_channels_last(around.graph, layer.node)
    return tiling.channels_last(shape) if keeps_layout or layer.op_type in LAYOUT_SENSITIVE else shape


def _keeps_tiles(unit: Unit, around: Surroundings) -> bool:
    """Whether the op's result is tiled as its first operand is, of those that are no constants."""
    running = [operand.tensor for operand in present(unit) if not operand.tensor.constant]
    if unit.op_type == "Pad":
        amounts = layout.pad_amounts(unit, around, unit.attribute("mode", "constant"))
        return amounts[-1:] == [(0, 0)] and layout.is_channels_last(around.graph, unit.node)
    if unit.op_type == "Slice":  # of the last axis, without a step
        cut = unit.input_dims()[:-1] == unit.output_dims[:-1] and unit.input_dims() != unit.output_dims
        return cut and max(numbers(unit.node.input(4)), default=1) == 1
    if unit.op_type == "Mul":
        return len(set(running)) == len(running) > 0  # a square is flat
    return unit.op_type in ELEMENTWISE and len(running) == 1


def _at_tall_shape(unit: Unit, around: Surroundings, *also_after: str) -> Answer:
    """Whether a unit's 16-bit operand comes from a layer, perhaps through ops that keep its tiles, and is retiled."""
    data, shape = unit.input(0), unit.output_dims
    if data is None or data.dtype != "uint16" or not unit.is_qdq_group:
        return None
    maker = around.maker(unit, data)
    for _ in range(_MOST_STEPS):
        if maker is None or not _keeps_tiles(maker, around):
            break
        maker = around.maker(maker, next((each for each in present(maker) if not each.tensor.constant), None))
    if maker is None or maker.op_type not in (*_TILED, *also_after):
        return None
    is_tall = tiling.is_tall(_as_held(shape, maker, around))
    return is_tall and Match({"shape": list(shape), "layer": maker.op_type}, nodes=unit.node.origins)


def _after_tall_sum(unit: Unit, last: Unit, around: Surroundings) -> Answer:
    """Whether a unit's 16-bit operand is a sum that is retiled for a convolution before it, or one after `last`."""
    data, shape = unit.input(0), unit.output_dims
    maker = around.maker(unit, data) if data is not None and data.dtype == "uint16" else None
    if maker is not None and maker.op_type in ("Div", "Mul"):
        scaled = [each for each in present(maker) if each.tensor.size != 1]
        maker = around.maker(maker, scaled[0]) if len(scaled) == 1 else None
    if maker is None or maker.op_type != "Add" or not unit.is_qdq_group:
        return None
    is_channels_last = layout.is_channels_last(around.graph, unit.node)
    held = tiling.channels_last(shape) if is_channels_last else shape
    is_certain = tiling.last_three(held)[0] > 12
    feeds_layer = any(reader.op_type in LAYOUT_SENSITIVE for reader in around.readers(last))
    if not tiling.is_tall(held) or not (is_channels_last or (feeds_layer and is_certain)):
        return None
    words = {"shape": list(shape), "layer": "sum"}
    return Match(words, "error" if is_certain or unit is last else "warning", nodes=unit.node.origins)


def _is_spared_silu(gate: Unit, product: Unit, around: Surroundings) -> bool:
    """Whether an op beside it makes HTP hold an image of 9 to 12 rows otherwise."""
    shape, maker = gate.output_dims, around.maker(gate, first(gate))
    if len(shape) != 4 or not 9 <= shape[2] <= 12 or not layout.is_channels_last(around.graph, gate.node):
        return False
    if maker is not None and maker.op_type == "Softmax":
        return maker.node.opset >= 13 and axis_of(maker.node, -1) == 1
    readers = around.readers(product)
    if len(readers) != 1 or result(product).tensor in around.leaving:
        return False
    if readers[0].op_type == "Conv" and maker is not None and maker.op_type in ("Conv", "Pad"):
        return shape[2] == 12 and shape[1] <= 64 and readers[0].input_dims(1)[2:] == (1, 1)
    return shape[1] < 128 and readers[0].op_type in ("Add", "BatchNormalization")


@defect.miscomputation(
    "Sigmoid",
    rule="miscomputed-shape",
    message="HTP gets a 16-bit x * Sigmoid(x) wrong after a $layer, on a tensor of shape $shape",
    remedy="choose another size, or give the Sigmoid a copy of x, such as a quantised Max(x, lowest)",
    examples=_example("gate = Sigmoid(c); y = Mul(c, gate)"),
    rewrites=("copy-operand",),
)
def tall_16_bit_silu(unit: Unit, around: Surroundings) -> Answer:
    """SiLU in 16 bits after a convolution, a MatMul, a Resize, a Softmax or a norm, with an H of 9 to 12, or over 8
    with W up to 8 and D up to 32. After a convolution H is the image's height, which in a detector is 10 for an input
    of 320. Likewise after an Add beside a convolution, which may be scaled as in a BiFPN; with an H of 9 to 12 that is
    wrong about half the time, and draws a warning. An image of 9 to 12 rows and under 128 channels is spared when only
    an Add or a BatchNormalization reads the result, and one of 12 rows and up to 64 channels before a 1x1 Conv.
    """
    data = unit.input(0)
    products = [reader for reader in around.readers(unit) if reader.op_type == "Mul" and data is not None]
    gated = [mul for mul in products if data and any(each and each.tensor is data.tensor for each in mul.inputs)]
    if not gated or _is_spared_silu(unit, gated[0], around):
        return None
    found = _at_tall_shape(unit, around) or _after_tall_sum(unit, gated[0], around)
    return isinstance(found, Match) and found._replace(affected=gated[0].node.origins)


@defect.miscomputation(
    "Softplus",
    rule="miscomputed-shape",
    message="HTP gets a 16-bit Softplus wrong after a $layer, on a tensor of shape $shape",
    remedy="reshape its operand so that the rows of the image are one row, and its result back",
    examples=_example("y = Softplus(c)"),
    rewrites=("run-on-one-row",),
)
def tall_16_bit_softplus(unit: Unit, around: Surroundings) -> Answer:
    """In 16 bits, as the only reader of a convolution, a MatMul, a Resize, a Softmax, a norm or an Add beside a
    convolution, with an H of 9 to 12, or over 8 with W up to 8 and D up to 32. As one of several readers, as
    in a Mish, it is a warning with an H of 9 to 12 and W over 16.
    """
    maker = around.maker(unit, unit.input(0))
    if maker is None:
        return None
    if len(around.readers(maker)) > 1:
        height, width, _ = tiling.last_three(_as_held(unit.output_dims, maker, around))
        found = maker.op_type in _TILED and height <= 12 and width > 16 and _at_tall_shape(unit, around)
        return isinstance(found, Match) and found._replace(severity="warning")
    return _at_tall_shape(unit, around, "BatchNormalization") or _after_tall_sum(unit, unit, around)


def _follows_layer(unit: Unit, around: Surroundings) -> bool:
    """Whether the operand comes from a layer, perhaps through a constant bias or factor, or a Sigmoid."""
    maker = around.maker(unit, first(unit))
    for _ in range(_MOST_STEPS):
        if maker is None or maker.op_type not in ("Add", "Mul", "Reshape", "Sigmoid"):
            break
        running = [operand for operand in present(maker) if not operand.constant]
        maker = around.maker(maker, running[0]) if len(running) == 1 else None
    return maker is not None and maker.op_type in ("Conv", "Gemm", "MatMul")


def _keeps_layer_layout(reader: Unit, tanh: Unit, around: Surroundings) -> bool:
    """Whether HTP runs a reader of the Tanh of a layer's result in the layout of that result."""
    others = [each for each in present(reader) if each.tensor is not result(tanh).tensor]
    if not reader.is_qdq_group or reader.op_type not in ("Add", "Mul", "Sigmoid"):
        return False
    if any(each.tensor is first(tanh).tensor for each in others):
        return reader.op_type == "Add" or any(each.op_type in LAYERS for each in around.readers(reader))
    return reader.op_type == "Sigmoid" or (reader.op_type == "Mul" and any(each.constant for each in others))


def _is_separate_product(unit: Unit, around: Surroundings) -> bool:
    """Whether it is a Mul of two different tensors, other than by a scalar that is folded into a Softmax."""
    if unit.op_type != "Mul" or not unit.is_qdq_group or len({each.tensor for each in present(unit)}) < 2:
        return False
    if tiling.last_three(unit.output_dims)[0] > 1:
        return False
    is_scaling = any(each.constant and each.tensor.size == 1 for each in present(unit))
    return not (is_scaling and [reader.op_type for reader in around.readers(unit)] == ["Softmax"])


def _ends_gelu(unit: Unit, around: Surroundings) -> bool:
    """Whether it is the last Mul of `(0.5 * x) * (1 + Tanh(...))`, which HTP fuses into a Gelu."""
    makers = (around.maker(unit, operand) for operand in present(unit))
    factors = (real_number(each) for maker in makers if maker and maker.op_type == "Mul" for each in present(maker))
    return any(abs((factor or 0) - 0.5) < 0.01 for factor in factors)


@defect.miscomputation(
    "Tanh",
    rule="miscomputed-shape",
    message="HTP gets a 16-bit Tanh wrong $place, on a tensor of shape $shape",
    remedy="choose another length than 16, or reshape its operand to one row and its result back",
    examples=Examples("float[1,{{16|24}},32] x", "a = Tanh(x); y = Mul(a, cap)", "float cap = {3}", quantised="uint16"),
    rewrites=("run-in-float",),
)
def tanh_of_16_rows(unit: Unit, around: Surroundings) -> Answer:
    """In 16 bits, with an H of 1 and a W of 16, as for a batch of 16, 16 tokens, or 16 steps of a 1-D convolution.
    Straight after a layer, as in BERT's pooler, it is wrong unless a Sigmoid or a Mul by a constant reads it. Elsewhere
    it is wrong when a Mul reads it, perhaps after the Add of a constant, as in WaveNet's gate or where Gemma 2 caps its
    logits.
    """
    shape = unit.output_dims
    if not unit.is_qdq_group or not result(unit).dtype.endswith("int16"):
        return None
    is_channels_last = len(shape) in (3, 4) and layout.reads_channels_last(unit, around)
    if tiling.last_three((shape[0], *shape[2:], shape[1]) if is_channels_last else shape)[:2] != (1, 16):
        return None
    readers = around.readers(unit)
    if _follows_layer(unit, around):
        is_spared = any(_keeps_layer_layout(reader, unit, around) for reader in readers)
        return not is_spared and Match({"shape": list(shape), "place": "after a layer"}, nodes=unit.node.origins)
    maker = around.maker(unit, first(unit))
    is_part = maker is not None and maker.op_type in ("Slice", "Split")
    if layout.is_channels_last(around.graph, unit.node) and not is_part:
        return None
    for shift in [each for each in readers if each.op_type == "Add" and any(x.constant for x in present(each))]:
        readers += [reader for reader in around.readers(shift) if not _ends_gelu(reader, around)]
    product = next((reader for reader in readers if _is_separate_product(reader, around)), None)
    words = {"shape": list(shape), "place": "before a Mul"}
    return product is not None and Match(words, nodes=unit.node.origins, affected=product.node.origins)
