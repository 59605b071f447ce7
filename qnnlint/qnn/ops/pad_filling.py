"""A constant Pad that stays within HTP's last tile writes nothing, and trusts the tile's filling to be its value."""

import math
from functools import cache

from qnnlint.ops.quantisation import Q
from qnnlint.ops.ranges.elementwise import ELEMENTWISE
from qnnlint.ops.window import Window
from qnnlint.ort.simplify.layout import LAYOUT_SENSITIVE
from qnnlint.qnn import defect
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.support import layout
from qnnlint.qnn.support.operands import first, present, real_number
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit

_CLEARS_TILES = ("Gemm", "LayerNormalization", "MatMul", "Softmax")
_POOL_EACH_CHANNEL = ("GlobalAveragePool", "GlobalMaxPool", "LRN", "MaxPool", "Resize", "SpaceToDepth")
_MOST_STEPS = 32


def _reads_quantised_tiles(reader: Unit) -> bool:
    if not reader.is_qdq_group:
        return False
    if reader.op_type == "LayerNormalization":
        return len(reader.input_dims()) > 2
    if reader.op_type == "RMSNormalization":
        return len(reader.input_dims()) == 2 or "8" in first(reader).dtype
    return reader.op_type in ("MatMul", "Softmax") or (reader.op_type == "LeakyRelu" and "16" in first(reader).dtype)


def _quantised_tiles_show(pad: Unit, maker: Unit | None, around: Surroundings) -> bool:
    """Whether a quantised Pad reads tiles whose filling is not its own value."""
    has_value = bool(real_number(pad.input(2)))
    is_cleared = maker is not None and maker.op_type in ("MatMul", "Softmax") and not has_value
    if not is_cleared and any(map(_reads_quantised_tiles, around.readers(pad))):
        return True
    if maker is not None and maker.op_type == Q:
        writer = layout.tile_writer(maker, around)
        return writer is not None and (has_value or not _clears_tiles(writer))
    if maker is None or not maker.is_qdq_group:
        return False
    if maker.op_type == "Add":  # of a bias, which fills the tiles too
        return any((layer := around.maker(maker, each)) and layer.op_type == "MatMul" for each in maker.inputs)
    return maker.op_type in ("Clip", "LayerNormalization", "Relu") or (
        has_value and maker.op_type in ("MatMul", "Softmax")
    )


def _spoils_filling(unit: Unit) -> bool:
    """Whether the op makes something else of the zeros with which a Conv fills its tiles."""
    if unit.op_type == "Add":
        return any(each.constant and (unit.is_qdq_group or each.tensor.size == 1) for each in present(unit))
    if unit.op_type == "BatchNormalization":
        return first(unit).dtype != "uint8"
    spoilers = ("HardSigmoid", "Sigmoid") if unit.is_qdq_group else ("Exp",)
    return unit.op_type in (*spoilers, "InstanceNormalization", "Softplus")


def _keeps_filling(unit: Unit) -> bool:
    if unit.op_type == "AveragePool":
        window = Window.of(unit.node)
        return window.padded or window.kernel not in ((3, 3), (5, 5))
    if unit.op_type == "Add":
        return unit.is_qdq_group
    return unit.op_type in ELEMENTWISE or unit.op_type in _POOL_EACH_CHANNEL


def _has_stray_filling(pad: Unit, around: Surroundings, *, enters_stray: bool, can_spoil: bool = True) -> bool:
    """Whether the tiles hold more than zeros beyond the last axis. `enters_stray` says so of the partition's inputs."""

    @cache
    def is_stray(unit: Unit | None, steps: int) -> bool:
        if unit is None:
            return enters_stray
        if _spoils_filling(unit):
            return can_spoil
        if not steps or not _keeps_filling(unit):
            return False
        found = [is_stray(around.maker(unit, each), steps - 1) for each in present(unit) if not each.tensor.constant]
        return all(found) if unit.op_type == "Mul" else any(found)

    return is_stray(around.maker(pad, pad.input(0)), _MOST_STEPS)


def _is_filled_as_padded(pad: Unit, depth: int) -> bool:
    """HTP fills the tiles of a flat tensor with zero bits at these depths, and otherwise with the rows that follow."""
    value, encoding = real_number(pad.input(2)) or 0.0, first(pad).encoding
    is_zero = abs(value - encoding.low) < encoding.scale and encoding.dtype[0] == "u" if encoding else value == 0
    return is_zero and (depth <= 4 or layout.TILE_DEPTH // 2 < depth < layout.TILE_DEPTH)


def _clears_tiles(unit: Unit) -> bool:
    if unit.op_type == "Mul":  # by a vector, whose own filling is zero
        return any(each.constant and each.dims[-1:] > (1,) for each in present(unit))
    return unit.op_type in _CLEARS_TILES


def _is_beside_pad(pad: Unit, around: Surroundings) -> bool:
    """Whether a float Pad follows an edge Pad, or leads to one or to a constant Pad of other axes."""
    before, after = around.maker(pad, pad.input(0)), [each for each in around.readers(pad) if each.op_type == "Pad"]
    edges = [each for each in (before, *after) if each and each.op_type == "Pad" and each.attribute("mode") == "edge"]
    others = [end for each in after for _, end in layout.pad_amounts(each, around, "constant")[:-1]]
    return not pad.is_qdq_group and (bool(edges) or max(others, default=0) > 0)


@defect.miscomputation(
    "Pad",
    severity="warning",
    message="HTP often leaves stray values where a Pad adds to the end of the last axis alone",
    remedy="Concat a constant instead",
    examples=Examples(
        "float[1,4,6,12] x", "p = Pad(x, pads); y = Relu(p)", "int64[8] pads = {0, 0, 0, {{0|2}}, 0, 0, 0, 2}"
    ),
    rewrites=("lower-pad",),
)
def pad_within_last_tile(unit: Unit, around: Surroundings) -> bool:
    """In `constant` mode, at the end of the last axis but not at its start, without passing a multiple of 32. It is
    right where the tiles are filled with its value. They hold zeros if that axis has up to 4 elements or 17 to 31, and
    after a Conv or its kin, a MatMul, a Mul by a vector, a Softmax or a LayerNormalization. An added constant, Exp,
    Softplus, a quantised Sigmoid and the other norms change them. Without a Conv or its kin before it, it also takes
    something that puts the tensor in tiles: padding at the end of another axis, a float op such as Relu or an edge Pad
    beside it, a Conv or its kin after it on 8 channels or more, a quantised Relu, Clip, LayerNormalization or MatMul
    with a bias before it, or a quantised MatMul, Softmax, norm or 16-bit LeakyRelu after it.
    """
    *others, (before, after) = layout.pad_amounts(unit, around, "constant") or [(0, 0)]
    if before or after <= 0:
        return False
    shape, maker = layout.held_shape(around.graph, unit), around.maker(unit, unit.input(0))
    if after > -shape[-1] % layout.TILE_DEPTH:
        return False
    is_blank = _is_filled_as_padded(unit, shape[-1])
    if layout.is_channels_last(around.graph, unit.node):
        enters_stray = shape[-1] > 4 or not is_blank  # through a Transpose
        is_stray = _has_stray_filling(unit, around, enters_stray=enters_stray, can_spoil=shape[-1] >= 8)
        return is_stray or bool(real_number(unit.input(2)))
    if is_blank and not _has_stray_filling(unit, around, enters_stray=False):
        return False
    if _quantised_tiles_show(unit, maker, around):
        return True
    if maker is not None and maker.op_type in ("Add", "Reshape"):
        maker = layout.tile_writer(unit, around)
    if maker is not None and _clears_tiles(maker) and not maker.is_qdq_group:
        return bool(real_number(unit.input(2)))
    is_transposed = any(reader.op_type in LAYOUT_SENSITIVE for reader in around.readers(unit))
    is_deep = is_transposed and unit.input_dims()[1:2] >= (8,)
    is_flat = unit.is_qdq_group and maker is None and first(unit).dtype[0] == "u"  # as the partition receives it
    is_flat |= not unit.is_qdq_group and layout.is_large_pad(unit) and math.prod(shape[:-2]) <= 16
    is_tiled = layout.is_tiled(unit, around) or _is_beside_pad(unit, around)
    return is_deep or is_tiled or (not is_flat and any(end > 0 for _, end in others))
