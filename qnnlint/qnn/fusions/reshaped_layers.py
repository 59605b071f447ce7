"""HTP moves Reshapes across a layer or a product, and at some shapes loses track of the axes."""

import math
from itertools import islice

from qnnlint.model.values import dims_of
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.fusions.linear_layer import is_fused_with_reshape
from qnnlint.qnn.fusions.rank6 import built_permutation, transposed_shape
from qnnlint.qnn.partition import Partition
from qnnlint.qnn.support.layout import reads_channels_last
from qnnlint.qnn.support.measured import HIGH_RANK
from qnnlint.qnn.support.operands import present, result
from qnnlint.qnn.surroundings import Surroundings, is_float
from qnnlint.qnn.unit import Unit

_RESHAPES = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")
_MOST_STEPS = 16


def _only_reshapes(unit: Unit) -> bool:
    """Whether the op leaves the elements in their order, as a Transpose of axes of size 1 does."""
    if unit.fusion or unit.op_type != "Transpose":
        return not unit.fusion and unit.op_type in _RESHAPES
    shape = unit.input_dims()
    moved = [axis for axis in built_permutation(unit) if shape[axis : axis + 1] != (1,)]
    return bool(moved) and moved == sorted(moved)


def _as_rank_4(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (1,) * (4 - len(shape)) + shape


def _joined_windows(gemm: Unit, around: Surroundings) -> Unit | None:
    """The Transpose of `Reshape, Transpose, Reshape` that reorders a layer's rows as a Swin joins its windows."""
    rows, width = gemm.output_dims
    for split in around.readers(gemm):
        moves = [split] if split.fusion else around.readers(split) if split.op_type == "Reshape" else []
        for move in moves:
            if all(node.op_type != "Transpose" for node in move.nodes):
                continue
            if built_permutation(move) != (0, 2, 1, 3, 4) or transposed_shape(move)[-1:] != (width,):
                continue
            ends = [move] if move.fusion else [each for each in around.readers(move) if each.op_type == "Reshape"]
            if any(_as_rank_4(dims_of(end.nodes[-1].output())) == (1, 1, rows, width) for end in ends):
                return move
    return None


@defect.miscomputation(
    "Gemm",
    rule="miscomputed-shape",
    message="HTP mixes up the rows of a float linear layer that merges the heads of $shape, when a Transpose then "
    "joins its windows",
    remedy="leave out the Transpose if there is only one window, or write it in rank 4",
    examples=Examples(
        "float[{{1,16|2,8}},4,16] x",
        """a = Reshape(x, rows); g = Gemm(a, w); split = Reshape(g, windows)
        moved = Transpose<perm = [0, 1, 3, 2, 4, 5]>(split); y = Reshape(moved, tokens)""",
        "int64[2] rows = {16, 64}, float[64,64] w, int64[6] windows = {1, 1, 1, 4, 4, 64}, "
        "int64[3] tokens = {1, 16, 64}",
    ),
    rewrites=("fold-transpose",),
    since="2.7.0",
)
def layer_before_window_merge(unit: Unit, around: Surroundings) -> Answer:
    """A float layer that reads [1, H, W, D] through a Reshape that changes D, with H and W above 1. Its result is
    split, has the second and third of five axes swapped, and becomes [1, rows, width] again. That is the last stage of
    a Swin Transformer, with a batch of 1.
    """
    before = around.maker(unit, unit.input(0))
    if before is None or len(unit.nodes) > 1 or len(unit.output_dims) != 2 or not around.in_fp16(unit):
        return None
    source = _as_rank_4(before.input_dims())
    if len(source) != 4 or source[0] != 1 or 1 in source[1:3] or source[-1:] == unit.input_dims()[-1:]:
        return None
    move = _joined_windows(unit, around) if is_fused_with_reshape(around.graph, before.node, unit.node) else None
    if move is None:
        return None
    transposes = [origin for origin in move.origins if origin.op_type == "Transpose"]
    return Match({"shape": list(before.input_dims())}, nodes=transposes, affected=unit.node.origins)


@defect.miscomputation(
    "Gemm",
    "MatMul",
    rule="miscomputed-shape",
    message="HTP gets a linear layer wrong, or crashes, when its result is reshaped to $shape, whose fourth axis is as "
    "long as the layer is wide",
    remedy="choose another sequence length, or put an op that changes nothing, such as Max(x, lowest), between them",
    examples=Examples(
        "float[4,{{16|8}},32] x",
        "g = MatMul(x, w); y = Reshape(g, shape)",
        "float[32,16] w, int64[5] shape = {4, 1, 1, -1, 16}",
        quantised="uint8",
    ),
    rewrites=("copy-before-reshape",),
)
def linear_layer_to_rank_5(unit: Unit, around: Surroundings) -> Answer:
    """A layer of N columns whose result is reshaped to five axes, of which the fourth is N and the last above 1. It
    takes a first axis above 1, or per-channel weights. In float the run crashes. Attention with one key-value head does
    that to its values when the sequence is as long as the head is wide.
    """
    weight, width = unit.input(1), (1, *unit.output_dims)[-1]
    if weight is None or not weight.constant or weight.rank != 2 or width in (1, math.prod(unit.output_dims)):
        return None
    if not unit.is_qdq_group and not around.in_fp16(unit):
        return None
    is_per_channel = weight.quant is not None and weight.quant.per_channel
    reached = [each for each in around.readers(unit) if _only_reshapes(each)]
    for reshape in islice(reached, _MOST_STEPS):
        shape, readers = reshape.output_dims, around.readers(reshape)
        # HTP moves a quantised Relu up to the layer, which breaks the pattern, and joins Reshapes.
        is_used = result(reshape).tensor in around.leaving or not all(
            (reader.op_type == "Relu" and reader.is_qdq_group) or (_only_reshapes(reader) and not is_per_channel)
            for reader in readers
        )
        is_mistaken = len(shape) == HIGH_RANK and shape[3] == width and shape[4] > 1
        if is_mistaken and (shape[0] > 1 or is_per_channel) and is_used:
            return Match({"shape": list(shape)}, nodes=reshape.node.origins, affected=unit.node.origins)
        reached += filter(_only_reshapes, readers)
    return None


def _most_sound_rows(height: int, width: int) -> int:
    """HTP cuts the rows of a larger product into longer runs, and gets only the first right."""
    if height * width > 64**2 or height < 4:
        return 96
    return 64 if height * width > 32**2 else 32


@defect.miscomputation(
    "MatMul",
    rule="miscomputed-shape",
    message="HTP gets most channels wrong when an 8-bit MatMul mixes those of a flattened image into $shape",
    remedy="quantise it to 16 bits, or put an op that changes nothing, such as Max(x, lowest), before the last Reshape",
    examples=Examples(
        "float[1,{{48|32}},8] queries, float[1,8,10,10] x",
        "c = Conv(x, w); pixels = Reshape(c, flat); m = MatMul(queries, pixels); y = Reshape(m, image)",
        "float[8,8,1,1] w, int64[3] flat = {1, 8, 100}, int64[4] image = {1, -1, 10, 10}",
        quantised="uint8",
    ),
    rewrites=("copy-before-reshape",),
)
def product_over_channels(unit: Unit, around: Surroundings) -> Answer:
    """In uint8, [M, C] times an image from a Conv or its kin that is flattened to [C, H * W], with a result that is
    reshaped to an image of M channels, as in channel attention and in the masks of a segmenter's queries. M is under
    H * W, and over 32; over 64 for more than 1,024 pixels, and over 96 for more than 4,096 or under 4 rows. It is
    right if a Transpose reads the flattened image too.
    """
    flattening = around.maker(unit, unit.input(1))
    if not unit.is_qdq_group or result(unit).dtype != "uint8" or flattening is None or not _only_reshapes(flattening):
        return None
    if len(flattening.input_dims()) != 4 or len(unit.output_dims) < 2:
        return None
    (_, channels, height, width), rows = flattening.input_dims(), unit.output_dims[-2]
    if unit.input_dims(1)[-2:] != (channels, height * width) or 1 in (height, width):
        return None
    if not _most_sound_rows(height, width) < rows < height * width or not reads_channels_last(flattening, around):
        return None
    if any(reader.op_type == "Transpose" for reader in around.readers(flattening)):
        return None
    for reshape in filter(_only_reshapes, around.readers(unit)):
        if len(shape := reshape.output_dims) in (3, 4) and shape[-3] == rows:
            return Match({"shape": list(shape)}, nodes=reshape.node.origins, affected=unit.node.origins)
    return None


@defect.late_failure(
    "Reshape",
    message="HTP cannot finalise a Conv of one pixel whose channels are then split into the shape $shape",
    remedy="reshape to four axes or fewer, or put an op that changes nothing, such as Max(x, lowest), between them",
    examples=Examples(
        "float[1,8,1,1] x",
        "c = Conv(x, w); y = Reshape(c, shape)",
        "float[32,8,1,1] w, int64[5] shape = { {{1, 2, 16|2, 16, 1}}, 1, 1}",
    ),
    rewrites=("copy-before-reshape",),
    since="2.4.0",
)
def pixel_conv_to_rank_5(unit: Unit, partition: Partition) -> Answer:
    """A Conv of an input of 1x1, whose result is reshaped straight to [N, paths, channels, 1, 1], as in the attention
    of SKNet. Quantised, it takes a batch above 1.
    """
    held, maker = unit.output_dims, partition.maker(unit.input(0))
    if len(held) != HIGH_RANK or held[1:3] != (1, 1) or held[4] == 1 or (unit.is_qdq_group and held[0] == 1):
        return None
    if maker is None or maker.op_type != "Conv" or maker.input_dims()[1:-1] != (1, 1):
        return None
    # The runtime splits the channels while they are last, and moves its Transpose behind the Reshape.
    moves = [each for each in partition.readers(unit) if each.op_type == "Transpose"]
    return bool(moves) and Match({"shape": [held[0], *held[3:], 1, 1]}, nodes=partition.blame(unit.node))


def _before_reshapes(unit: Unit, position: int, around: Surroundings) -> tuple[int, ...] | None:
    """The shape that an operand had before the Reshapes that make it, if there are any."""
    shape, maker = None, around.maker(unit, unit.input(position))
    while maker is not None and _only_reshapes(maker):
        shape, maker = maker.input_dims(), around.maker(maker, maker.input(0))
    return shape


@defect.miscomputation(
    "Mul",
    rule="miscomputed-shape",
    message="HTP does not broadcast the operands of this Mul, $left and $right, which are reshaped from one shape",
    remedy="Expand one operand to the shape of the result first",
    examples=Examples(
        "int32[{{2|1}},8] x",
        "row = Unsqueeze(x, second); column = Unsqueeze(x, last); y = Mul(row, column)",
        "int64[1] second = {1}, int64[1] last = {2}",
    ),
    rewrites=("expand-factor",),
)
def outer_product_of_reshapes(unit: Unit, around: Surroundings) -> Answer:
    """On integers or quantised, an outer product of two tensors that had the same shape before their Reshapes,
    unless either Reshape only adds leading axes. DeBERTa makes the attention mask of a batch so.
    """
    operands = present(unit)
    if unit.fusion or len(operands) != 2 or is_float(result(unit).tensor):
        return None
    left, right = (each.dims for each in operands)
    if not math.prod(left) == math.prod(right) < math.prod(unit.output_dims):
        return None
    sources = [_before_reshapes(unit, position, around) for position in (0, 1)]
    if sources[0] is None or sources[1] is None or _as_rank_4(sources[0]) != _as_rank_4(sources[1]):
        return None
    are_changed = _as_rank_4(sources[0]) not in (_as_rank_4(left), _as_rank_4(right))
    return are_changed and Match({"left": list(left), "right": list(right)}, nodes=unit.node.origins)
