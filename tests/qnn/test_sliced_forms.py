"""Pads, pools and activations whose result depends on how HTP tiles, slices and merges them."""

import pytest

from qnnlint.qnn.examples import Examples
from tests.qnn.agreement import assert_fixed_model_is_right, assert_lint_agrees_with_simulator

SAME = "kernel_shape = [3, 3], pads = [1, 1, 1, 1]"
HALVING = "kernel_shape = [2, 2], strides = [2, 2]"


def listed(name, values):
    return f"int64[{len(values)}] {name} = {{{str(values)[1:-1]}}}"


def pool(shape, attributes, op="AveragePool"):
    return Examples(f"float[{shape}] x", f"y = {op}<{attributes}>(x)")


def pool_after_pad(attributes, op="AveragePool", source="Conv(x, w)", quantised="uint8"):
    constants = listed("pads", [0, 0, 1, 1] * 2) + ", float[6,6,1,1] w" * ("Conv" in source)
    nodes = f"a = {source}; p = Pad(a, pads); y = {op}<{attributes}>(p)"
    return Examples("float[1,6,12,12] x", nodes, constants, quantised=quantised)


def end_pad(depth, before="Relu(x)", value=0):
    constants = f"{listed('pads', [0] * 7 + [1])}, float value = {{{value}}}" + ", float two = {2}" * ("two" in before)
    return Examples(f"float[1,4,6,{depth}] x", f"a = {before}; y = Pad(a, pads, value)", constants)


def large_edge_pad(reader):
    nodes = f'p = Pad<mode = "edge">(x, pads); y = {reader}(p)'
    return Examples("float[1,32,10,24] x", nodes, listed("pads", [0, 0, 1, 1] * 2))


def activation(op, before, shape, constants=""):
    return Examples(f"float[{shape}] x", f"a = {before}; y = {op}(a)", constants)


def scaled_log_softmax(factor):
    return Examples("float[4,16] x", "a = Mul(x, k); y = LogSoftmax(a)", f"float k = {{{factor}}}", quantised="uint16")


def batched_product(left, right):
    return Examples(f"float[{left}] a, float[{right}] b", "y = MatMul(a, b)", quantised="uint8")


def upsampling(channels):
    attributes = f"group = {channels}, strides = [2, 2], pads = [2, 2, 2, 2], output_padding = [1, 1]"
    return Examples(
        f"float[1,{channels},7,7] x", f"y = ConvTranspose<{attributes}>(x, w)", f"float[{channels},1,5,5] w"
    )


def cropped(rows, columns, reader="Conv(c, v)", **options):
    constants = f"float[8,8,1,1] w, {listed('starts', [rows, columns])}, {listed('ends', [20, 20])}, "
    constants += listed("axes", [2, 3]) + ", float[8,8,3,3] v" * ("v)" in reader)
    nodes = f"a = Conv(x, w); c = Slice(a, starts, ends, axes); y = {reader}"
    return Examples("float[1,8,20,20] x", nodes, constants, **options)


def upsampled(nodes, constants, quantised="uint16"):
    constants = f"float[4,8,2,2] w, float[8,1,1] bias{constants}"
    return Examples("float[1,4,6,6] x", nodes, constants, quantised=quantised, input_range="-0.3:0.3")


FORMS = {
    "shift that fills with a value out of range": (
        Examples(
            "float[1,4,8] x",
            "a = Sigmoid(x); y = Pad(a, pads, value)",
            f"{listed('pads', [0, 0, 2, 0, 0, -2])}, float value = {{-1}}",
            quantised="uint8",
        ),
        "pad-value-beyond-input-range",
    ),
    "pool of one pixel": (
        pool("1,8,1,1", f"{SAME}, strides = [2, 2], count_include_pad = 1")._replace(quantised="uint8"),
        None,
    ),
    "largest of all, in a single column": (
        Examples("float[5,8,1] x", "a = QDQ<uint8, 0.03, 128>(x); m = ReduceMax(a); y = QDQ<uint8, 0.02, 100>(m)"),
        None,
    ),
    "crop of five columns": (cropped(0, 5), "crop-before-window"),
    "crop of three columns": (cropped(0, 3), None),
    "crop of three columns in 8 bits": (cropped(0, 3, quantised="uint8"), "crop-before-window"),
    "crop before a padded Conv": (cropped(0, 2, "Conv<pads = [1, 1, 1, 1]>(c, v)"), "crop-before-window"),
    "crop of rows before a padded Conv": (cropped(2, 2, "Conv<pads = [1, 1, 1, 1]>(c, v)"), None),
    "crop before a strided Conv": (cropped(0, 1, "Conv<strides = [2, 2]>(c, v)"), None),
    "crop before patches": (cropped(0, 1, f"AveragePool<{HALVING}>(c)"), "crop-before-window"),
    "bias rounded to whole numbers": (
        upsampled("a = ConvTranspose<strides = [2, 2]>(x, w); y = Add(a, bias)", ""),
        "bias-after-conv-transpose",
    ),
    "second bias": (
        upsampled("a = ConvTranspose<strides = [2, 2]>(x, w, own); y = Add(a, bias)", ", float[8] own"),
        None,
    ),
    "pool of six rows": (pool("1,16,6,24", SAME), "average-pool-few-channels"),
    "pool of eight columns": (pool("1,16,32,8", SAME), "average-pool-few-channels"),
    "long pool of eight columns": (pool("2,12,64,8", SAME), "average-pool-few-channels"),
    "pool of ten columns": (pool("1,16,32,10", SAME), None),
    "pool of eight slices": (pool("1,3,64,40", SAME), None),
    "pool of a batch of four slices": (pool("2,3,32,32", SAME), None),
    "overhang of a volume": (
        pool("1,4,5,5,5", "kernel_shape = [2, 2, 2], strides = [2, 2, 2], ceil_mode = 1"),
        None,
    ),
    "overhang of the columns": (pool("1,4,28,15", f"{HALVING}, ceil_mode = 1"), None),
    "overhang of the rows": (pool("1,4,15,28", f"{HALVING}, ceil_mode = 1"), "average-pool-overhang"),
    "MaxPool rounded up": (
        pool("1,24,12,12", f"{HALVING}, pads = [1, 1, 0, 0], ceil_mode = 1", "MaxPool"),
        "pool-2x2-leading-padding",
    ),
    "wide MaxPool rounded up": (
        pool("1,16,12,12", "kernel_shape = [4, 4], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1", "MaxPool"),
        None,
    ),
    "Pad before an even window": (pool_after_pad("kernel_shape = [2, 2]"), "uncounted-pad-before-pool"),
    "Pad before an odd window": (pool_after_pad("kernel_shape = [3, 3]"), None),
    "Pad before a Transpose": (pool_after_pad("kernel_shape = [2, 2]", source="Abs(x)"), None),
    "Pad before patches": (pool_after_pad(f"{HALVING}, count_include_pad = 1"), "average-pool-padded-patches"),
    "Pad before a float MaxPool": (pool_after_pad(HALVING, "MaxPool", quantised=""), "pool-2x2-leading-padding"),
    "tiles filled with other rows": (end_pad(16), "pad-within-last-tile"),
    "tiles filled with zeros": (end_pad(20), None),
    "zeros where another value is due": (end_pad(20, value=0.5), "pad-within-last-tile"),
    "zeros that Exp has made ones": (end_pad(20, "Exp(x)"), "pad-within-last-tile"),
    "other rows times a scalar": (end_pad(16, "Mul(x, two)"), "pad-within-last-tile"),
    "large edge Pad": (large_edge_pad("Abs"), None),
    "large edge Pad before Flatten": (large_edge_pad("Flatten"), "edge-pad-last-axis"),
    "Softplus after a gain": (
        activation("Softplus", "Mul(x, g)", "1,10,5,24", "float[10,1,1] g"),
        "softplus-tall-tensor",
    ),
    "Softplus after Abs": (activation("Softplus", "Abs(x)", "1,12,28,24"), None),
    "HardSigmoid after Expand": (
        activation("HardSigmoid", "Expand(x, e)", "1,12,8,28", listed("e", [2, 1, 1, 1])),
        "hard-sigmoid-tall-tensor",
    ),
    "negative fraction before LogSoftmax": (scaled_log_softmax(-0.5), "log-softmax-whole-factor"),
    "negative whole number before LogSoftmax": (scaled_log_softmax(-3), None),
    "product that broadcasts its second axis": (batched_product("2,3,3,5,4", "2,1,3,4,5"), None),
    "product that broadcasts its third axis": (batched_product("2,3,3,5,4", "2,3,1,4,5"), "mat-mul-8-bit-rank-5"),
    "5x5 upsampling of three channels": (upsampling(3), None),
    "5x5 upsampling of four channels": (upsampling(4), "depthwise-output-padding"),
}


@pytest.mark.compiler
@pytest.mark.parametrize(("example", "cause"), FORMS.values(), ids=FORMS)
def test_the_lint_warns_exactly_when_the_simulator_is_wrong(example, cause, simulator):
    assert_lint_agrees_with_simulator(example, cause, simulator)


@pytest.mark.slow
@pytest.mark.compiler
@pytest.mark.parametrize("name", [name for name, (_, cause) in FORMS.items() if cause])
def test_the_fixed_model_is_right(name, simulator, tmp_path):
    assert_fixed_model_is_right(FORMS[name][0], simulator, tmp_path)
