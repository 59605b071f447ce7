"""A quantised Concat leaves the rescaling of each operand to the op that makes it, and some cannot do it."""

import math

from qnnlint.model.values import numbers
from qnnlint.ops.quantisation import Encoding
from qnnlint.ops.weights import LAYERS
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.ops.encodings import FIXED_ENCODINGS, NEVER_RESCALE, OVERRIDE, misread, only_moves
from qnnlint.qnn.support import layout
from qnnlint.qnn.support.operands import first, present, result
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Operand, Unit

_LOOKED_UP = frozenset(
    {"Abs", "Atan", "Cos", "Elu", "Exp", "Floor", "Gelu", "HardSigmoid", "Log", "Reciprocal", "Round", "Sigmoid"}
    | {"Sign", "Sin", "Softplus", "Sqrt", "Tanh"}
)
_MERGED_INTO_LAYER = ("HardSwish", "LeakyRelu", "PRelu", "Relu")


@defect.miscomputation(
    "Concat",
    rule="ignored-encoding",
    message="HTP does not rescale the operand of this quantised Concat that comes from a $source",
    remedy=f"give that operand and the output one scale and zero point, through {OVERRIDE}",
    examples=Examples(
        "float[1,2,8,8] x, float[1,8,4,4] u",
        """a = QDQ<uint8, 0.03, 128>(x); s = SpaceToDepth<blocksize = 2>(a); b = QDQ<uint8, 0.03, 128>(s)
        v = QDQ<uint8, 0.04, 100>(u); c = Concat<axis = 1>(b, v); y = QDQ<uint8, {{0.04, 100|0.03, 128}}>(c)""",
    ),
    rewrites=("rescale-operands", "run-in-float"),
)
def unscaled_concat_operand(unit: Unit, around: Surroundings) -> Answer:
    """An operand with another encoding than the output's, when the op that HTP leaves the rescaling to cannot do it: a
    GatherElements, a SpaceToDepth, a 16-bit HardSigmoid if the output's zero point is 0, a Transpose of a strided
    Slice, or an op that only copies an input of the partition. Such ops and Concats may lie between. The runtime adds
    such an op, a Transpose, to an input or a Slice of one when it keeps the channels last for most of the operands, as
    in a Res2Net, unless the input is an image of over 8 channels with another reader. It then also cancels a Transpose
    to channels-first.
    """
    output = result(unit)
    if not unit.is_qdq_group or (after := output.encoding) is None:
        return None
    operands = present(unit)
    inner: dict[Operand, Unit] = {}  # the Concat that joins an operand first
    for operand in operands:
        maker = around.maker(unit, operand)
        if maker is not None and maker.op_type == "Concat" and maker.is_qdq_group:
            operands += (each for each in present(maker) if each not in operands)
            inner |= dict.fromkeys(present(maker), maker)
            continue
        if maker is not None and not _slices_input(maker, around):
            joint = inner.get(operand, unit)
            is_cancelled = layout.makes_channels_first(maker) and layout.joins_channels_last(joint, around)
            source = _unable_to_rescale(around.maker(maker, first(maker)) if is_cancelled else maker, after, around)
        else:
            others = len(around.sharers(unit, operand)) - (operand not in unit.inputs)  # an inner Concat is none
            is_deep_image = maker is None and operand.rank == 4 and operand.dims[1] > 8
            is_spared = operand.tensor.constant or (others > 0 and is_deep_image)
            source = "Transpose" if not is_spared and layout.joins_channels_last(unit, around) else ""
        if not source:
            continue
        written = FIXED_ENCODINGS.get((source, operand.dtype), operand.encoding)
        share = math.prod(operand.dims) / max(math.prod(output.dims), 1)
        if match := misread(operand.tensor, after, written, share):
            return match._replace(words={"source": source}, nodes=unit.node.origins)
    return None


def _slices_input(unit: Unit, around: Surroundings) -> bool:
    return unit.op_type == "Slice" and unit.is_qdq_group and around.maker(unit, first(unit)) is None


def _unable_to_rescale(maker: Unit | None, wanted: Encoding, around: Surroundings) -> str:
    """The type of the op that ignores a Concat's encoding, which HTP hands back through the ops that only copy."""
    while maker is not None and maker.is_qdq_group:
        if maker.op_type in NEVER_RESCALE:
            return maker.op_type
        if maker.op_type == "HardSigmoid":
            return maker.op_type if (wanted.dtype, wanted.zero_point) == ("uint16", 0) else ""
        if not only_moves(maker) or first(maker).constant:
            return ""
        before = around.maker(maker, first(maker))
        if before is not None and (before.op_type, maker.op_type) == ("Slice", "Transpose"):  # HTP swaps the two
            if max(numbers(before.node.input(4)), default=1) > 1:
                return maker.op_type
            before = around.maker(before, first(before))
        if before is None:
            return maker.op_type
        maker = before
    return ""


@defect.miscomputation(
    "Concat",
    rule="ignored-encoding",
    message="HTP does not rescale the result of an 8-bit $source that reaches this Concat through another one",
    remedy=f"give both Concats one scale and zero point, through {OVERRIDE}",
    examples=Examples(
        "float[1,2,4,4] x, float[1,2,4,4] u, float[1,64] v",
        """a = QDQ<uint8, 0.03, 128>(x); s = Sigmoid(a); score = QDQ<uint8, 0.0039, 0>(s)
        b = QDQ<uint8, 0.004, 128>(u); n = Neg(b); box = QDQ<uint8, 0.004, 128>(n)
        c = Concat<axis = 1>(box, score); level = QDQ<uint8, {{0.006, 90|0.012, 128}}>(c)
        f = Flatten(level); row = QDQ<uint8, {{0.006, 90|0.012, 128}}>(f)
        d = QDQ<uint8, 0.012, 128>(v); m = Neg(d); other = QDQ<uint8, 0.012, 128>(m)
        e = Concat<axis = 1>(other, row); y = QDQ<uint8, 0.012, 128>(e)""",
    ),
    rewrites=("rescale-operands", "run-in-float"),
)
def function_in_nested_concat(unit: Unit, around: Surroundings) -> Answer:
    """In 8 bits, a Sigmoid, a SiLU or another function of one tensor that is joined by a Concat, then reshaped,
    transposed or resized, and joined again with another encoding, as the scores in a detector's head are. It keeps the
    first Concat's encoding. A Relu, a LeakyRelu or a HardSwish that HTP merges into a layer is spared.
    """
    output = result(unit)
    if not unit.is_qdq_group or (after := output.encoding) is None or after.bits != 8:
        return None
    for operand in present(unit):
        moved = around.maker(unit, operand)
        inner = _before_moves(moved, around)
        if inner is None or inner is moved or inner.op_type != "Concat":
            continue
        sources = {each: _before_moves(around.maker(inner, each), around) for each in present(inner)}
        kept = {each: source for each, source in sources.items() if source and _is_looked_up(source, around)}
        share = sum(math.prod(each.dims) for each in kept) / max(math.prod(inner.output_dims), 1)
        share *= math.prod(operand.dims) / max(math.prod(output.dims), 1)
        if match := misread(operand.tensor, after, result(inner).encoding, share):
            source = next(iter(kept.values())).op_type
            return match._replace(words={"source": "SiLU" if source == "Mul" else source}, nodes=unit.node.origins)
    return None


@defect.miscomputation(
    "Concat",
    rule="ignored-encoding",
    message="HTP does not rescale the result of an 8-bit $source that reaches this Concat through a $move",
    remedy=f"give that operand and the output one scale and zero point, through {OVERRIDE}",
    examples=Examples(
        "float[1,4,4,4] x, float[1,4,8,8] u",
        """a = QDQ<uint8, 0.03, 128>(x); t = Tanh(a); b = QDQ<uint8, 0.008, 128>(t)
        r = Resize(b, , twice); up = QDQ<uint8, 0.008, 128>(r); v = QDQ<uint8, {{0.03|0.008}}, 128>(u)
        c = Concat<axis = 1>(up, v); y = QDQ<uint8, {{0.03|0.008}}, 128>(c)""",
        "float[4] twice = {1, 1, 2, 2}",
    ),
    rewrites=("rescale-operands", "run-in-float"),
)
def upsampled_function_in_concat(unit: Unit, around: Surroundings) -> Answer:
    """In 8 bits, a SiLU, a Gelu or another function of one tensor that a nearest Resize or a DepthToSpace enlarges, and
    that is then joined with another encoding while the channels are first, as when a decoder joins its input image. It
    is spared when most operands come from a Conv or its kin, and when its range starts at 0 and the Concat's below.
    """
    output = result(unit)
    if not unit.is_qdq_group or (after := output.encoding) is None or after.bits != 8:
        return None
    for operand in present(unit):
        move, own = around.maker(unit, operand), operand.encoding
        if move is None or move.op_type not in ("DepthToSpace", "Resize") or own is None or after.low < 0 == own.low:
            continue
        source = _before_moves(move, around)
        if source is None or source is move or not _is_looked_up(source, around):
            continue
        is_silu = source.op_type == "Mul"
        if is_silu and move.op_type == "DepthToSpace" and layout.is_channels_last(around.graph, source.node):
            continue
        match = misread(operand.tensor, after, own, math.prod(operand.dims) / max(math.prod(output.dims), 1))
        if match and not layout.joins_channels_last(unit, around):
            words = {"source": "SiLU" if is_silu else source.op_type, "move": move.op_type}
            return match._replace(words=words, nodes=unit.node.origins)
    return None


def _before_moves(unit: Unit | None, around: Surroundings) -> Unit | None:
    """The quantised unit whose integers this one passes on, which may be itself."""
    while unit is not None and unit.is_qdq_group and only_moves(unit):
        unit = around.maker(unit, first(unit))
    return unit if unit is not None and unit.is_qdq_group else None


def _is_looked_up(unit: Unit, around: Surroundings) -> bool:
    """Whether HTP computes an 8-bit op from a table."""
    if unit.op_type in _MERGED_INTO_LAYER:
        maker = around.maker(unit, first(unit))
        return maker is None or maker.op_type not in LAYERS
    if unit.op_type == "Mul":  # a SiLU
        makers = (around.maker(unit, each) for each in present(unit))
        gated = [first(maker).tensor for maker in makers if maker is not None and maker.op_type == "Sigmoid"]
        return any(each.tensor in gated for each in present(unit))
    return unit.op_type in _LOOKED_UP
