"""Quantisation parameters that a model states, and that HTP does not use."""

import math

import numpy as np

from qnnlint.model.graph import Node, Tensor
from qnnlint.model.values import floats, numbers
from qnnlint.ops.quantisation import DQ, INTEGER_LIMITS, Encoding, Q
from qnnlint.ops.ranges.elementwise import ELEMENTWISE
from qnnlint.ops.resampling import Resampling
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.support import layout
from qnnlint.qnn.support.operands import first, present, result, row_length
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Operand, Unit

# At 16 bits HTP gives these ops an encoding of their own, whatever the Q after them says.
FIXED_ENCODINGS = {
    ("Sigmoid", "uint16"): Encoding("uint16", 2**-16, 0),
    ("Sigmoid", "int16"): Encoding("int16", 2**-15, 0),
    ("HardSigmoid", "uint16"): Encoding("uint16", 2**-16, 0),
    ("Tanh", "uint16"): Encoding("uint16", 2**-15, 32768),
    ("Tanh", "int16"): Encoding("int16", 2**-15, 0),
}
_RESHAPES = frozenset({"Flatten", "Reshape", "Squeeze", "Unsqueeze"})
NEVER_RESCALE = frozenset({"GatherElements", "SpaceToDepth"})
_ALWAYS_RESCALE = frozenset({
    "Add", "AveragePool", "Concat", "Conv", "ConvTranspose", "MatMul", "MaxPool", "Mul", "Neg", "Relu", "Resize", "Sub",
})  # fmt: skip
_RESHAPED_IN_1D = ("AveragePool", "Conv", "ConvTranspose", "GlobalAveragePool", "GlobalMaxPool", "MaxPool")
_HARMLESS, _GRAVE = 0.01, 0.04  # of the tensor's range
_IGNORED = "HTP ignores the output encoding of this quantised $op"
OVERRIDE = "extra_options={'TensorQuantOverrides': ...}"
_REWRITES = ("rescale-after", "run-in-float")


def _examples(op: str, before: str, after: str) -> Examples:
    return Examples("float[1,4,4,4] x", f"a = QDQ<{before}>(x); b = {op}(a); y = QDQ<{after}>(b)")


def _encoding(operand: Operand | None) -> Encoding | None:
    return None if operand is None or operand.constant else operand.encoding


def unchangeable_encoding(unit: Unit) -> Refusal | None:
    """For an op whose result a fusion has described already, so that the provider cannot give it its fixed encoding."""
    encoding = _encoding(unit.output())
    fixed = FIXED_ENCODINGS.get((unit.op_type, encoding.dtype)) if encoding else None
    if (
        fixed is None
        or encoding is None
        or (math.isclose(encoding.scale, fixed.scale, rel_tol=1e-6) and encoding.zero_point == fixed.zero_point)
    ):
        return None
    reason = f"16-bit {unit.op_type} needs an encoding of its own, which the Reshape to rank 6 after it prevents"
    return Refusal(
        "encoding", reason, f"give its result the scale {fixed.scale!r} and the zero point {fixed.zero_point:g}"
    )


def replaced_zero_point(maker: Unit, reader: Unit) -> Refusal | None:
    """For an op that needs one zero point on both sides, behind one whose result has been given a fixed encoding."""
    encoding = _encoding(reader.output())
    fixed = FIXED_ENCODINGS.get((maker.op_type, encoding.dtype)) if encoding and maker.is_qdq_group else None
    if fixed is None or encoding is None or encoding.zero_point == fixed.zero_point:
        return None
    reason = (
        f"{reader.op_type} needs one zero point for its input and output, and the provider changes that of the 16-bit "
        f"{maker.op_type} before it"
    )
    remedy = f"give both results the scale {fixed.scale!r} and the zero point {fixed.zero_point:g}"
    return Refusal("encoding", reason, remedy)


def misread(tensor: Tensor, read: Encoding | None, written: Encoding | None, share: float = 1.0) -> Match | None:
    """A match if integers that are written in one encoding and read in another change their meaning noticeably.

    `share` is the part of the tensor that they make up.
    """
    if read is None or written is None:
        return None
    gap = max(abs(read.low - written.low), abs(read.high - written.high)) / written.span * math.sqrt(share)
    if not gap > _HARMLESS:
        return None
    detail = f"{tensor.name} is read as {read}, but written as {written}"
    return Match({"written": written}, "error" if gap > _GRAVE else "warning", tensors=[tensor], details=[detail])


def _through_transposes(unit: Unit, around: Surroundings) -> list[Unit]:
    """The unit, and the quantised Transposes that pass its result on."""
    reached = [unit]
    for each in reached:
        reached += (reader for reader in around.readers(each) if reader.is_qdq_group and reader.op_type == "Transpose")
    return reached


def _leaves(unit: Unit, around: Surroundings) -> bool:
    """Whether the result leaves the NPU or turns to float as it is."""
    return result(unit).tensor in around.leaving or any(reader.op_type == DQ for reader in around.readers(unit))


def only_moves(unit: Unit) -> bool:
    """Whether HTP copies a quantised op's integers, whatever the encoding of its result."""
    if unit.op_type == "Pad":
        return unit.attribute("mode") in ("edge", "reflect")
    if unit.op_type == "Resize":
        return Resampling.of(unit.node).mode == "nearest"
    return unit.op_type in (*_RESHAPES, *NEVER_RESCALE, "DepthToSpace", "Transpose")


def _trusts_encoding(reader: Unit, activation: Unit) -> bool:
    """Whether the reader of an activation with a fixed encoding goes by the stated one."""
    if not reader.is_qdq_group or reader.op_type == "Transpose":
        return False
    if activation.op_type != "HardSigmoid":
        return reader.op_type in NEVER_RESCALE
    is_reshaped = reader.op_type in _RESHAPED_IN_1D and len(reader.input_dims()) == 3  # by the provider
    return is_reshaped or reader.op_type == "Tile" or only_moves(reader)


@defect.miscomputation(
    "Sigmoid",
    "Tanh",
    "HardSigmoid",
    rule="ignored-encoding",
    message=_IGNORED,
    remedy=f"give its output $written, through {OVERRIDE}",
    examples=_examples("Tanh", "uint16, 0.00012, 32768", "uint16, {{0.000025, 30000|0.000030517578, 32768}}"),
    rewrites=_REWRITES,
    key="activation",
)
def fixed_activation_encoding(unit: Unit, around: Surroundings) -> Answer:
    """In 16 bits, without the fixed encoding that HTP gives it, where the result leaves the NPU or a GatherElements or
    SpaceToDepth reads it, directly or through a Transpose. After a Tanh, also where the range stands for a Relu that a
    quantiser has removed. After a HardSigmoid, also where a reshape, a Tile, an edge or reflect Pad, a nearest Resize,
    a DepthToSpace or a 1-D convolution or pool reads it.
    """
    output = result(unit)
    match = misread(output.tensor, output.encoding, FIXED_ENCODINGS.get((unit.op_type, output.dtype)))
    if match is None:
        return None
    before, after = first(unit).encoding, output.encoding
    clips = unit.op_type == "Tanh" and before is not None and after is not None and before.low < 0 == after.low
    is_misread = any(
        result(each).tensor in around.leaving or any(_trusts_encoding(reader, unit) for reader in around.readers(each))
        for each in _through_transposes(unit, around)
    )
    return match if clips or is_misread else None


@defect.miscomputation(
    "HardSigmoid",
    rule="ignored-encoding",
    message=_IGNORED,
    remedy=f"give its output $written, through {OVERRIDE}",
    examples=Examples(
        "float[4,16] x",
        """a = QDQ<uint16, 0.00012, 32768>(x); b = HardSigmoid(a); c = QDQ<uint16, {{0.00003|0.000015258789}}, 0>(b)
        d = Neg(c); y = QDQ<uint16, 0.00003, 65535>(d)""",
    ),
    rewrites=("run-in-float",),
    fixed_in="2.4.0",
)
def inner_hard_sigmoid_encoding(unit: Unit, _: Surroundings) -> Answer:
    """In 16 bits, without the fixed encoding that HTP gives it, whatever reads the result."""
    output = result(unit)
    return misread(output.tensor, output.encoding, FIXED_ENCODINGS.get((unit.op_type, output.dtype)))


@defect.miscomputation(
    "Softmax",
    rule="ignored-encoding",
    message=_IGNORED,
    remedy="quantise with extra_options={'ActivationSymmetric': False}",
    examples=_examples("Softmax", "int8, 0.03, 0", "int8, {{0.0078, 0|0.0039, -128}}"),
    rewrites=_REWRITES,
    key="softmax",
)
def softmax_encoding_from_zero(unit: Unit, _: Surroundings) -> Answer:
    """In 8 bits, over more than two elements, with an output range that does not start at 0, as in symmetric int8."""
    output = result(unit)
    stated = output.encoding
    if stated is None or stated.bits != 8 or (stated.dtype, stated.zero_point) == ("uint8", 128):
        return None
    from_zero = stated._replace(zero_point=INTEGER_LIMITS[stated.dtype][0])
    return row_length(unit) > 2 and misread(output.tensor, stated, from_zero)


@defect.miscomputation(
    *sorted(_RESHAPES),
    *("DepthToSpace", "SpaceToDepth", "Transpose", "Pad", "Resize", "Slice", "Split", "Add"),
    rule="ignored-encoding",
    message=_IGNORED,
    remedy=f"give its input and output one scale and zero point, through {OVERRIDE}",
    examples=_examples("DepthToSpace<blocksize = 2>", "uint8, 0.03, 128", "uint8, {{0.05|0.03}}, 128"),
    rewrites=_REWRITES,
    key="move",
)
def copied_encoding(unit: Unit, around: Surroundings) -> Answer:
    """An op that changes the encoding although HTP only copies its integers: one that moves data, a nearest Resize, a
    reflect or edge Pad, a Slice or Split of everything, or an Add of a constant 0 whose result leaves the NPU. A
    DepthToSpace or a Pad is right after an op that does the rescaling for it, such as a convolution, an Add or a Relu.
    """
    if not unit.is_qdq_group or not _copies_integers(unit, around):
        return None
    data, output = first(unit), result(unit)
    return data.dtype == output.dtype and misread(output.tensor, output.encoding, _encoding(data))


def _copies_integers(unit: Unit, around: Surroundings) -> bool:
    whole = unit.input_dims() == unit.output_dims
    if unit.op_type in ("Slice", "Split"):
        return whole and min(numbers(unit.node.input(4)), default=1) > 0
    if unit.op_type == "Add":
        addend = floats(unit.node.input(1)) if whole and _leaves(unit, around) else None
        return addend is not None and not addend.any()
    return only_moves(unit) and not _is_rescaled_before(unit, around)


def _is_rescaled_before(unit: Unit, around: Surroundings) -> bool:
    """Whether HTP hands the output's encoding of a DepthToSpace or a Pad back to an op that applies it."""
    if unit.op_type not in ("DepthToSpace", "Pad"):
        return False
    passed = (*_RESHAPES, "Transpose", *(["Slice"] if unit.op_type == "DepthToSpace" else []))
    maker = around.maker(unit, first(unit))
    while maker is not None and maker.is_qdq_group and maker.op_type in passed:
        maker = around.maker(maker, first(maker))
    if maker is None or not maker.is_qdq_group or only_moves(maker) or maker.op_type == "HardSigmoid":
        return False
    if maker.op_type in _ALWAYS_RESCALE:
        return True
    is_next = maker is around.maker(unit, first(unit))
    if unit.op_type == "Pad":
        return is_next and (maker.op_type in ELEMENTWISE or maker.op_type == "Softmax")
    if maker.op_type in ELEMENTWISE and result(maker).dtype.endswith("16"):
        return True
    is_able = not is_next if maker.op_type == "Softmax" else maker.op_type in ("HardSwish", "LeakyRelu", "Sigmoid")
    return is_able and layout.is_channels_last(around.graph, maker.node)


@defect.miscomputation(
    defect.ANY_OP,
    rule="ignored-encoding",
    message=f"this {DQ} has other parameters than the {Q} before it, and HTP uses only those of the latter",
    remedy="give both the same scale and zero point, and write the rescaling as a Mul or an Add",
    examples=Examples(
        "float[4,8] x",
        """a = QDQ<uint8, 0.03, 128>(x); b = Neg(a); q = QuantizeLinear(b, s, z)
        c = DequantizeLinear(q, {{other|s}}, z)
        d = Abs(c); y = QDQ<uint8, 0.03, 0>(d)""",
        "float s = {0.03}, float other = {0.06}, uint8 z = {128}",
    ),
    rewrites=_REWRITES,
    key="pair",
)
def unequal_qdq_pair(unit: Unit, around: Surroundings) -> Answer:
    """A DequantizeLinear on the NPU with other parameters than the QuantizeLinear before it."""
    for operand in unit.inputs:
        if operand is None or operand.quant is None or (maker := around.maker(unit, operand)) is None:
            continue
        written = next(each for each in maker.outputs if each is not None and each.tensor is operand.tensor)
        if written.quant is None or written.quant.node.inputs[1:] == operand.quant.node.inputs[1:]:
            continue
        if match := misread(operand.tensor, operand.encoding, written.encoding):
            return match._replace(nodes=(*operand.quant.node.origins, *unit.node.origins))
    return None


def _dequantiser(unit: Unit, operand: Operand) -> Node | None:
    """The DQ through which a unit reads a constant. A MatMul makes a copy of its weight, and so shares nothing."""
    if not operand.constant or (unit.op_type == "MatMul" and operand is unit.input(1)):
        return None
    if unit.op_type == DQ:
        return unit.node if operand is unit.input(0) else None
    return operand.quant.node if operand.quant else None


def _reads_alike(one: Node, other: Node) -> bool:
    """Parameters that cannot be read are taken to agree."""
    for position in (1, 2):
        pair = one.input(position), other.input(position)
        if pair[0] is not pair[1]:
            ours, theirs = (np.zeros(1) if tensor is None else floats(tensor) for tensor in pair)
            if ours is None or theirs is None:
                continue
            if 1 < ours.size != theirs.size > 1 or not np.allclose(ours, theirs, rtol=_HARMLESS, atol=0):
                return False
    return True


@defect.miscomputation(
    defect.ANY_OP,
    rule="ignored-encoding",
    message=f"several {DQ} nodes read one constant with different parameters, and the provider uses only one set",
    remedy=f"give each {DQ} its own copy of the integers, and do not merge equal initializers after quantising",
    examples=Examples(
        "float[4,8] x",
        """one = DequantizeLinear(full, s, z); half = DequantizeLinear({{full|copy}}, t, z)
        a = QDQ<uint8, 0.03, 128>(x); b = Add(a, one); c = QDQ<uint8, 0.03, 100>(b)
        d = Mul(c, half); y = QDQ<uint8, 0.03, 100>(d)""",
        "uint8 full = {255}, uint8 copy = {255}, float s = {0.00392}, float t = {0.00196}, uint8 z = {0}",
    ),
    rewrites=("copy-integers",),
)
def shared_integers(unit: Unit, around: Surroundings) -> Answer:
    """An initializer that two DequantizeLinears of one partition read with different scales or zero points, other than
    as a MatMul's weight. A quantiser stores every positive scalar as the same integer, so a tool that merges equal
    initializers makes this form.
    """
    for operand in present(unit):
        if (own := _dequantiser(unit, operand)) is None or len(around.graph.consumers(operand.tensor)) < 2:
            continue
        for earlier in around.earlier_sharers(unit, operand):
            shared = (_dequantiser(earlier, each) for each in present(earlier) if each.tensor is operand.tensor)
            if (rival := next(filter(None, shared), None)) is None:
                continue
            if _reads_alike(own, rival):
                break
            return Match(nodes=(*own.origins, *unit.node.origins), tensors=[operand.tensor])
    return None
