"""Quantised ops that HTP merges with a neighbour, and activations whose tiles their neighbours decide."""

import re

import onnx
import pytest

from qnnlint.config.settings import Settings
from qnnlint.fix import fix_file
from qnnlint.fix.verify import fitted
from qnnlint.qnn.examples import Examples
from qnnlint.target import make_target
from tests.helpers import save
from tests.qnn.agreement import assert_lint_agrees_with_simulator
from tools import defects
from tools.fix_rate import run_forked
from tools.sweep.comparison import relative_error

JOINED, MERGED, PADDED = "range-lost-in-concat", "range-lost-before-activation", "range-lost-in-padding"
BIAS, TANH, SILU = "bias-after-conv-transpose", "tanh-of-16-rows", "tall-16-bit-silu"
UPSAMPLED = "upsampled-function-in-concat"
HARD_SIGMOID, PRUNED = "hard-sigmoid-tall-tensor", "shallow-depthwise-pruned-channel"
CONSTANTS = {
    "zero": "float zero = {0}",
    "one": "float one = {1}",
    "low": "float low = {-1}",
    "k": "float k = {1.7}",
    "w": "float[8,8,1,1] w",
    "v": "float[8,8,1,1] v",
    "m": "float[8,32] m",
    "n": "float[8,32] n",
    "b": "float[8] b",
    "gain": "float[8,1,1] gain",
    "twice": "float[4] twice = {1, 1, 2, 2}",
    "start": "int64[1] start = {1}",
    "last": "int64[1] last = {-1}",
    "pads": "int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}",
}


def form(nodes, shape="1,8,8,8", quantised="uint16"):
    constants = [text for name, text in CONSTANTS.items() if re.search(rf"[( ]{name}[,)]", nodes)]
    return Examples(f"float[{shape}] x", nodes, ", ".join(constants), quantised=quantised)


def joined(clip, other="Neg(d)", source="Conv(x, w)", quantised="uint16"):
    nodes = f"c = {source}; a = {clip}; d = Conv(x, v); e = {other}; y = Concat<axis = 1>(a, e)"
    return form(nodes, quantised=quantised)


def clipped(clip, reader, quantised="uint16"):
    return form(f"c = Conv(x, w); a = {clip}; y = {reader}", quantised=quantised)


def upsampled(function, other="Mul(u, k)", quantised="uint8"):
    nodes = f"c = Conv(x, w); {function}; r = Resize(a, , twice); e = {other}; y = Concat<axis = 1>(r, e)"
    example = form(nodes, quantised=quantised)
    return example._replace(
        inputs=f"{example.inputs}, float[1,8,16,16] u", constants=example.constants.replace("1.7", "9")
    )


def tanh(reader, rows=16):
    return form(f"a = MatMul(x, m); t = Tanh(a); {reader}", f"{rows},8")


def image(nodes, side=10, quantised="uint16"):
    return form(f"c = Conv(x, w); {nodes}", f"1,8,{side},{side}", quantised)


def silu(before="Neg(c)", after="", side=10):
    return image(f"a = {before}; s = Sigmoid(a); t = Mul(a, s); {after}", side)


def hard_sigmoid(before, side=10):
    return image(f"{before}; y = HardSigmoid(a)", side, quantised="")


def depthwise(channels, side, attributes, scales, encodings):
    codes = ", ".join(str(20 + 37 * at % 107) for at in range(channels * side**2))
    nodes = f"""a = QDQ<{encodings[0]}>(x); wd = DequantizeLinear<axis = 0>(w, s)
    c = Conv<group = {channels}, {attributes}>(a, wd); y = QDQ<{encodings[1]}>(c)"""
    constants = f"int8[{channels},1,{side},{side}] w = {{{codes}}}, float[{channels}] s = {{{str(scales)[1:-1]}}}"
    return Examples(f"float[1,{channels},8,8] x", nodes, constants)


def pruned(channels=4, stride=2, scale=2e-5):
    scales, encodings = [0.005] * (channels - 1) + [scale], ("uint8, 0.03, 128", "uint8, 0.06, 128")
    return depthwise(channels, 3, f"strides = [{stride}, {stride}]", scales, encodings)


def halving(pads, zero_point=33023):
    encodings = f"uint16, 0.01, {zero_point}", "uint16, 0.0004, 32768"
    return depthwise(4, 5, f"strides = [2, 2], pads = {pads}", [0.008] * 4, encodings)


def leaky(slope, zero_point):
    nodes = f"""a = QDQ<uint16, 0.0001, 32768>(x); wd = DequantizeLinear<axis = 0>(w, s); c = Conv(a, wd)
    d = QDQ<uint16, 0.0001, 32768>(c); r = LeakyRelu<alpha = {slope}>(d); y = QDQ<uint16, 0.00005, {zero_point}>(r)"""
    codes = ", ".join(["127, 60, 70, -127"] * 8)
    return Examples(
        "float[1,2,8,8] x", nodes, f"int8[16,2,1,1] w = {{{codes}}}, float[16] s = {{1e-7{', 0.007' * 15}}}"
    )


def pruned_and_joined(scale):
    nodes = f"""a = QDQ<uint16, 0.0001, 32768>(x); wd = DequantizeLinear<axis = 0>(w, s); c = Conv(a, wd)
    d = QDQ<uint16, 0.0001, 32768>(c); j = Concat<axis = 1>(d, a); y = QDQ<uint16, {scale}, 32768>(j)"""
    return Examples("float[1,2,8,8] x", nodes, "int8[2,2,1,1] w = {127, 60, 70, -127}, float[2] s = {1e-7, 0.003}")


def pruned_before_prelu():
    words = "QDQ<uint16, 0.0001, 32768>"
    nodes = f"""a = {words}(x); wd = DequantizeLinear<axis = 0>(w, s); c = Conv(a, wd); d = {words}(c)
    r = Resize<mode = "linear">(d, , twice); e = {words}(r); g = {words}(gain); p = PRelu(e, g); y = {words}(p)"""
    constants = "int8[2,2,1,1] w = {127, 60, 70, -127}, float[2] s = {3e-8, 0.003}, float[2,1,1] gain = {0.5, 0.2}, "
    return Examples("float[1,2,8,8] x", nodes, constants + CONSTANTS["twice"])


FORMS = {
    "Relu beside a signed operand": (joined("Relu(c)"), None),
    "two bounds beside a signed operand": (joined("Clip(c, low, one)", quantised="uint8"), JOINED),
    "bounds from 0 beside a signed operand": (joined("Clip(c, zero, one)"), None),
    "bounds from 0 beside a Relu": (joined("Clip(c, zero, one)", "Relu(d)", quantised="uint8"), JOINED),
    "equal bounds": (joined("Clip(c, zero, one)", "Clip(d, zero, one)"), None),
    "bounds after a sum": (joined("Clip(c, low, one)", source="Add(x, x)"), JOINED),
    "Tanh beside a wider operand": (joined("Tanh(c)"), None),
    "enlarged SiLU beside an input": (upsampled("s = Sigmoid(c); a = Mul(c, s)"), UPSAMPLED),
    "enlarged Tanh beside a Conv": (upsampled("a = Tanh(c)", "Conv(u, v)"), None),
    "enlarged Tanh in 16 bits": (upsampled("a = Tanh(c)", quantised="uint16"), None),
    "enlarged LeakyRelu of a Conv": (upsampled("a = LeakyRelu(c)"), None),
    "enlarged Sigmoid beside a signed operand": (upsampled("a = Sigmoid(c)"), None),
    "enlarged Sigmoid beside an unsigned operand": (upsampled("a = Sigmoid(c)", "Abs(u)"), UPSAMPLED),
    "Relu before PRelu": (clipped("Relu(c)", "PRelu(a, gain)"), MERGED),
    "Relu before LeakyRelu": (clipped("Relu(c)", "LeakyRelu(a)"), None),
    "Relu before HardSwish": (clipped("Relu(c)", "HardSwish(a)"), None),
    "two bounds before HardSwish": (clipped("Clip(c, low, one)", "HardSwish(a)", "uint8"), MERGED),
    "Relu before a sum": (clipped("Relu(c)", "Add(a, x)"), None),
    "Relu between Pad and Conv": (image("p = Pad(c, pads, zero); a = Relu(p); y = Conv(a, v)", 8, "uint8"), PADDED),
    "Relu between Pad and a per-channel Conv": (
        image("p = Pad(c, pads, zero); a = Relu(p); y = Conv(a, v)", 8, "uint8 per-channel"),
        None,
    ),
    "Relu between Pad and Neg": (image("p = Pad(c, pads, zero); a = Relu(p); y = Neg(a)", 8), None),
    "Relu before Pad": (image("a = Relu(c); p = Pad(a, pads, zero); y = Conv(p, v)", 8), None),
    "second bias": (form("t = ConvTranspose(x, w, b); y = Add(t, gain)"), None),
    "second bias, per channel": (
        form("t = ConvTranspose(x, w, b); y = Add(t, gain)", quantised="uint16 per-channel"),
        BIAS,
    ),
    "Relu before a second bias": (form("t = ConvTranspose(x, w, b); a = Relu(t); y = Add(a, gain)"), BIAS),
    "Tanh of a layer's 16 rows": (tanh(""), TANH),
    "Tanh of a layer's 17 rows": (tanh("", 17), None),
    "Tanh of 16 rows before a gate": (tanh("g = MatMul(x, n); y = Mul(t, g)"), TANH),
    "Tanh of 16 rows before a factor": (tanh("y = Mul(t, k)"), None),
    "Tanh of a layer's Sigmoid": (form("a = MatMul(x, m); s = Sigmoid(a); y = Tanh(s)", "16,8"), TANH),
    "Tanh of an image of one row": (form("c = Conv(x, w); y = Tanh(c)", "1,8,1,16"), TANH),
    "Tanh of a square image": (image("y = Tanh(c)", 16), None),
    "SiLU before a Conv": (silu(after="y = Conv(t, v)"), SILU),
    "SiLU before an Add": (image("s = Sigmoid(c); t = Mul(c, s); a = Add(gain, t); y = Conv(a, v)"), None),
    "SiLU of 12 rows before a Conv": (image("s = Sigmoid(c); t = Mul(c, s); y = Conv(t, v)", 12), None),
    "SiLU of a square": (silu("Mul(c, c)"), None),
    "SiLU after a Pad": (silu("Pad(c, pads)", side=8), SILU),
    "SiLU after a Softmax of columns": (silu("Softmax(c)"), SILU),
    "SiLU after a Softmax of channels": (silu("Softmax<axis = 1>(c)"), None),
    "Softplus after a crop": (image("a = Slice(c, start, last, last); y = Softplus(a)"), "tall-16-bit-softplus"),
    "Softplus after a Pad": (image("a = Pad(c, pads); y = Softplus(a)", 8), "tall-16-bit-softplus"),
    "HardSigmoid after Abs": (hard_sigmoid("a = Abs(c)"), HARD_SIGMOID),
    "HardSigmoid after Abs, 13 rows": (hard_sigmoid("a = Abs(c)", 13), None),
    "HardSigmoid after Relu": (hard_sigmoid("a = Relu(c)"), None),
    "HardSigmoid after Relu and a factor": (hard_sigmoid("r = Relu(c); a = Mul(r, k)"), HARD_SIGMOID),
    "HardSigmoid after a residual": (hard_sigmoid("d = Conv(c, v); r = Add(c, d); a = Relu(r)"), HARD_SIGMOID),
    "HardSigmoid after an Add": (hard_sigmoid("d = Conv(c, v); a = Add(c, d)"), None),
    "HardSigmoid after a ConvTranspose": (hard_sigmoid("a = ConvTranspose(c, v)"), HARD_SIGMOID),
    "HardSigmoid after SiLU": (hard_sigmoid("s = Sigmoid(c); a = Mul(c, s)"), None),
    "HardSigmoid after a Pad": (hard_sigmoid("a = Pad(c, pads)", 8), HARD_SIGMOID),
    "pruned channel of four": (pruned(), PRUNED),
    "weak channel of four": (pruned(scale=4e-5), None),
    "pruned channel of five": (pruned(5), None),
    "pruned channel at stride 1": (pruned(stride=1), None),
    "5x5 padded by 2": (halving([2, 2, 2, 2]), "depthwise-5x5-padding"),
    "5x5 padded by 1": (halving([1, 1, 2, 2]), "depthwise-5x5-padding"),
    "5x5 padded unevenly": (halving([1, 2, 1, 2]), None),
    "5x5 with a zero point of equal bytes": (halving([2, 2, 2, 2], 0x8181), None),
    "weak channel in a narrow Concat": (pruned_and_joined(0.00011), None),
    "weak channel in a wide Concat": (pruned_and_joined(0.0005), "vanishing-weight-scale"),
    "pruned channel that leaves through a Transpose": (pruned_before_prelu(), "vanishing-weight-scale"),
    "vanishing slope with no room below 0": (leaky(0.01, 600), None),
    "vanishing slope with room below 0": (leaky(0.1, 12000), "vanishing-weight-scale"),
}


@pytest.mark.compiler
@pytest.mark.parametrize(("example", "cause"), FORMS.values(), ids=FORMS)
def test_the_lint_warns_exactly_when_the_simulator_is_wrong(example, cause, simulator):
    assert_lint_agrees_with_simulator(example, cause, simulator)


@pytest.mark.compiler
def test_a_copy_keeps_the_bounds_before_a_hard_swish(simulator, tmp_path):
    model, feeds = defects.build(clipped("Clip(c, low, one)", "HardSwish(a)"))
    fixed = tmp_path / "fixed.onnx"
    fix_file(save(model, tmp_path / "model.onnx"), fixed, make_target(), Settings(), run=run_forked)
    assert "Max" in [node.op_type for node in onnx.load(fixed).graph.node]
    (expected,) = simulator.cpu(model, feeds).outputs
    (actual,) = simulator.htp(onnx.load(fixed), fitted([feeds], fixed)[0], 60).outputs
    assert relative_error(expected, actual, 0) < defects.RIGHT


def test_a_small_shift_of_the_first_column_is_a_note():
    example = halving([2, 2, 2, 2], 0x8080 + 40)
    example = example._replace(inputs="float[1,4,64,256] x")
    findings = defects.lint(example, defects.build(example)[0]).findings
    assert [finding.severity for finding in findings if finding.cause == "depthwise-5x5-padding"] == ["note"]
