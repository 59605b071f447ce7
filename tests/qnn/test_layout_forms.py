"""Forms that turn on where the runtime keeps the channels, or on a length: the lint agrees with the simulator."""

import pytest

from qnnlint.qnn.catalogue import DEFECTS
from qnnlint.qnn.examples import Examples
from tests.qnn.agreement import assert_fixed_model_is_right, assert_lint_agrees_with_simulator
from tests.qnn.test_everyday_forms import used
from tests.qnn.test_exported_forms import sizes

COLUMNS, LAST_ROW, SHIFTED = "average-pool-down-columns", "average-pool-last-row", "log-softmax-of-64n-plus-1"
UNSCALED, COPIED, PRODUCT = "unscaled-concat-operand", "copied-encoding", "product-over-channels"
CUTS = (sizes(start=[0]), sizes(middle=[16]), sizes(channels=[1]))
CHANNELS_FIRST, CHANNELS_LAST = "Transpose<perm = [0, 3, 1, 2]>", "Transpose<perm = [0, 2, 3, 1]>"
SLICED = "Slice(u, start, middle, channels)"


def pooled(shape, kernel, stride, pads, quantised=""):
    pool = f"AveragePool<kernel_shape = [{kernel}, 1], strides = [{stride}, 1], pads = [{pads[0]}, 0, {pads[1]}, 0]>"
    return Examples(f"float{shape} x", f"a = Neg(x); y = {pool}(a)", quantised=quantised)


def pooled_volume(kernel, stride, quantised=""):
    window = f"kernel_shape = {kernel}, strides = {[stride] * 3}, pads = {[size // 2 for size in kernel] * 2}"
    nodes = f"a = Abs(x); y = AveragePool<{window}, count_include_pad = 1>(a)"
    return Examples("float[1,4,8,8,8] x", nodes, quantised=quantised)


def logits(length):
    return Examples(f"float[50,{length}] x", "a = Mul(x, k); y = LogSoftmax(a)", "float[1] k = {2}")


def joined(operand, shape, convs, tail="y = Neg(j)"):
    layers = "".join(f"c{n} = Conv(x{n}, w); " for n in range(convs))
    nodes = f"a = {operand}; {layers}j = Concat<axis = 1>(a, {', '.join(f'c{n}' for n in range(convs))}); {tail}"
    inputs = ", ".join([f"float{shape} u", *(f"float[1,16,6,6] x{n}" for n in range(convs))])
    constants = used(nodes, "float[16,16,1,1] w", f"float[8,{16 + 16 * convs},1,1] v", *CUTS)
    return Examples(inputs, nodes, constants, quantised="uint16")


def shuffled(maker):
    before, after = "QDQ<uint8, 0.03, 128>", "QDQ<uint8, 0.045, 128>"
    nodes = f"a = {before}(x); m = {maker}; b = {before}(m); d = DepthToSpace<blocksize = 2>(b); y = {after}(d)"
    return Examples("float[1,16,8,8] x", nodes)


def mixed(rows, side, source="Conv(x, w)", quantised="uint8", beside=""):
    nodes = f"c = {source}; pixels = Reshape(c, flat); m = MatMul(queries, pixels); y = Reshape(m, image); {beside}"
    constants = f"float[8,8,1,1] w, {sizes(flat=[1, 8, -1], image=[1, -1, side, side])}"
    return Examples(f"float[1,{rows},8] queries, float[1,8,{side},{side}] x", nodes, constants, quantised=quantised)


def gated(channels, steps):
    nodes = "c = Conv(x, w); a, b = Split<axis = 1, num_outputs = 2>(c); t = Tanh(a); s = Sigmoid(b); y = Mul(t, s)"
    return Examples(f"float[1,8,{steps}] x", nodes, f"float[{2 * channels},8,1] w", quantised="uint16")


# The Unsqueeze has the lint replay the change of layout, which takes out the Transposes.
HEADS = Examples(
    "float[1,16,6,6] x",
    f"""c = Conv(x, w); t = {CHANNELS_LAST}(c); a = Reshape(t, boxes); d = Conv(c, w); u = {CHANNELS_LAST}(d)
    b = Reshape(u, boxes); j = Concat<axis = 1>(a, b); y = Unsqueeze(j, front)""",
    f"float[16,16,1,1] w, {sizes(boxes=[1, -1, 4], front=[0])}",
    quantised="uint16",
)
FORMS = [
    (pooled([1, 64, 50, 1], 3, 1, (1, 1)), COLUMNS),
    (pooled([1, 32, 50, 1], 3, 1, (1, 1)), None),
    (pooled([1, 16, 20, 4], 3, 2, (1, 1)), COLUMNS),
    (pooled([1, 64, 16, 4], 3, 2, (1, 1)), None),
    (pooled([1, 64, 21, 1], 2, 2, (0, 1), "uint16"), LAST_ROW),
    (pooled([1, 64, 21, 1], 2, 2, (0, 1)), None),
    (pooled_volume([5, 1, 1], 1), None),
    (pooled_volume([3, 3, 3], 1, "uint8"), None),
    (pooled_volume([1, 3, 3], 2, "uint8"), "average-pool-counted-padding"),
    (logits(65), SHIFTED),
    (logits(97), None),
    (joined(SLICED, [1, 32, 6, 6], 3), UNSCALED),
    (joined(SLICED, [1, 32, 6, 6], 2), None),
    (joined(SLICED, [1, 32, 6, 6], 2, "y = Conv(j, v)"), UNSCALED),
    (joined(SLICED, [1, 32, 6, 6], 3, "y = Add(a, x0); z = Neg(j)"), UNSCALED),
    (joined("Identity(u)", [1, 16, 6, 6], 2, f"y = {CHANNELS_LAST}(j)"), UNSCALED),
    (joined(f"{CHANNELS_FIRST}(u)", [1, 6, 6, 16], 1, "y = Conv(j, v)"), None),
    (joined(f"{CHANNELS_FIRST}(u)", [1, 6, 6, 16], 1, "d = Conv(a, w); y = Concat<axis = 1>(j, d)"), None),
    (HEADS, None),
    (shuffled("Neg(a)"), None),
    (shuffled("MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(a)"), None),
    (shuffled("LeakyRelu(a)"), COPIED),
    (mixed(100, 40), PRODUCT),
    (mixed(64, 40), None),
    (mixed(48, 14, beside="t = Transpose<perm = [0, 2, 1]>(pixels); z = Neg(t)"), None),
    (mixed(64, 8), None),
    (mixed(48, 14, "Neg(x)"), None),
    (mixed(48, 14, quantised="uint16"), None),
    (gated(32, 16), "tanh-of-16-rows"),
    (gated(16, 50), None),
]


@pytest.mark.slow
@pytest.mark.compiler
@pytest.mark.parametrize(("example", "cause"), FORMS)
def test_the_lint_agrees_with_the_simulator(example, cause, simulator):
    assert_lint_agrees_with_simulator(example, cause, simulator)


@pytest.mark.slow
@pytest.mark.compiler
@pytest.mark.parametrize(
    "example",
    [
        *(example for example, cause in FORMS if cause),
        *(DEFECTS[cause].examples.bad for cause in ("flat-gather-between-transposes", "pixel-conv-to-rank-5")),
    ],
)
def test_the_fixed_model_is_right(example, simulator, tmp_path):
    assert_fixed_model_is_right(example, simulator, tmp_path)
