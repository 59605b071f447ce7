"""On either side of each boundary, the lint warns exactly when the real simulator is wrong."""

import numpy as np
import pytest
from ml_dtypes import int4, uint4

import qnnlint
from tests.rules.number_models import biased, blocked, case, conv, norm, normal, op, quantised, resize
from tools.sweep.comparison import random_feeds, relative_error, rounding_noise

pytestmark = pytest.mark.compiler

ROW, IMAGE = "float[4,64] x", "float[1,4,6,6] x"
PER_CHANNEL = [0.002, 0.004, 0.001, 0.003]
LOG = """p = Sigmoid(x) q = QuantizeLinear(p, s, z) d = DequantizeLinear(q, s, z)
l = Log(d) o = QuantizeLinear(l, t, top) y = DequantizeLinear(o, t, top)"""
SUM = "c = Add(d, d) cq = QuantizeLinear(c, s, z) e = DequantizeLinear(cq, s, z)"
ADD = """q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) c = DequantizeLinear(k, s, z)
a = Add(d, c) o = QuantizeLinear(a, t, z) y = DequantizeLinear(o, t, z)"""
TANH = "c = Tanh(d) cq = QuantizeLinear(c, s, z) e = DequantizeLinear(cq, s, z)"
BORDER = [0, 0, 1, 1] * 2
CONV_SOFTPLUS = "c = Conv(x, w) y = Softplus(c)"
SPELT_RMS = """p = Pow(x, two) m = ReduceMean(p, a) d = Add(m, e) s = Sqrt(d)
r = Reciprocal(s) n = Mul(x, r) y = Mul(n, g)"""
RMS_NORM_EDGES = [([12, 9, 64], [13, 9, 64]), ([1, 16, 8, 32], [1, 16, 8, 33]), ([1, 7, 16, 16], [1, 7, 17, 16])]
CASES = [
    conv(256, 7, 12, True),
    conv(280, 7, 12, True),
    conv(288, 7, 12, False),
    conv(255, 7, 12, False),
    conv(16, 7, 1, True),
    conv(32, 3, 32, False),
    conv(256, 7, 12, False, group=4),
    conv(256, 7, 12, False, extra=1),
    case(
        "conv after a Pad",
        "wide-conv-padding",
        "float[1,4,64] x",
        "t = Pad(x, p) y = Conv<dilations = [9]>(t, w)",
        p=[0, 0, 9] * 2,
        w=normal(4, 4, 3),
    ),
    resize(9, 1.5, "asymmetric", "inexact-resize-scale", "linear"),
    resize(9, 0.65, "align_corners", None, "linear"),
    resize(9, 0.65, "asymmetric", "inexact-resize-scale"),
    resize(9, 1.5, "asymmetric", None),
    resize(6, 2.0, "half_pixel", None, rounding="round_prefer_floor"),
    resize(6, 2.0, "half_pixel", "resize-nearest-mode"),
    resize(10, 1.5, "pytorch_half_pixel", "resize-nearest-mode", rounding="round_prefer_ceil"),
    norm("norm, squared by Mul", "fp16-norm-overflow", "r = Reciprocal(s) n = Mul(c, r) y = Mul(n, g)", "Mul(c, c)"),
    norm("norm, reciprocal first", "fp16-norm-overflow", "r = Reciprocal(s) n = Mul(r, c) y = Mul(n, g)"),
    norm("norm of moderate values", None, "y = Div(c, s)", gain=50.0),
    norm("LayerNorm with no beta", "fp16-norm-overflow", "n = Div(c, s) y = Mul(n, g)", centre="Sub(l, u)"),
    norm("whole LayerNorm", None, "n = Div(c, s) o = Mul(n, g) y = Add(o, g)", centre="Sub(l, u)"),
    case("overflow into Tanh", None, ROW, "t = Mul(x, k) p = Pow(t, n) y = Tanh(p)", k=100.0, n=3.0),
    case("overflow into an output", "fp16-overflow", ROW, "t = Mul(x, k) y = Pow(t, n)", k=100.0, n=3.0),
    case("huge Clip bounds", None, ROW, "y = Clip(x, a, b)", a=-3e38, b=3e38),
    case("divide by 32768", None, ROW, "t = Mul(x, k) a = Abs(t) y = Div(a, c)", k=1e4, c=32768.0),
    case("divide by 65535", "fp16-overflow", ROW, "t = Mul(x, k) a = Abs(t) y = Div(a, c)", k=1e4, c=65535.0),
    case("a factor and a divisor that HTP merges", None, ROW, "t = Mul(x, k) y = Div(t, c)", k=1e6, c=1e5),
    case("divide by a large vector", "operand-out-of-range", ROW, "t = Mul(x, k) y = Div(t, c)", k=1e4, c=[3e4] * 64),
    case("a narrow Gaussian", "operand-out-of-range", ROW, "s = Mul(x, x) t = Mul(s, k) y = Exp(t)", k=-50.0),
    case(
        "wide logits",
        "operand-out-of-range",
        ROW,
        "t = Mul(x, k) s = LogSoftmax(t) y = ReduceMax(s, a)",
        k=300.0,
        a=[1],
    ),
    case("floor after Relu", "vanishing-floor", ROW, "r = Relu(x) t = Add(r, e) y = Log(t)", e=1e-10),
    case("floor after Softmax", None, ROW, "r = Softmax(x) t = Add(r, e) y = Log(t)", e=1e-10),
    case("INT64_MAX in a Min", "int32-overflow", "int64[8] x", "y = Min(x, c)", "int64", c=[2**63 - 1]),
    case("INT64_MAX in a Clip", None, "int64[8] x", "y = Clip(x, z, c)", "int64", z=0, c=2**63 - 1),
    case(
        "L2 norm of two axes",
        None,
        "float[2,4,8] x",
        "n = ReduceL2(x, a) d = Add(n, e) y = Div(x, d)",
        a=[1, 2],
        e=1e-6,
    ),
    case("L2 norm with an epsilon", None, ROW, "n = ReduceL2(x, a) d = Add(n, e) y = Div(x, d)", a=[1], e=1e-12),
    quantised(
        "Reshape to another zero point", "ignored-encoding", [4, 8], "Reshape(d, n)", out_zero=np.uint8(90), n=[32]
    ),
    case(
        "a DQ that disagrees with its Q",
        "ignored-encoding",
        ROW,
        "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) a = Abs(d) aq = QuantizeLinear(a, s, z) "
        "ad = DequantizeLinear(aq, t, z) n = Add(ad, d) o = QuantizeLinear(n, t, z) y = DequantizeLinear(o, t, z)",
        s=0.03,
        t=0.06,
        z=np.uint8(128),
    ),
    *(
        case(f"Add of {k - 128}", rule, ROW, ADD, s=1 / 32, t=3 / 64, z=np.uint8(128), k=np.uint8(k))
        for k, rule in ((128, "ignored-encoding"), (129, None))
    ),
    *(
        quantised(f"16-bit Tanh, {move}", rule, [1, 4, 8, 8], move, np.uint16(32768), 1.2e-4, before=TANH, n=[4, 64])
        for move, rule in (("Transpose(e)", "ignored-encoding"), ("Reshape(e, n)", None))
    ),
    biased("bias scale off by less than 1e-5", "bias-scale-mismatch", PER_CHANNEL, 4),
    biased("bias scale that the provider mends", None, PER_CHANNEL, 1000),
    biased("per-channel bias alone", "bias-scale-mismatch", 0.003, 1),
    blocked("symmetric blocks", None, int4, 0),
    blocked("blocks with zero points", "miscomputed-op", uint4, 8),
    blocked("blocks along the outputs", "per-channel-axis", int4, 0, axis=1),
    quantised("signed Pad", "miscomputed-op", [1, 4, 6, 6], "Pad(d, p)", np.int8(-20), p=BORDER),
    quantised("signed Pad with a value", None, [1, 4, 6, 6], "Pad(d, p, v)", np.int8(-20), p=BORDER, v=0.0),
    op("edge Pad of rows", False, IMAGE, 'y = Pad<mode = "edge">(x, p)', p=[0, 0, 1, 0] * 2),
    op(
        "edge Pad before a Conv",
        True,
        IMAGE,
        't = Pad<mode = "edge">(x, p) y = Conv(t, w)',
        p=BORDER,
        w=normal(4, 4, 3, 3),
    ),
    op(
        "edge Pad between Convs",
        False,
        IMAGE,
        'c = Conv(x, w) t = Pad<mode = "edge">(c, p) y = Conv(t, w)',
        p=BORDER,
        w=normal(4, 4, 3, 3),
    ),
    op(
        "edge Pad after Conv1d and Relu",
        False,
        "float[1,4,16] x",
        'c = Conv(x, w) r = Relu(c) y = Pad<mode = "edge">(r, p)',
        p=[0, 0, 1] * 2,
        w=normal(4, 4, 3),
    ),
    op(
        "edge Pad after InstanceNormalization",
        False,
        IMAGE,
        'c = InstanceNormalization(x, g, g) y = Pad<mode = "edge">(c, p)',
        p=BORDER,
        g=normal(4),
    ),
    op(
        "edge Pad after Resize",
        False,
        IMAGE,
        'c = Resize(x, "", s) y = Pad<mode = "edge">(c, p)',
        p=BORDER,
        s=[1.0, 1, 2, 2],
    ),
    op("LogSoftmax of one element", True, "float[8,1] x", "y = LogSoftmax(x)"),
    op("scalar RMSNorm scale", True, ROW, "y = RMSNormalization(x, g)", opset=23, g=[1.5]),
    op("narrow 16-bit Log", True, ROW, LOG, s=1 / 65535, z=np.uint16(0), t=3 / 65535, top=np.uint16(65535)),
    op("wide 16-bit Log", False, ROW, LOG, s=1 / 65535, z=np.uint16(0), t=6 / 65535, top=np.uint16(65535)),
    quantised(
        "depthwise 1x1",
        "miscomputed-op",
        [1, 4, 6, 6],
        "Conv<group = 4>(d, v)",
        np.uint16(32768),
        1e-4,
        np.uint16(0),
        "v = DequantizeLinear(w, ws)",
        w=np.int8([50, -60, 70, 80]).reshape(4, 1, 1, 1),
        ws=0.01,
    ),
    op("edge Pad before Relu", False, IMAGE, 't = Pad<mode = "edge">(x, p) y = Relu(t)', p=BORDER),
    op("edge Pad before LeakyRelu", False, IMAGE, 't = Pad<mode = "edge">(x, p) y = LeakyRelu(t)', p=BORDER),
    *(
        case(
            f"RMSNorm of {shape}", rule, f"float{shape} x", "y = RMSNormalization(x, g)", opset=23, g=normal(shape[-1])
        )
        for wrong, right in RMS_NORM_EDGES
        for shape, rule in ((wrong, "miscomputed-shape"), (right, None))
    ),
    case("spelt RMSNorm", "miscomputed-shape", "float[9,4,64] x", SPELT_RMS, two=2.0, a=[-1], e=1e-6, g=normal(64)),
    *(
        quantised(
            f"8-bit RMSNorm of {shape}",
            rule,
            shape,
            "RMSNormalization(d, g)",
            before="g = DequantizeLinear(gq, gs)",
            opset=23,
            gq=np.arange(100, 164, dtype=np.uint8),
            gs=0.005,
        )
        for shape, rule in (([16, 8, 64], "miscomputed-shape"), ([8, 17, 64], None))
    ),
    case("Softplus of an input", None, "float[1,12,8,8] x", "y = Softplus(x)"),
    case("Softplus of 12 rows", "miscomputed-shape", "float[1,3,12,9] x", CONV_SOFTPLUS, w=normal(8, 3, 1, 1) / 2),
    case("Softplus of 13 rows", None, "float[1,3,13,9] x", CONV_SOFTPLUS, w=normal(8, 3, 1, 1) / 2),
    quantised("signed Pad of nothing", None, [1, 4, 6, 6], "Pad(d, p)", np.int8(-20), p=[0] * 8),
    op("Clip 6", True, ROW, "y = Clip<min = 0.0, max = 6.0>(x)", opset=10),
    op("grouped 3-D", True, "float[1,4,3,3,3] x", "y = ConvTranspose<group = 2>(x, w)", w=normal(4, 2, 3, 3, 3)),
    op(
        "short sequence",
        True,
        "float[3,1,4] x",
        'y = GRU<hidden_size = 8>(x, w, r, "", n)',
        w=normal(1, 24, 4),
        r=normal(1, 24, 8),
        n=np.int32([1]),
    ),
    quantised("Clip after Add", "miscomputed-op", [4, 64], "Clip(e, low, high)", before=SUM, low=0.0, high=6.0),
    quantised("two-sided Clip after Add", None, [4, 64], "Clip(e, low, high)", before=SUM, low=-1.0, high=1.0),
    quantised(
        "16-bit Clip after Add",
        "miscomputed-op",
        [4, 64],
        "Clip(e, low, high)",
        np.uint16(32768),
        1e-4,
        before=SUM,
        low=-1.0,
        high=1.0,
    ),
    op("truncation", True, ROW, "i = Cast<to = 7>(x) y = Cast<to = 1>(i)"),
    op(
        "counted padding in 1-D",
        True,
        "float[1,4,15] x",
        "y = AveragePool<kernel_shape = [3], pads = [1, 1], count_include_pad = 1>(x)",
    ),
    op(
        "counted padding in 3x3",
        False,
        IMAGE,
        "y = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1>(x)",
    ),
    op(
        "window beyond the input", True, IMAGE, "y = MaxPool<kernel_shape = [1, 1], strides = [2, 2], ceil_mode = 1>(x)"
    ),
    op("padding as large as the kernel", True, IMAGE, "y = Conv<pads = [3, 3, 3, 3]>(x, w)", w=normal(4, 4, 3, 3)),
    op("full padding", False, IMAGE, "y = Conv<pads = [2, 2, 2, 2]>(x, w)", w=normal(4, 4, 3, 3)),
    op(
        "depthwise output padding",
        True,
        IMAGE,
        "y = ConvTranspose<group = 4, strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [1, 1]>(x, w)",
        w=normal(4, 1, 3, 3),
    ),
    op(
        "dense output padding",
        False,
        IMAGE,
        "y = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [1, 1]>(x, w)",
        w=normal(4, 4, 3, 3),
    ),
    quantised("Gather to rank 5", "miscomputed-op", [4, 2, 3, 4], "Gather<axis = 2>(d, i)", i=[[2, 0]]),
    op("Where of rank 5", True, "bool[3,4,3,3,8] k, float[1,4,1,1,8] a, float[3,4,3,3,8] b", "y = Where(k, a, b)"),
    op("Resize 10", True, IMAGE, 'y = Resize<mode = "linear">(x, s)', opset=10, s=[1.0, 1, 2, 2]),
    op("Resize 10 by a whole factor", False, IMAGE, "y = Resize(x, s)", opset=10, s=[1.0, 1, 2, 2]),
    op(
        "RoiAlign 10",
        True,
        IMAGE,
        "y = RoiAlign<output_height = 2, output_width = 2>(x, r, b)",
        opset=13,
        r=[[1.0, 1, 4, 5]],
        b=[0],
    ),
    op(
        "RoiAlign 16",
        False,
        IMAGE,
        "y = RoiAlign<output_height = 2, output_width = 2>(x, r, b)",
        r=[[1.0, 1, 4, 5]],
        b=[0],
    ),
    op(
        "coupled gates",
        True,
        "float[3,2,4] x",
        "y = LSTM<hidden_size = 8, input_forget = 1>(x, w, r)",
        w=normal(1, 32, 4),
        r=normal(1, 32, 8),
    ),
    op(
        "float16 STFT",
        True,
        "float16[1,64,1] x",
        "y = STFT(x, s, w, n)",
        output="float16",
        s=4,
        n=16,
        w=np.hanning(16).astype(np.float16),
    ),
]


@pytest.mark.parametrize(("model", "rule"), CASES)
def test_boundary(simulator, model, rule):
    feeds = random_feeds(model)
    run = simulator.htp(model, feeds)
    assert run.outputs, run
    error = relative_error(simulator.cpu(model, feeds).outputs[0], run.outputs[0], rounding_noise(model, "y"))
    assert error > 0.05 if rule else error < 0.02
    loud = {finding.rule for finding in qnnlint.lint(model, soc=60).findings if finding.severity != "note"}
    assert loud == ({rule} if rule else set())


@pytest.mark.parametrize(("channels", "wrong"), [(24, True), (32, False)])
def test_a_padded_pool_of_few_channels_draws_a_warning(simulator, channels, wrong):
    pool = "y = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x)"
    model = op("", wrong, f"float[1,{channels},14,16] x", pool).values[0]
    feeds = random_feeds(model)
    error = relative_error(simulator.cpu(model, feeds).outputs[0], simulator.htp(model, feeds).outputs[0])
    assert (error > 0.1) == wrong
    assert [(f.rule, f.severity) for f in qnnlint.lint(model).findings] == [("miscomputed-op", "warning")] * wrong


def test_batch_norm_overflow_is_predicted_from_the_values(simulator):
    verdicts, random = [], np.random.default_rng(1)
    for _ in range(12):
        before = "g = DequantizeLinear(gq, gs) b = DequantizeLinear(bq, bs)"
        weights = {
            "gq": np.int8([50, 90, 70, 30]),
            "gs": 0.01,
            "bq": random.integers(1000, 5000, 4, np.int32),
            "bs": 2e-4,
        }
        norm_op = "BatchNormalization(d, g, b, m, v)"
        made = quantised(
            "", None, [1, 4, 6, 6], norm_op, before=before, m=[0.1, -0.2, 0.3, 0], v=[0.5, 0.8, 0.6, 0.9], **weights
        )
        model, feeds = made.values[0], random_feeds(made.values[0])
        error = relative_error(simulator.cpu(model, feeds).outputs[0], simulator.htp(model, feeds).outputs[0])
        verdicts.append(
            (error > 0.1, any(finding.rule == "miscomputed-op" for finding in qnnlint.lint(model).findings))
        )
    assert set(verdicts) == {(True, True), (False, False)}
