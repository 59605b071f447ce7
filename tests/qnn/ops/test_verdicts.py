"""Verdicts on convolutions, matrix products and their kin, and the real compiler's on the same models."""

from typing import NamedTuple

import numpy as np
import pytest

from qnnlint.model.load import load_graph
from qnnlint.ort.verdict import IO_OFFLOAD
from qnnlint.placement.predict import place
from qnnlint.target import make_target
from tools import oracle
from tools.differential.builder import MICROSOFT, Builder, Encoding, middle
from tools.differential.runner import outcome

V68, V68_WITH_FP16, V69, BF16, NO_FLOAT = 30, 39, 36, 88, 93


class Operand(NamedTuple):
    """A type is plain (`float32`) or an encoding. `values=True` is a constant of random values."""

    shape: tuple
    kind: object = "float32"
    values: object = None


def fed(*shape, kind="float32"):
    return Operand(shape, kind)


def stored(*shape, kind="float32"):
    return Operand(shape, kind, True)


def given(values, kind="float32"):
    return Operand(np.shape(values), kind, values)


def q(dtype, offset=0, **layout):
    return Encoding(dtype, 0.02, middle(dtype) + offset, **layout)


def add(builder, operand):
    if operand is None:
        return None
    quantised = isinstance(operand.kind, Encoding)
    dtype = operand.kind.dtype if quantised else operand.kind
    if operand.values is None:
        value = builder.input(dtype, operand.shape)
    else:
        values = builder.random(dtype, operand.shape) if operand.values is True else operand.values
        value = builder.constant(values, dtype)
    return builder.dequantise(value, operand.kind) if quantised else value


def op(op_type, *operands, opset=21, **attributes):
    """The output is quantised as the first operand is."""
    builder, kind = Builder(opset), operands[0].kind
    result = builder.node(op_type, [add(builder, operand) for operand in operands], **attributes)
    builder.output(builder.quantise(result, kind) if isinstance(kind, Encoding) else result)
    return builder.model()


def conv(data="float32", weight="float32", bias=None, **attributes):
    filters = stored(8, 8 // attributes.get("group", 1), 3, 3, kind=weight)
    return op("Conv", fed(1, 8, 12, 12, kind=data), filters, bias, **attributes)


PADDED_END = {"strides": [2, 2], "output_padding": [1, 1]}


def constant_product(weight):
    builder = Builder(21)
    operands = [add(builder, stored(4, 8, kind=q("int8", axis=0))), add(builder, stored(8, 6, kind=weight))]
    product = builder.dequantise(builder.quantise(builder.node("MatMul", operands), q("int8")), q("int8"))
    builder.output(builder.node("Add", [product, add(builder, fed(4, 6))]))
    return builder.model()


def grouped_upsampling(groups):
    weight = stored(groups, 2, 3, 3, kind=q("int8", axis=1))
    return op("ConvTranspose", fed(1, groups, 8, 8, kind=q("uint8")), weight, group=groups)


def upsampling_conv(length):
    return op("ConvTranspose", fed(1, 8, length), stored(8, 8, 2), strides=[2], output_padding=[1])


def matmul(data, weight, batch=1):
    return op("MatMul", fed(batch, 4, 32, kind=data), stored(32, 8, kind=weight))


def layer_norm(gamma):
    return op("LayerNormalization", fed(1, 4, 8, kind=U16), stored(8, kind=gamma))


def nbits(bits=4, block=32, depth=64, leading=(1, 2), data="float32", extras=(), scales=stored):
    blocks = -(-depth // block)
    operands = [fed(*leading, depth, kind=data), stored(8, blocks, block * bits // 8, kind="uint8"), scales(8, blocks)]
    sizes = {"K": depth, "N": 8, "bits": bits, "block_size": block}
    return op("MatMulNBits", *operands, *extras, outputs=[("float32", [*leading, 8])], domain=MICROSOFT, **sizes)


def resize(scales=(1, 1, 2, 2), **attributes):
    return op("Resize", fed(*[2, 2, 5, 5, 5][: len(scales)]), None, given(scales), **attributes)


def qlinear(op_type, data, weight, scales=()):
    scalar = [given(0.02), given(128, "uint8")]
    encoding = [given(np.full(scales, 0.02)), given(np.full(scales, 128), "uint8")]
    return op(op_type, fed(*data, kind="uint8"), *scalar, stored(*weight, kind="uint8"), *encoding, *scalar)


def nms(most, classes=1):
    operands = fed(1, 6, 4), fed(1, classes, 6), given([most], "int64")
    return op("NonMaxSuppression", *operands, outputs=[("int64", [3 * classes, 3])])


def stft(step):
    return op("STFT", fed(1, 16, 1), step, None, given(8, "int64"), outputs=[("float32", [1, 3, 5, 2])])


def lstm(**attributes):
    return op("LSTM", fed(1, 1, 4), stored(1, 16, 4), stored(1, 16, 4), hidden_size=4, **attributes)


def attention(mask):
    return op("Attention", *[fed(1, 2, 4, 8)] * 3, fed(4, 4, kind=mask), opset=23)


def rotary(positions):
    operands = [fed(1, 2, 3, 8), stored(16, 4), stored(16, 4), positions]
    return op("RotaryEmbedding", *operands, outputs=[("float32", [1, 2, 3, 8])], opset=23)


class Case(NamedTuple):
    model: object
    outcome: str
    says: str = ""
    soc: int = 60
    options: tuple = ()


U8, S8, U16, S16, S32 = map(q, ("uint8", "int8", "uint16", "int16", "int32"))
BLOCKS, ROW_BLOCKS = (q("int4", axis=axis, block_size=16) for axis in (0, 1))
OPTIMISED = (("enable_block_quant_weight_optimization", "1"),)
IMAGE, VECTOR = fed(1, 4, 6, 6), stored(4)

CASES = {
    "conv": Case(conv(), "npu"),
    "conv without float": Case(conv(), "fails", "QCS6490 has no float support", NO_FLOAT),
    "quantised conv": Case(conv(q("uint8", 5), q("int8", axis=0), stored(8, kind=S32)), "npu", soc=NO_FLOAT),
    "asymmetric channels": Case(conv(U8, q("int8", 1, axis=0)), "fails", "'WeightSymmetric': True"),
    "channel axis": Case(conv(U8, q("int8", axis=1)), "cpu", "along axis 1; accepted: 0"),
    "signed 16 bits": Case(conv(S16, U8), "fails", "weight_type=QuantType.QInt8"),
    "16 by 16 bits": Case(conv(U16, S16), "npu"),
    "16 by 16 bits on v69": Case(conv(U16, S16), "fails", "needs HTP v73", V69),
    "4 bits with a bias": Case(conv(U8, q("int4"), stored(8, kind=S32)), "fails", "per_channel=True"),
    "dilated SAME": Case(conv(dilations=[2, 2], auto_pad="SAME_UPPER"), "fails", "explicit pads"),
    "negative padding": Case(conv(strides=[6, 6], auto_pad="SAME_UPPER"), "fails", "negative padding"),
    "strided and dilated": Case(conv(strides=[2, 2], dilations=[2, 2]), "npu"),
    "the same, depthwise": Case(conv(group=8, strides=[2, 2], dilations=[2, 2]), "fails", "either, but not both"),
    "the same, at 16 bits": Case(conv(U16, S8, strides=[2, 2], dilations=[2, 2]), "fails", "16-bit Conv"),
    "depthwise stride 4": Case(conv(U8, S8, group=8, strides=[4, 4]), "npu"),
    "depthwise stride 5": Case(conv(U8, S8, group=8, strides=[5, 5]), "fails", "strides up to 2"),
    "dilated transpose": Case(op("ConvTranspose", IMAGE, stored(4, 4, 2, 2), dilations=[2, 2]), "cpu", "all 1"),
    "output padding": Case(upsampling_conv(5), "npu"),
    "output padding past a tile": Case(upsampling_conv(4), "fails", "past its last computed tile"),
    "the same, into one 8-bit channel": Case(
        op("ConvTranspose", fed(1, 8, 8, 8, kind=U8), stored(8, 1, 2, 2, kind=U8), **PADDED_END),
        "npu",
    ),
    "fewer scales than groups": Case(grouped_upsampling(3), "fails", "fewer scales than groups"),
    "as many scales as groups": Case(grouped_upsampling(2), "npu"),
    "depthwise, one axis halved": Case(conv(group=8, strides=[1, 2]), "fails", "stride 2 on one axis", V68),
    "depthwise, both axes halved": Case(conv(group=8, strides=[2, 2]), "npu", "", V68),
    "depth into one channel": Case(op("DepthToSpace", fed(1, 16, 2, 2), blocksize=4, mode="CRD"), "fails", "by 4", V68),
    "blocks in a 1x1 conv": Case(op("Conv", fed(1, 32, 4, 4, kind=U16), stored(8, 32, 1, 1, kind=ROW_BLOCKS)), "npu"),
    "blocks in a 3x3 conv": Case(
        op("Conv", fed(1, 32, 4, 4, kind=U16), stored(8, 32, 3, 3, kind=ROW_BLOCKS)), "fails", "only in a 1x1 Conv"
    ),
    "QLinearConv": Case(qlinear("QLinearConv", (1, 4, 6, 6), (8, 4, 1, 1), [8]), "npu"),
    "QLinearMatMul by channel": Case(qlinear("QLinearMatMul", (2, 4), (4, 8), [8]), "cpu", "QuantFormat.QDQ"),
    "matmul of rank 5": Case(op("MatMul", fed(1, 2, 2, 3, 8), stored(8, 4)), "cpu", "rank 5"),
    "shared weight at rank 5": Case(op("MatMul", fed(1, 2, 2, 3, 8), stored(1, 8, 4)), "fails", "shared across"),
    "blocks": Case(matmul(U16, BLOCKS), "npu"),
    "blocks at 8 bits": Case(matmul(U8, BLOCKS), "cpu", "activations to 16 bits"),
    "blocks in a batch": Case(matmul(U16, BLOCKS, batch=2), "fails", "batch of more than one"),
    "blocks without float": Case(matmul(U16, BLOCKS), "cpu", "needs floating point", 68),
    "optimised blocks": Case(matmul(U16, BLOCKS), "npu", "", 68, OPTIMISED),
    "signed activations": Case(op("MatMul", fed(1, 3, 8, kind=S16), fed(1, 8, 4, kind=S16)), "npu"),
    "the same, batched": Case(op("MatMul", fed(2, 3, 8, kind=S16), fed(2, 8, 4, kind=S16)), "fails", "QUInt16"),
    "constant rows by channel": Case(constant_product(q("int8")), "npu"),
    "both by channel": Case(constant_product(q("int8", axis=1)), "fails", "both inputs of MatMul"),
    "gemm alpha": Case(op("Gemm", fed(3, 8), stored(8, 4), alpha=0.5), "cpu", "multiply the weight by alpha"),
    "gemm matrix bias": Case(op("Gemm", fed(3, 8), stored(8, 4), stored(3, 4)), "npu"),
    "the same, quantised": Case(
        op("Gemm", fed(3, 8, kind=U8), stored(8, 4, kind=U8), stored(3, 4, kind=S32)), "cpu", "accepted: [4] or [1, 4]"
    ),
    "einsum": Case(op("Einsum", fed(2, 3, 4), fed(2, 5, 4), equation="bid,bjd->bij"), "npu"),
    "outer product": Case(op("Einsum", fed(3), fed(4), equation="i,j->ij"), "cpu", "MatMul and Transpose"),
    "2 bits": Case(nbits(bits=2), "npu"),
    "nbits on v68": Case(nbits(), "cpu", "needs fp16", V68),
    "nbits on a v68 with fp16": Case(nbits(), "npu", "", V68_WITH_FP16),
    "optimised nbits on v68": Case(nbits(data=U16), "npu", "", V68, OPTIMISED),
    "nbits of rank 2": Case(nbits(leading=(2,)), "cpu", "[batch, tokens, K]"),
    "nbits with a part block": Case(nbits(depth=48), "cpu", "block_size=16"),
    "nbits of uint8": Case(nbits(data=U8), "cpu", "QuantType.QUInt16"),
    "nbits with float zeros": Case(nbits(extras=[stored(8, 2)]), "cpu", "packed uint8"),
    "nbits with g_idx": Case(nbits(extras=[None, given([0] * 32 + [1] * 32, "int32")]), "cpu", "desc_act"),
    "nbits with fed scales": Case(nbits(scales=fed), "fails", "must be constant"),
    "unsigned gamma": Case(layer_norm(U8), "npu"),
    "signed gamma": Case(layer_norm(S8), "cpu", "quantise the scale to uint8"),
    "gamma by channel": Case(layer_norm(q("uint8", axis=0)), "fails", "per_channel=False"),
    "two normalised axes": Case(op("LayerNormalization", fed(2, 3, 4), stored(3, 4), axis=1), "cpu", "the last axis"),
    "instance norm on v68": Case(op("InstanceNormalization", IMAGE, VECTOR, VECTOR), "fails", "needs fp16", V68),
    "the same, with fp16": Case(op("InstanceNormalization", IMAGE, VECTOR, VECTOR), "npu", "", V68_WITH_FP16),
    "fed statistics": Case(op("BatchNormalization", IMAGE, VECTOR, VECTOR, fed(4), VECTOR), "cpu", "mean must be"),
    "even LRN": Case(op("LRN", IMAGE, size=2), "fails", "CPU kernel for LRN"),
    "3-D max pool": Case(op("MaxPool", fed(1, 2, 4, 4, 4), kernel_shape=[2, 2, 2]), "cpu", "rank 5"),
    "ceil mode": Case(op("MaxPool", IMAGE, kernel_shape=[1, 1], strides=[2, 2], ceil_mode=1), "npu"),
    "ceil mode from opset 22": Case(
        op("MaxPool", IMAGE, kernel_shape=[1, 1], strides=[2, 2], ceil_mode=1, opset=22), "fails", "last window"
    ),
    "skipping pool on v68": Case(op("MaxPool", IMAGE, kernel_shape=[1, 1], strides=[2, 2]), "fails", "float16", V68),
    "dilated 8-bit pool": Case(
        op("AveragePool", fed(1, 4, 6, 6, kind=U8), kernel_shape=[2, 2], dilations=[2, 2]), "fails", "QLinearAverage"
    ),
    "1-D with aligned corners": Case(
        resize((1, 1, 2), coordinate_transformation_mode="align_corners", nearest_mode="floor"), "fails", "prefer_ceil"
    ),
    "nearest": Case(resize(coordinate_transformation_mode="asymmetric", nearest_mode="floor"), "npu"),
    "nearest, rounded": Case(resize(coordinate_transformation_mode="asymmetric"), "cpu", "accepted: floor"),
    "nearest in bfloat16": Case(resize(), "fails", "htp_bf16_enable", BF16, (("htp_bf16_enable", "1"),)),
    "inexact cubic": Case(resize((1, 1, 1.5, 1.5), mode="cubic"), "cpu", "sizes instead of scales"),
    "channels resized": Case(resize((1, 2, 2, 1), mode="linear"), "cpu", "channels-first"),
    "the same, on neither": Case(resize((1, 2, 2, 2), mode="linear"), "fails", "CPU kernel for Resize"),
    "3-D grid": Case(op("GridSample", fed(1, 2, 3, 3, 3), fed(1, 2, 2, 2, 3)), "fails", "QuantType.QUInt8"),
    "suppression": Case(nms(3), "npu"),
    "several classes": Case(nms(3, 2), "fails", "several images or classes", V68),
    "several classes, with fp16": Case(nms(3, 2), "npu", "", V68_WITH_FP16),
    "more boxes than there are": Case(nms(7), "cpu", "accepted: 1 to 6"),
    "stft": Case(stft(given(4, "int64")), "npu"),
    "fed frame step": Case(stft(fed(kind="int64")), "fails", "frame_step must be constant"),
    "lstm": Case(lstm(), "npu"),
    "lstm without float": Case(lstm(), "fails", "floating point", 68),
    "symbolic gru": Case(
        op("GRU", fed(1, "batch", 4), stored(1, 12, 4), stored(1, 12, 4), hidden_size=4), "fails", "is not static"
    ),
    "named activations": Case(lstm(activations=["Sigmoid", "Tanh", "Tanh"]), "cpu", "drop the attribute"),
    "additive mask": Case(attention("float32"), "npu"),
    "bool mask": Case(attention("bool"), "cpu", "additive mask"),
    "fed positions": Case(rotary(fed(1, 3, kind="int64")), "npu"),
    "stored positions": Case(rotary(given([[0, 1, 2]], "int64")), "cpu", "position_ids are constant"),
}

GPU_CASES = {
    "conv": Case(conv(), "npu"),
    "3-D conv": Case(op("Conv", fed(1, 2, 4, 4, 4), stored(2, 2, 1, 1, 1)), "fails", "three spatial axes"),
    "lstm": Case(lstm(), "unknown", "no upstream test"),
    "nbits of rank 2": Case(nbits(leading=(2,)), "npu"),
    "8 bits": Case(nbits(bits=8), "cpu", "bits=4"),
    "large blocks": Case(nbits(block=64), "cpu", "block_size=32"),
    "symmetric zeros": Case(nbits(extras=[given([[0x88]] * 8, "uint8")]), "npu"),
    "asymmetric zeros": Case(nbits(extras=[given([[0x87]] * 8, "uint8")]), "cpu", "is_symmetric=True"),
    "suppression": Case(nms(3), "cpu", "not implemented for the GPU"),
    "rotary": Case(rotary(fed(1, 3, kind="int64")), "cpu", "only for HTP"),
}


def predict(case, backend):
    """The outcome, and all that the user is told."""
    placement = place(load_graph(case.model), make_target(backend, soc=case.soc, ep_options=dict(case.options)))
    refusals = [*placement.refusals.values(), *(failure.refusal for failure in placement.failures)]
    told = " | ".join(f"{why.reason}: {why.remedy}" for why in refusals if why.cause != IO_OFFLOAD)
    return "unknown" if placement.unknown_nodes else outcome(placement, oracle.Verdict())[0], told


@pytest.mark.parametrize(
    ("backend", "case"),
    [pytest.param("qnn-htp", case, id=name) for name, case in CASES.items()]
    + [pytest.param("qnn-gpu", case, id=f"gpu {name}") for name, case in GPU_CASES.items()],
)
def test_the_verdict_names_the_cause_and_the_cure(backend, case):
    predicted, told = predict(case, backend)
    assert predicted == case.outcome
    assert case.says in told if case.says else not told


@pytest.mark.compiler
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_compiler_agrees(case):
    assert oracle.ask(case.model, soc=case.soc, ep_options=dict(case.options)).outcome == case.outcome


@pytest.mark.compiler
@pytest.mark.parametrize("case", GPU_CASES.values(), ids=GPU_CASES)
def test_the_providers_gpu_checks_refuse_the_same(case):
    assert (oracle.ask(case.model, backend="gpu").outcome == "cpu") == (case.outcome == "cpu")
