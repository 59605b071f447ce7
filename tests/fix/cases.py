"""A model for every fix: one that the target refuses or gets wrong, and that this fix must mend."""

import re
from typing import NamedTuple

import numpy as np
import onnx

from qnnlint.qnn.catalogue import DEFECTS
from tests.helpers import parse
from tools import defects

MIDDLE = np.uint8(128)


class Case(NamedTuple):
    fix: str
    body: str
    constants: dict
    opset: int = 21
    unsafe: bool = False
    feeds: dict | None = None
    ranges: dict | None = None
    soc: int = 60

    def model(self):
        model = parse(f'<ir_version: 10, opset_import: ["": {self.opset}, "com.microsoft": 1]> g {self.body}')
        for name, elements in self.constants.items():
            array = np.asarray(elements)
            wide = array.dtype == np.float64 and not isinstance(elements, np.generic)
            model.graph.initializer.append(onnx.numpy_helper.from_array(array.astype("f") if wide else array, name))
        return model


def case(fix, body, *, opset=21, unsafe=False, feeds=None, ranges=None, soc=60, **constants):
    return Case(fix, body, constants, opset, unsafe, feeds, ranges, soc)


def one(fix, ins, outs, call, **options):
    """One node, whose results are called y and z."""
    outs = re.split(r"(?<=]) ", outs)
    names = ["y", "z"][: len(outs)]
    declared = ", ".join(f"{kind} {name}" for kind, name in zip(outs, names, strict=True))
    return case(fix, f"({ins}) => ({declared}) {{ {', '.join(names)} = {call} }}", **options)


def unary(fix, call, **options):
    return one(fix, "float[4,16] x", "float[4,16]", call, **options)


def normal(*shape):
    return np.random.default_rng(len(shape)).normal(size=shape).astype("f")


def codes(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(1).integers(limits.min, limits.max, shape, dtype)


def inside(fix, six, call, out=None, **options):
    """An op on a rank-6 view of a flat input, between Reshapes."""
    out = out or six
    body = f"""(float[{np.prod(six)}] x) => (float[{np.prod(out)}] y) {{
        a = Reshape(x, six)  b = {call}  c = Reshape(b, flat)  y = Neg(c) }}"""
    return case(fix, body, six=six, flat=[-1], **options)


def quantised(fix, shape, call, out=None, zero=MIDDLE, step=1 / 32, before="", **options):
    """An op between quantised activations."""
    body = f"""(float{shape} x) => (float{out or shape} y) {{
        q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)  {before}
        b = {call}
        r = QuantizeLinear(b, s, z)  y = DequantizeLinear(r, s, z) }}"""
    return case(fix, body, s=step, z=zero, **options)


def rms_norm(fix, ending, **options):
    body = f"""(float[1,8,64] x) => (float[1,8,64] y) {{
        p = Pow(x, two)  m = ReduceMean(p, last)  e = Add(m, eps)  r = Sqrt(e)  {ending} }}"""
    return case(fix, body, two=2.0, last=[-1], eps=1e-6, **options)


FINE = {"zero": np.uint16(32768), "step": 1 / 4096}
SIX = [2, 3, 2, 2, 3, 2]
IMAGE = "float[1,4,9,9] x"
INTEGERS = {"x": np.arange(-32, 32, dtype="int32").reshape(4, 16) * 1021}
BYTES = {"x": codes("uint8", 4, 16)}
WIDE = {"x": normal(4, 16) * 3}
MS = "com.microsoft."

ELEMENTWISE = [
    case("lower-mish", "(float[4,16] x) => (float[4,16] y) { a = Neg(x)  b = Mish(a)  y = Abs(b) }"),
    unary("lower-softsign", "Softsign(x)"),
    unary("lower-hyperbolic", "Cosh(x)"),
    unary("lower-hyperbolic", "Sinh(x)", feeds={"x": normal(4, 16) / 500}),
    unary("lower-inverse-sine", "Asin(x)", feeds={"x": np.linspace(-1, 1, 64, dtype="f").reshape(4, 16)}),
    unary("lower-inverse-sine", "Acos(x)"),
    unary("lower-inverse-hyperbolic", "Asinh(x)", feeds={"x": normal(4, 16) * 1000}),
    unary("lower-inverse-hyperbolic", "Acosh(x)"),
    unary("lower-inverse-hyperbolic", "Atanh(x)"),
    unary("lower-celu", "Celu<alpha=2.0>(x)"),
    unary("lower-shrink", "Shrink<bias=0.25>(x)"),
    unary("approximate-erf", "Erf(x)", unsafe=True, feeds=WIDE),
    unary("lower-mod", "Mod<fmod=1>(x, k)", k=0.75),
    one("lower-clip", "float[4,16] x, float low", "float[4,16]", "Clip(x, low)"),
    inside("lower-prelu", SIX, "PRelu(a, k)", k=normal(2)),
    one(
        "lower-is-inf",
        "float[4] x",
        "bool[4]",
        "IsInf(x)",
        unsafe=True,
        feeds={"x": np.array([np.inf, 0, -np.inf, 9e3], "f")},
    ),
    inside("chain-operands", SIX, "Mean(a, k, a)", k=normal(2)),
    one("lower-neg", "int32[4,16] x", "int32[4,16]", "Neg(x)", feeds=INTEGERS),
    one("lower-sign", "int64[4,16] x", "int64[4,16]", "Sign(x)", ranges={"x": (-3, 3)}),
    one(
        "count-from-start",
        "float[4,16] x, int64[4,3] i",
        "float[4,3]",
        "GatherElements<axis=1>(x, i)",
        ranges={"i": (-16, 15)},
    ),
    case(
        "look-up-zero",
        """(float[4,16] x) => (float[4,16] y) { q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)
        b = Log(a)  r = QuantizeLinear(b, t, top)  y = DequantizeLinear(r, t, top) }""",
        s=6e-5,
        z=np.uint16(0),
        t=3.4e-4,
        top=np.uint16(61400),
        feeds={"x": normal(4, 16).clip(0)},
    ),
    case(
        "scale-magnitude",
        """(float[4,16] x, float[4,16] w) => (float[4,16] y) {
        a = Pow(x, two)  b = Pow(w, two)  c = Add(a, b)  y = Sqrt(c) }""",
        two=2.0,
        feeds={"x": normal(4, 16) * np.float32(1e-4), "w": -np.zeros((4, 16), "f")},
    ),
    case(
        "merge-log-softmax",
        "(float[4,16] x) => (float[4,16] y) { p = Softmax(x)  y = Log(p) }",
        ranges={"x": (-20, 20)},
    ),
    one("lower-pow", "int32[4,16] x", "int32[4,16]", "Pow(x, k)", k=np.int32(3), ranges={"x": (-99, 99)}),
    one("lower-bitwise-not", "int32[4,16] x", "int32[4,16]", "BitwiseNot(x)", feeds=INTEGERS),
    one("lower-bitwise", "int32[4,16] x", "int32[4,16]", "BitwiseXor(x, k)", k=np.int32(-77777), feeds=INTEGERS),
    one("lower-bitwise", "uint8[4,16] x", "uint8[4,16]", "BitwiseOr(x, k)", k=np.uint8(165), feeds=BYTES),
    one(
        "lower-bit-shift",
        "uint8[4,16] x",
        "uint8[4,16]",
        'BitShift<direction="LEFT">(x, k)',
        k=np.uint8(3),
        feeds=BYTES,
    ),
]

TYPES_AND_RANKS = [
    inside("lower-tan", SIX, "Tan(a)", ranges={"x": (-1, 1)}),
    one("drop-dropout", "float[4,16] x", "float[4,16]", "Dropout(x)"),
    one("cast-exponent", "float[4,16] x, int32[16] k", "float[4,16]", "Pow(x, k)", ranges={"x": (0.5, 2), "k": (0, 3)}),
    one("cast-in-narrow-steps", "uint32[4,16] x", "float16[4,16]", "Cast<to=10>(x)", unsafe=True),
    case(
        "fold-constant",
        "(float[8] x) => (float[8] y) { a = DequantizeLinear(w, s)  b = Cosh(a)  y = Mul(x, b) }",
        w=codes("int8", 8),
        s=0.01,
    ),
    case(
        "end-in-reshape",
        "(float[1,4,9,9] x) => (int64[1,3,9,9] y) { c = Conv(x, w)  m = Greater(c, t)"
        "  n = Cast<to=6>(m)  y = Cast<to=7>(n) }",
        w=normal(3, 4, 1, 1),
        t=-1.0,
    ),
    one("pad-outside", IMAGE, "float[1,2,12,12]", "Conv<pads=[3,3,1,1]>(x, w)", w=normal(2, 4, 2, 2)),
    one("widen-to-int32", "uint8[4,16] x", "uint8[4,16]", "Add(x, k)", k=np.uint8(200), feeds=BYTES),
    one("widen-to-int32", "bool[16] x, bool[16] w", "bool[16]", "Equal(x, w)"),
    one("widen-to-float", "uint8[4,16] x", "uint8[6,16]", "Pad(x, p)", p=[1, 0, 1, 0], feeds=BYTES),
    one("narrow-int64", "int64[4,16] x", "int64[16,4]", "Transpose(x)"),
    one(
        "cast-in-steps",
        "float[4,16] x",
        "int64[4,16]",
        "Cast<to=7>(x)",
        feeds={"x": np.arange(-32, 32, dtype="f").reshape(4, 16) * 0.75},
    ),
    one("cast-in-steps", "bool[4,16] x", "int64[4,16]", "Cast<to=7>(x)"),
    one("narrow-float64", "double[4,16] x", "double[4,16]", "Mul(x, k)", k=np.float64(3), unsafe=True),
    case(
        "widen-to-float32", "(float[8] x) => (float[8] y) { a = Cast<to=16>(x)  b = Transpose(a)  y = Cast<to=1>(b) }"
    ),
    inside("fold-reshape", SIX, "Tanh(a)"),
    one("narrow-interface", "double[4,16] x", "double[4,16]", "Tanh(x)", unsafe=True),
    one("narrow-interface", f"float{SIX} x", f"float{SIX}", "Tanh(x)", unsafe=True),
    one("narrow-unsigned", "uint32[4,16] x", "uint32[4,16]", "Add(x, x)", unsafe=True),
    one(
        "integers-as-float",
        "int32[8] x, int32[8] k",
        "int32[8]",
        "Pow(x, k)",
        unsafe=True,
        ranges={"x": (1, 4), "k": (0, 3)},
    ),
    one("fold-unary", "float[2,2,2,2,4] x", "float[2,2,2,2,4]", "Tanh(x)"),
    inside("fold-broadcast", SIX, "Mul(a, k)", k=normal(2, 1, 2, 1, 3, 1)),
    inside("fold-softmax", SIX, "Softmax<axis=1>(a)"),
    inside("fold-around-axis", SIX, "Concat<axis=2>(a, a)", [2, *SIX]),
    inside("fold-cum-sum", SIX, "CumSum(a, k)", k=4),
    inside("fold-transpose", SIX, "Transpose<perm=[5,3,1,4,0,2]>(a)"),
    inside("fold-reduction", SIX, "ReduceMax(a, k)", [2, 2, 2, 2], k=[1, 4]),
    inside("fold-mat-mul", SIX, "MatMul(a, k)", k=normal(3, 1, 1, 2, 2)),
    inside("lower-slice", SIX, "Slice(a, k, e, k, back)", [2, 2, 2, 2, 3, 2], k=[1], e=[-9], back=[-1]),
    inside("lower-tile", SIX, "Tile(a, k)", [6, *SIX], k=[1, 2, 1, 1, 3, 1]),
    inside("lower-split", SIX, "Sub(m, n)", [1, *SIX[1:]])._replace(
        body="(float[144] x) => (float[72] y) { a = Reshape(x, six)  m, n = Split<num_outputs=2>(a)"
        "  b = Sub(m, n)  y = Reshape(b, flat) }"
    ),
    case(
        "fold-empty-result",
        "(float[4,8] x) => (float[4,8] y) { a = Slice(x, k, k)  b = Concat<axis=0>(a, x)  y = Relu(b) }",
        k=[2],
    ),
    one("drop-empty-operands", "float[4,0] e, float[4,8] x", "float[4,16]", "Concat<axis=1>(x, e, x)"),
    case(
        "fold-empty-operands",
        "(float[4,0] e, float[4,8] x) => (float[4,8] y) { a = ReduceSum(e, k)  y = Add(x, a) }",
        k=[1],
    ),
]

REDUCTIONS = [
    case("plain-top-k", "(float[2,8,2,2,3] x) => (float[2,3,2,2,3] y) { y, z = TopK<axis=1, largest=0>(x, k) }", k=[3]),
    one("lower-reduction", "float[4,16] x", "float[4,1]", "ReduceL1(x, k)", k=[1]),
    one("lower-reduction", "float[4,16] x", "float[16]", "ReduceSumSquare<axes=[0], keepdims=0>(x)", opset=11),
    one("lower-reduction", "float[4,16] x", "float[4,1]", "ReduceLogSum(x, k)", k=[-1]),
    one("lower-reduce-prod", "float[3,4,7] x", "float[1,4,1]", "ReduceProd(x, k)", k=[0, 2], ranges={"x": (0.5, 1.5)}),
    unary("lower-hardmax", "Hardmax<axis=0>(x)"),
    one("lower-hardmax", "float[2,3,4] x", "float[2,3,4]", "Hardmax(x)", opset=11),
    one("plain-arg-max", "int32[4,16] x", "int64[4,1]", "ArgMax<axis=1, select_last_index=1>(x)"),
    case(
        "plain-arg-max",
        "(float[1,4,9,9] x) => (int64[1,1,9,9] y) { c = Conv(x, w)  y = ArgMax<axis=1>(c) }",
        w=normal(3, 4, 1, 1),
    ),
    unary("lower-cum-sum", "CumSum<exclusive=1, reverse=1>(x, k)", k=1),
    case(
        "reduce-under-mask",
        "(float[9,9] x) => (int64[2,1] y) { m = Greater(x, t)  n = NonZero(m)  y = ReduceMax(n, k) }",
        t=1.5,
        k=[1],
        unsafe=True,
    ),
]

INDEXING = [
    one(
        "lower-gather-nd",
        "float[2,5,3] x, int64[2,2,1] k",
        "float[2,2,3]",
        "GatherND<batch_dims=1>(x, k)",
        ranges={"k": (-5, 4)},
    ),
    inside("lower-gather-elements", SIX, "GatherElements<axis=4>(a, k)", k=np.arange(144).reshape(SIX) % 5 - 2),
    one(
        "lower-depth-to-space",
        "uint8[1,8,2,3] x",
        "uint8[1,2,4,6]",
        'DepthToSpace<blocksize=2, mode="CRD">(x)',
        ranges={"x": (0, 255)},
    ),
    one("gather-as-slice", "bool[1,8] x", "bool[1,1,8]", "GatherND(x, k)", k=[[[[0, n] for n in range(8)]]]),
    one(
        "lower-scatter", "float[5,3] x, float[2,3] u", "float[5,3]", 'ScatterND<reduction="max">(x, k, u)', k=[[4], [1]]
    ),
    unary("lower-trilu", "Trilu<upper=0>(x, k)", k=2),
    one("lower-trilu", "float[2,5,5] x, int64 k", "float[2,5,5]", "Trilu(x, k)", ranges={"k": (1, 2)}),
    one("lower-one-hot", "int64[6] x, float[2] v", "float[5,6]", "OneHot<axis=0>(x, k, v)", k=5),
    one("lower-pad", "float[4,16] x", "float[7,17]", 'Pad<mode="wrap">(x, k)', k=[1, 0, 2, 1]),
    unary("lower-reverse-sequence", "ReverseSequence<batch_axis=0, time_axis=1>(x, k)", k=[1, 16, 5, 9]),
    one("lower-compress", "float[4,16] x", "float[?,16]", "Compress<axis=0>(x, k)", k=[True, False, True, True]),
    one("lower-centre-crop-pad", "float[4,16] x", "float[7,9]", "CenterCropPad(x, k)", k=[7, 9]),
    case("fold-shape-op", "(float[4,4] x) => (float[4,4] y) { e = EyeLike<k=1>(x)  y = Add(x, e) }"),
]

LAYERS = [
    one(
        "lower-gemm",
        "float[4,16] x",
        "float[4,8]",
        "Gemm<alpha=0.5, beta=2.0, transB=1>(x, w, c)",
        w=normal(8, 16),
        c=normal(8),
    ),
    one(
        "lower-gemm", "float[16,4] x, float[4,8] c", "float[4,8]", "Gemm<alpha=2.0, transA=1>(x, w, c)", w=normal(16, 8)
    ),
    one("lower-integer-mat-mul", "int32[4,16] x", "int32[4,3]", "MatMul(x, w)", w=codes("int8", 16, 3).astype("int32")),
    one("lower-einsum", "float[2,3,4] x, float[5,4,2] w", "float[5,3]", 'Einsum<equation="bij,kjb->ki">(x, w)'),
    one("lower-einsum", "float[2,4,4] x", "float[2,4]", 'Einsum<equation="...ii->...i">(x)'),
    one("lower-pool", IMAGE, "float[1,4,7,7]", "MaxPool<kernel_shape=[3,3], dilations=[2,2], pads=[1,1,1,1]>(x)"),
    one(
        "lower-pool",
        IMAGE,
        "float[1,4,4,4]",
        "AveragePool<kernel_shape=[2,2], dilations=[3,3], strides=[2,2], pads=[1,1,0,0]>(x)",
    ),
    one("lower-pool", "float[1,2,4,6,6] x", "float[1,2,2,3,3]", "MaxPool<kernel_shape=[2,2,2], strides=[2,2,2]>(x)"),
    one(
        "lower-max-pool-indices",
        IMAGE,
        "float[1,4,5,5] int64[1,4,5,5]",
        "MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)",
    ),
    one("lower-global-pool", IMAGE, "float[1,4,1,1]", "GlobalLpPool(x)"),
    one("lower-resize", IMAGE, "float[1,4,13,4]", 'Resize<mode="linear", antialias=1>(x, , , k)', k=[1, 4, 13, 4]),
    one("lower-resize", IMAGE, "float[1,4,15,15]", 'Resize<mode="linear">(x, , k)', k=[1, 1, 1.7, 1.7]),
    one("lower-resize", IMAGE, "float[1,4,14,14]", 'Resize<nearest_mode="ceil">(x, , , k)', k=[1, 4, 14, 14]),
    one("drop-idle-dilation", IMAGE, "float[1,4,9,7]", "MaxPool<kernel_shape=[1,3], dilations=[2,1]>(x)"),
    one("undilate-kernel", IMAGE, "float[1,2,13,13]", "ConvTranspose<dilations=[2,2]>(x, w)", w=normal(4, 2, 3, 3)),
    one(
        "lower-conv-transpose",
        f"{IMAGE}, float[4,1,2,2] w",
        "float[1,2,19,19]",
        "ConvTranspose<dilations=[2,2], strides=[2,2], group=2>(x, w)",
    ),
    one(
        "lower-conv",
        "float[1,2,3,3,3,3] x",
        "float[1,3,2,2,2,2]",
        "Conv(x, w)",
        w=normal(3, 2, 2, 2, 2, 2),
        unsafe=True,
    ),
    one(
        "pad-unevenly",
        "float[1,4,128] x",
        "float[1,4,128]",
        "Conv<pads=[36,36], dilations=[12]>(x, w)",
        w=normal(4, 4, 7),
    ),
    one("lower-batch-norm", f"{IMAGE}, float[4] g, float[4] v", "float[1,4,9,9]", "BatchNormalization(x, g, g, g, v)"),
    one("lower-group-norm", "float[1,4,2,3,3] x", "float[1,4,2,3,3]", "InstanceNormalization(x, g, g)", g=normal(4)),
    one(
        "lower-layer-norm",
        "float[2,3,8] x",
        "float[2,3,8] float[2,1,1]",
        "LayerNormalization<axis=1>(x, g)",
        g=normal(3, 8),
    ),
    one("lower-mean-variance-norm", IMAGE, "float[1,4,9,9]", "MeanVarianceNormalization(x)", opset=11),
    unary("lower-lp-norm", "LpNormalization<p=1>(x)"),
]

FUSED = [
    inside("unfuse-mat-mul", SIX, MS + "FusedMatMul<transB=1, alpha=0.5>(a, k)", k=normal(2, 2, 2)),
    one(
        "unfuse-conv",
        IMAGE,
        "float[1,2,7,7]",
        MS + 'FusedConv<activation="Clip", activation_params=[0.0, 6.0]>(x, w)',
        w=normal(2, 4, 3, 3),
    ),
    one(
        "unfuse-gemm",
        "float[4,16] x",
        "float[4,8]",
        MS + 'FusedGemm<activation="LeakyRelu", activation_alpha=0.2>(x, w)',
        w=normal(16, 8),
    ),
    unary("unfuse-gelu", MS + "FastGelu(x, c)", c=normal(16), feeds=WIDE),
    unary("unfuse-gelu", MS + "BiasGelu(x, c)", c=normal(16), opset=14),
    one(
        "unfuse-skip-norm",
        "float[1,4,16] x, float[1,4,16] k",
        "float[1,4,16]",
        MS + "SkipLayerNormalization(x, k, g, g)",
        g=normal(16),
    ),
    one(
        "unfuse-skip-norm",
        "float[1,4,16] x",
        "float[1,4,16]",
        MS + "SkipSimplifiedLayerNormalization(x, x, g)",
        g=normal(16),
        feeds={"x": normal(1, 4, 16) * 900},
    ),
    one(
        "unfuse-embedding",
        "int32[1,6] x",
        "float[1,6,8] int32[1]",
        MS + "EmbedLayerNormalization(x, , w, p, , g, g)",
        w=normal(30, 8),
        p=normal(9, 8),
        g=normal(8),
    )._replace(body=f"(int32[1,6] x) => (float[1,6,8] y) {{ y, z = {MS}EmbedLayerNormalization(x, , w, p, , g, g) }}"),
    one(
        "unfuse-attention",
        "float[1,6,8] x, int32[1,6] mask",
        "float[1,6,8]",
        MS + "Attention<num_heads=2>(x, w, c, mask)",
        w=normal(8, 24) / 3,
        c=normal(24),
    ),
    one(
        "unfuse-attention",
        "float[1,6,8] x",
        "float[1,6,8]",
        MS + "MultiHeadAttention<num_heads=2, unidirectional=1>(x, x, x)",
    ),
]

SEQUENCES = [
    one(
        "unroll-recurrence",
        "float[3,2,4] x",
        "float[3,1,2,5] float[1,2,5]",
        "RNN<hidden_size=5>(x, w, r, , n)",
        w=normal(1, 5, 4),
        r=normal(1, 5, 5) / 2,
        n=np.array([3, 2], "int32"),
    ),
    one(
        "unroll-recurrence",
        "float[3,2,4] x",
        "float[3,2,2,3]",
        'GRU<hidden_size=3, direction="bidirectional", clip=1.5>(x, w, r, b)',
        w=normal(2, 9, 4),
        r=normal(2, 9, 3),
        b=normal(2, 18),
    ),
    one(
        "unroll-recurrence",
        "float[3,2,4] x",
        "float[3,1,2,3]",
        'LSTM<hidden_size=3, activations=["Sigmoid", "Relu", "Tanh"]>(x, w, r, b)',
        w=normal(1, 12, 4),
        r=normal(1, 12, 3),
        b=normal(1, 24),
    ),
    one(
        "lower-attention",
        "float[1,4,5,8] x, float[1,2,5,8] k, bool[5,5] mask",
        "float[1,4,5,8]",
        "Attention<is_causal=1, softcap=3.0>(x, k, k, mask)",
        opset=23,
    ),
    one(
        "lower-rotary-embedding",
        "float[1,3,16] x",
        "float[1,3,16]",
        "RotaryEmbedding<num_heads=2, interleaved=1>(x, c, s, k)",
        opset=23,
        c=np.cos(normal(9, 4)),
        s=np.sin(normal(9, 4)),
        k=[[4, 0, 7]],
    ),
]

QUANTISED = [
    quantised("unsigned-activations", "[4,16]", "Ceil(a)", zero=np.int16(0), step=1 / 64),
    quantised("run-in-float", "[4,16]", "Softmax(a)", zero=np.uint8(10), step=1 / 512),
    quantised(
        "unsigned-weights",
        "[1,4,16]",
        "LayerNormalization(a, g)",
        before="g = DequantizeLinear(w, t, n)",
        w=codes("int8", 16),
        t=0.01,
        n=np.int8(0),
        **FINE,
    ),
    quantised("quantise-lowering", "[4,16]", "Erf(a)", soc=68, unsafe=True, **FINE),
    quantised("quantise-lowering", "[4,16]", "Softsign(a)", soc=68, unsafe=True, **FINE),
    quantised("quantise-lowering", "[4,16]", "Sinh(a)", soc=68, unsafe=True, zero=np.uint16(32768), step=1 / 8192),
    quantised("quantise-lowering", "[4,16]", "Shrink(a)", soc=68, unsafe=True, **FINE),
    case(
        "rescale-after",
        """(float[4,16] x) => (float[4,16] y) { n = Neg(x)  q = QuantizeLinear(n, s, z)  a = DequantizeLinear(q, s, z)
            k = DequantizeLinear(z, s, z)  b = Add(a, k)
            r = QuantizeLinear(b, t, z)  y = DequantizeLinear(r, t, z) }""",
        s=1 / 8192,
        t=1 / 6000,
        z=np.uint16(32768),
    ),
    quantised("rescale-after", "[4,16]", "Tanh(a)", soc=68, unsafe=True, **FINE),
    quantised("tabulate", "[4,16]", "Asinh(a)", soc=93, zero=np.int8(3)),
    quantised("tabulate", "[4,16]", "Erf(a)"),
    case(
        "wrap-in-qdq",
        "(int64[6] x) => (float[6,8] y) { a = Gather(w, x)  b = DequantizeLinear(a, s, z)  y = Tanh(b) }",
        w=codes("uint8", 30, 8),
        s=0.01,
        z=np.uint8(120),
    ),
    case(
        "dequantise-weights",
        "(float[4,16] x) => (float[4,8] y) { g = DequantizeLinear<axis=0, block_size=8>(w, s)  y = MatMul(x, g) }",
        w=codes("int8", 16, 8),
        s=abs(normal(2, 8)) / 100,
    ),
    case(
        "lower-quantiser",
        "(float[4,16] x) => (float[4,16] y) { a = Tanh(x)  q = QuantizeLinear<axis=0>(a, s, z)"
        "  b = DequantizeLinear<axis=0>(q, s, z)  y = Neg(b) }",
        s=[0.01, 0.02, 0.01, 0.005],
        z=np.array([128, 100, 128, 128], "uint8"),
    ),
    case(
        "fold-quantiser",
        "(float[144] x) => (float[144] y) { a = Reshape(x, six)  q = QuantizeLinear(a, s, z)"
        "  b = DequantizeLinear(q, s, z)  c = Tanh(b)  y = Reshape(c, flat) }",
        six=SIX,
        flat=[-1],
        s=1 / 32,
        z=np.uint8(128),
    ),
    one(
        "lower-qlinear",
        "uint8[4,16] x",
        "uint8[4,16]",
        MS + "QLinearAdd(x, s, k, x, s, k, t, k)",
        s=0.02,
        t=0.05,
        k=np.uint8(128),
        feeds=BYTES,
    ),
    one(
        "unpack-gather",
        "int64[6] x",
        "float[6,32]",
        MS + "GatherBlockQuantized<bits=4, block_size=16>(w, x, s)",
        w=codes("uint8", 8, 16),
        s=normal(8, 2),
        feeds={"x": np.array([7, 0, 3, 3, 1, 6])},
    ),
    one(
        "unpack-mat-mul",
        "float[4,32] x",
        "float[4,8]",
        MS + "MatMulNBits<K=32, N=8, bits=4, block_size=16>(x, w, s, k)",
        w=codes("uint8", 8, 2, 8),
        s=normal(16),
        k=codes("uint8", 8),
    ),
]

CONTROL_FLOW = [
    case(
        "flatten-if",
        """(float[8] x, bool c) => (float[8] y) { y = If<
            then_branch = t () => (float[8] a) { a = Softsign(x) },
            else_branch = e () => (float[8] b) <float k = {2}> { b = Mul(x, k) }>(c) }""",
    ),
    case(
        "unroll-loop",
        """(float[8] x) => (float[8] y, float[3,8] all) { y, all = Loop<body =
            b (int64 n, bool go, float[8] v) => (bool on, float[8] w, float[8] each) {
                on = Identity(go)  f = Cast<to=1>(n)  t = Tanh(v)  w = Add(t, f)  each = Neg(w) }>(turns, yes, x) }""",
        turns=3,
        yes=True,
    ),
]

LARGE = {"x": (-2000, 2000)}
MIXED = {"x": normal(1, 8, 64) * np.logspace(-1, 3.3, 8, dtype="f")[:, None]}
NUMBERS = [
    case("lower-log-softmax", "(float[1,4,8,8] x) => (float[1,4,8,8] y) { a = LogSoftmax<axis=0>(x)  y = Add(a, x) }"),
    case("shape-scalar", "(float[2,4,8] x) => (float[2,4,8] y) { a = Mul(x, k)  y = Softmax<axis=1>(a) }", k=0.5),
    case(
        "separate-casts",
        "(float[4,16] x) => (int64[4,16] y) { a = Cast<to=6>(x)  y = Cast<to=7>(a) }",
        feeds={"x": np.arange(-32, 32, dtype="f").reshape(4, 16) * 0.75},
    ),
    rms_norm("gain-last", "i = Reciprocal(r)  n = Mul(x, i)  y = Mul(g, n)", g=normal(64), feeds=MIXED),
    rms_norm("prescale-norm", "n = Div(x, r)  y = Mul(n, g)", g=normal(64), feeds=MIXED, ranges=LARGE),
    rms_norm("spread-gain", "i = Reciprocal(r)  n = Mul(x, i)  y = Mul(n, g)", g=1.5),
    case(
        "clamp-mask",
        "(float[4,16] x, bool[4,16] keep) => (float[4,16] y) { m = Where(keep, x, k)  y = Softmax(m) }",
        k=np.finfo("f").min,
        unsafe=True,
    ),
    case(
        "lift-floor",
        "(float[4,16] x) => (float[4,16] y) { a = Relu(x)  b = Add(a, k)  c = Sqrt(b)  y = Div(x, c) }",
        k=1e-12,
        unsafe=True,
        feeds={"x": abs(normal(4, 16)) * (normal(4, 16) > 0)},
        ranges={"x": (0, 1)},
    ),
    unary("multiply-by-reciprocal", "Div(x, k)", k=np.linspace(2e4, 6e4, 16), ranges={"x": (-900, 900)}),
    unary(
        "clip-operand",
        "Exp(x)",
        ranges={"x": (-400, 2)},
        feeds={"x": np.linspace(-400, 2, 64, dtype="f").reshape(4, 16)},
    ),
    one("lower-mod", "int32[4,16] x", "int32[4,16]", "Mod(x, k)", k=np.int32(7), feeds=INTEGERS),
]

WITHOUT_FLOAT = {"soc": 68, "unsafe": True}
CALIBRATED = [
    case(
        "quantise",
        """(float[1,4,8,8] x) => (float[1,8,36] y) { a = Conv(x, w, b)  c = Clip(a, low, high)  d = Sigmoid(c)
            e = Reshape(d, rows)  f = LayerNormalization(e, g, g)  y = Softsign(f) }""",
        w=normal(8, 4, 3, 3) / 4,
        b=normal(8),
        low=-1.0,
        high=2.0,
        rows=[1, 8, 36],
        g=normal(36),
        **WITHOUT_FLOAT,
    ),
    quantised("quantise", "[4,16]", "Mul(a, k)", k=0.7, opset=13, **WITHOUT_FLOAT),
    one("lower-top-k", "float[4,16] x", "float[4,3] int64[4,3]", "TopK(x, k)", k=[3], **WITHOUT_FLOAT),
    case("leave-float16", "(float16[4,16] x) => (float16[4,16] y) { a = Abs(x)  y = Sqrt(a) }", **WITHOUT_FLOAT),
    case("blend", "(float[4,16] x) => (float[4,16] y) { c = Less(x, k)  y = Where(c, x, k) }", k=0.5, **WITHOUT_FLOAT),
]

CHIP_GAPS = [
    one("narrow-float32", "float[4,16] x, bool[4,16] c", "float[4,16]", "Where(c, x, k)", k=0.5, soc=30, unsafe=True),
    case(
        "gain-first",
        """(float[1,4,8,8] x) => (float[1,4,8,8] y) { a = Conv(x, w)  b = Tanh(a)  c = Reshape(b, groups)
            d = InstanceNormalization(c, two, two)  e = Reshape(d, whole)  y = Mul(e, g) }""",
        soc=36,
        w=normal(4, 4, 1, 1),
        groups=[0, 2, -1],
        two=normal(2),
        whole=[1, 4, 8, 8],
        g=normal(4, 1, 1),
    ),
    case(
        "subtract-bias",
        """(float[2,4,8] x) => (float[2,4,8] y) { a = MatMul(x, w)  c = DequantizeLinear(b, t, z)  d = Add(a, c)
            q = QuantizeLinear(d, s, z)  e = DequantizeLinear(q, s, z)  y = Abs(e) }""",
        w=normal(8, 8) / 3,
        b=codes("uint8", 8),
        t=0.01,
        s=1 / 16,
        z=MIDDLE,
    ),
    case(
        "quantise-inside",
        """(float[4,16] x) => (float[4,16] y) {
            q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)  b = Tanh(x)  y = Add(a, b) }""",
        s=1 / 32,
        z=MIDDLE,
    ),
]

HEADS = "(float[1,10,2,8] x) => (float[1,10,2,8] y)"
AS_EXPORTED = [
    case("run-on-rows", HEADS + " { y = RMSNormalization(x, g) }", g=normal(8), opset=23),
    case("run-on-rows", HEADS + " { y = SimplifiedLayerNormalization<axis=3>(x, g) }", g=normal(8)),
    case(
        "run-on-rows",
        HEADS
        + """ { a = Pow(x, two)  b = ReduceMean(a, last)  c = Add(b, tiny)  d = Sqrt(c)  r = Reciprocal(d)
            n = Mul(x, r)  y = Mul(n, g) }""",
        two=2.0,
        last=[-1],
        tiny=1e-5,
        g=normal(8),
    ),
    case(
        "declare-shape",
        "(float[4,16] x) => (float[?,?] y) { c = LessOrEqual(x, k)  a = Where(c, x, k)  y = Neg(a) }",
        k=0.5,
        opset=13,
    ),
    case(
        "undo-dynamic-quantisation",
        """(float[1,4,8,8] x) => (float[1,6,8,8] y) { q, s, z = DynamicQuantizeLinear(x)  a = ConvInteger(q, w, z, n)
            r = ConvInteger(q, v, z, n)  b = Cast<to=1>(a)  e = Cast<to=1>(r)  both = Mul(s, t)
            c = Mul(b, both)  d = Mul(e, both)  y = Add(c, d) }""",
        w=codes("uint8", 6, 4, 1, 1),
        v=codes("uint8", 6, 4, 1, 1) // 2,
        n=MIDDLE,
        t=0.01,
        unsafe=True,
    ),
    case(
        "lower-qlinear",
        """(float[4,8] x) => (float[4,6] y) { q = QuantizeLinear(x, s, z)
            a = com.microsoft.QLinearConcat<axis=1>(s, z, q, s, z, q, s, z)
            b = com.microsoft.QGemm<transB=1>(a, s, z, w, t, z, bias, wide, z)  y = DequantizeLinear(b, wide, z) }""",
        s=1 / 32,
        z=MIDDLE,
        w=codes("uint8", 6, 16),
        t=0.004,
        wide=1 / 20,
        bias=np.arange(6, dtype=np.int32) * 900,
    ),
    case(
        "lower-qlinear",
        """(float[4,8] x, float[4,8] u, bool[4,8] c) => (float[4,8] y) {
            a = QuantizeLinear(x, s, z)  b = QuantizeLinear(u, t, z)
            q = com.microsoft.QLinearWhere(c, a, s, z, b, t, z, wide, z)  y = DequantizeLinear(q, wide, z) }""",
        s=1 / 32,
        t=1 / 40,
        wide=1 / 20,
        z=MIDDLE,
    ),
]


class DefectCase(NamedTuple):
    """The bad example of a defect that names the fix."""

    fix: str
    defect: str
    unsafe: bool = False
    opset: int = 21
    feeds: dict | None = None
    ranges: dict | None = None
    soc: int = 60

    def model(self):
        return defects.build(DEFECTS[self.defect].examples.bad._replace(opset=str(self.opset)))[0]


FUSED_OR_DROPPED = [
    one("compare-with-zero", "int32[4,16] x", "bool[4,16]", "Cast<to=9>(x)", ranges={"x": (-3, 3)}),
    case(
        "store-quantised-weights",
        """(float[1,2,4,4] x) => (float[1,2,4,4] y) {
        w = Constant<value = float[2,2,1,1] {0.5, -0.25, 1, 0.75}>()  b = Constant<value = float[2] {0.7, -1.3}>()
        xq = QuantizeLinear(x, s, z)  xd = DequantizeLinear(xq, s, z)
        wq = QuantizeLinear(w, t, z)  wd = DequantizeLinear(wq, t, z)
        bq = QuantizeLinear(b, s, z)  bd = DequantizeLinear(bq, s, z)
        c = Conv(xd, wd, bd)  q = QuantizeLinear(c, s, z)  y = DequantizeLinear(q, s, z) }""",
        s=0.04,
        t=0.009,
        z=MIDDLE,
    ),
    DefectCase("write-hard-swish", "hard-sigmoid-times-input"),
    DefectCase("write-hard-swish", "hard-sigmoid-times-input", opset=13),
    DefectCase("factor-first", "log-softmax-whole-factor"),
    DefectCase("addend-first", "lost-addend"),
    DefectCase("count-padding", "uncounted-pad-before-pool"),
    DefectCase("rescale-operands", "function-in-nested-concat"),
    DefectCase("copy-integers", "shared-integers"),
    DefectCase("negate-difference", "mistaken-layer-norm"),
    DefectCase("clamp-quantised", "dropped-clip-with-computed-bound"),
    DefectCase("clip-before-quantising", "dropped-round-trip"),
    DefectCase("rescale-operands", "unscaled-concat-operand"),
    DefectCase("requantise-constants", "coarse-16-bit-operand"),
    DefectCase("copy-operand", "tall-16-bit-silu"),
    DefectCase("omit-zero-padding-value", "range-lost-in-padding"),
    DefectCase("copy-before-reshape", "linear-layer-to-rank-5"),
    DefectCase("expand-factor", "outer-product-of-reshapes"),
    DefectCase("merge-last-axes", "broadcast-before-norm"),
    DefectCase("refine-sigmoid", "coarse-sigmoid-tail"),
    DefectCase("run-on-one-row", "tall-16-bit-softplus"),
    DefectCase("copy-weight", "shared-square-weight"),
    DefectCase("transpose-product", "matmul-operand-cut-to-8-bits"),
    DefectCase("coarsen-weight-scales", "vanishing-weight-scale"),
    DefectCase("round-weight-scales", "inexact-layer-factor", soc=93),
    DefectCase("run-on-rows", "softplus-tall-tensor"),
    DefectCase("clip-before-sigmoid", "sigmoid-reshaped-from-rank-5"),
    DefectCase("run-in-float", "float-weight-between-qdq"),
    DefectCase("quantise-per-channel", "float-weight-between-qdq", unsafe=True),
]

CASES = [
    *FUSED_OR_DROPPED,
    *AS_EXPORTED,
    *CHIP_GAPS,
    *CALIBRATED,
    *ELEMENTWISE,
    *TYPES_AND_RANKS,
    *REDUCTIONS,
    *INDEXING,
    *LAYERS,
    *FUSED,
    *SEQUENCES,
    *QUANTISED,
    *CONTROL_FLOW,
    *NUMBERS,
]
