"""Sizes that an op cannot take: what is said of them, and that the runtime does just that."""

import shlex

import pytest

import qnnlint
from qnnlint.qnn.examples import Examples
from tests.helpers import parse
from tools import defects, oracle

CREATION, RUN, UNCHECKED = "session creation fails", "the first run fails", "HTP runs"
IMAGE, FILTERS = "float[1,{{%d|%d}},8,8] x", "float[4,2,3,3] w"
ROWS, POOL = "float[1,2,{{2|3}},8] x", "y = %sPool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = %d>(x)"
MATRIX, CHANNELS = "float[2,{{6|4}}] x", "float[4] s, float[4] b"

# What happens, the words for the size at fault, and the model with a near miss.
CASES = [
    (CREATION, "axis 2 of its input has size 24, and its window of 32", "float[1,1,{{24|32}}] x",
     "y = Conv<strides = [16]>(x, w)", "float[4,1,32] w"),
    (CREATION, "needs at least 30", "float[1,1,{{8|30}}] x", "c = Conv<pads = [1, 1]>(x, w); y = Relu(c)",
     "float[4,1,32] w"),
    (CREATION, "axis 3 of its input has size 4, and its window of 5", "float[1,2,8,{{4|5}}] x",
     "c = Conv<dilations = [2, 2]>(x, w); y = Relu(c)", FILTERS),
    (CREATION, "takes 2 channels", IMAGE % (3, 2), "y = Conv(x, w)", FILTERS),
    (CREATION, "takes 4 channels in 2 groups", IMAGE % (5, 4), "y = Conv<group = 2>(x, w)", FILTERS),
    (CREATION, "2 groups cannot divide", "float[1,4,8,8] x", "y = Conv<group = 2>(x, w)", "float[{{5|4}},2,3,3] w"),
    (CREATION, "its bias has size 3", "float[1,2,8,8] x", "y = Conv(x, w, b)", FILTERS + ", float[{{3|4}}] b"),
    (CREATION, "takes 4 channels", IMAGE % (3, 4), "y = ConvTranspose(x, w)", FILTERS),
    (CREATION, "leave no result", "float[1,4,{{1|4}},8] x", "y = ConvTranspose<pads = [2, 0, 2, 0]>(x, w)", FILTERS),
    (CREATION, "window of 3", ROWS, POOL % ("Max", 1), ""),
    (CREATION, "window of 3", ROWS, POOL % ("Lp", 0), ""),
    (CREATION, "window of 3", "float[1,2,{{1|2}},8] x", POOL % ("Max", 0), ""),  # a partial window is taken
    (CREATION, "axis 4 of its input has size 1", "float[1,2,4,4,{{1|2}}] x",
     "y = AveragePool<kernel_shape = [2, 2, 2], strides = [2, 2, 2]>(x)", ""),
    (CREATION, "needs a multiple of 4", IMAGE % (6, 8), "y = DepthToSpace<blocksize = 2>(x)", ""),
    (CREATION, "axis 2 of its input has size 5", "float[1,2,{{5|6}},4] x", "y = SpaceToDepth<blocksize = 2>(x)", ""),
    (CREATION, "needs a multiple of 8", MATRIX, "y = Reshape(x, s)", "int64[2] s = {8, -1}"),
    (CREATION, "axis 1 of its input has size 6, and the other", MATRIX, "y = MatMul(x, w)", "float[4,3] w"),
    (CREATION, "axis 1 of its input has size 6, and another", MATRIX, "y = Add(x, w)", "float[4] w"),
    (CREATION, "another operand has 4", MATRIX, "y = Concat<axis = 0>(x, w)", "float[2,4] w"),
    (CREATION, "add up to 4", MATRIX, "y, z = Split<axis = 1>(x, s)", "int64[2] s = {1, 3}"),
    (CREATION, "less than k=5", "float[2,{{4|5}}] x", "y, z = TopK(x, k)", "int64[1] k = {5}"),
    (RUN, "12 elements, and the shape [4, 2] needs 8", MATRIX, "y = Reshape(x, s)", "int64[2] s = {4, 2}"),
    (RUN, "its scale has 4", IMAGE % (6, 4), "y = InstanceNormalization(x, s, b)", CHANNELS),
    (RUN, "its scale has 4", MATRIX, "y = LayerNormalization(x, s, b)", CHANNELS),
    (RUN, "its bias has size 5", "float[2,4] x", "y = Gemm(x, w, b)", "float[4,3] w, float[{{5|3}}] b"),
    (RUN, "reads index 4", "float[{{4|5}},6] x", "y = Gather(x, i)", "int64[2] i = {1, 4}"),
    (RUN, "reads index 4", "float[{{4|5}},6] x", "y = GatherND(x, i)", "int64[1,2] i = {4, 1}"),
    (RUN, "needs at least 5", "float[1,{{4|5}}] x", 'y = Pad<mode = "reflect">(x, p)', "int64[4] p = {0, 4, 0, 4}"),
    (RUN, "too short for 4 parts", "float[2,{{5|8}}] x", "a, b, c, d = Split<axis = 1, num_outputs = 4>(x)", ""),
    (RUN, "the same index has 6", MATRIX + ", float[4,5] z", 'y = Einsum<equation = "ij,jk->ik">(x, z)', ""),
    (UNCHECKED, "its slope has 4", IMAGE % (6, 4), "y = PRelu(x, s)", "float[4,1,1] s"),
    (UNCHECKED, "its weight has 4", "float[3,1,{{5|4}}] x", "y = LSTM<hidden_size = 4>(x, w, r)",
     "float[1,16,4] w, float[1,16,4] r"),
]  # fmt: skip
each_case = pytest.mark.parametrize(
    ("outcome", "words", "examples"), [(*case[:2], Examples(*case[2:])) for case in CASES], ids=[c[3] for c in CASES]
)


def build(example):
    model, feeds = defects.build(example)
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
        output.type.tensor_type.elem_type = output.type.tensor_type.elem_type or 1
    return model, feeds


def errors(model, **options):
    result = qnnlint.lint(model, **options)
    assert not result.errors
    return [finding for finding in result.findings if finding.severity == "error"]


@each_case
def test_the_size_at_fault_is_named(outcome, words, examples):
    result = qnnlint.lint(build(examples.bad)[0])
    (finding,) = (finding for finding in result.findings if words in finding.message)
    assert finding.message.startswith(outcome)
    assert (result.placement.session == "fails") == (outcome == CREATION)
    assert not {"empty", "data-dependent-shape"} & {finding.cause for finding in result.findings}
    # The least size that a MaxPool takes still leaves its window hanging over, which HTP gets wrong.
    assert {finding.cause for finding in errors(build(examples.good)[0])} <= {"max-pool-larger-than-input"}


@pytest.mark.compiler
@each_case
def test_on_the_runtime(outcome, words, examples, simulator):
    model, feeds = build(examples.bad)
    verdict = oracle.ask(model)
    assert (verdict.session == "fails") == (outcome == CREATION), words
    if outcome != CREATION:
        assert bool(verdict.cpu_compute) == (outcome == RUN)
        assert simulator.cpu(model, feeds).phase == "run"
    assert oracle.ask(build(examples.good)[0]).session == "ok"


OPEN = """g (float[batch,2,height,width] x) => (float[batch,?,?,?] y) <float[2,2,1,1] w = {1, 2, 3, 4}> {
    c = Conv<strides = [2, 2]>(x, w)
    y = SpaceToDepth<blocksize = 4>(c) }"""
POSITIONS = "g (float[batch,tokens] x) => (float[batch,tokens] y) <float[4] p = {1, 2, 3, 4}> { y = Add(x, p) }"


@pytest.mark.parametrize(
    ("text", "dims", "blamed", "offered"),
    [
        (OPEN, {"batch": 1, "height": 16, "width": 20}, "--dim width=20", {"width": 24}),
        (
            OPEN,
            {"batch": 1, "height": 20, "width": 20},
            "--dim height=20 and --dim width=20",
            {"height": 24, "width": 24},
        ),
        (POSITIONS, {"batch": 2, "tokens": 6}, "--dim tokens=6", {"tokens": 4}),
    ],
)
def test_the_dim_at_fault_is_named_with_a_value_that_fits(text, dims, blamed, offered):
    (finding,) = errors(parse(text), dims=dims)
    assert finding.help.startswith(f"the size comes from {blamed}; the model takes")
    words = shlex.split(finding.help.splitlines()[1])[3::2]
    assert {name: int(size) for name, size in (word.split("=") for word in words)} == dims | offered
    assert errors(parse(text), dims=dims | offered) == []


def test_a_dim_is_not_blamed_for_a_size_that_the_file_fixes():
    (finding,) = errors(parse(OPEN.replace("width", "20")), dims={"batch": 1, "height": 16})
    assert finding.help.startswith("the size is fixed in the file")


LOOP = """g (float[1,3,4,4] x, int64 turns) => (float[1,3,4,4] y, float[?,5,9] all)
<int64 two = {2}, int64 none = {0}, bool yes = {1}, int64[2] rows = {5, 9}> {
    y, all = Loop<body = b (int64 n, bool on, float[1,3,4,4] s) => (bool go, float[1,3,4,4] t, float[5,9] r) {
        go = Identity(on) t = Neg(s) r = Reshape(s, rows)
    }>(%s, yes, x) }"""


@pytest.mark.parametrize(("turns", "rules"), [("two", ["impossible-size"]), ("none", []), ("turns", [])])
def test_a_loop_is_examined_if_it_is_sure_to_be_entered(turns, rules):
    assert [finding.rule for finding in errors(parse(LOOP % turns))] == rules
