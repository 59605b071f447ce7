"""The GPU's verdicts and fixes. No GPU can start here, so the expected outcomes are those that Microsoft reports."""

import numpy as np
import onnx
import pytest

import qnnlint
from qnnlint.qnn.profile import GPU_REPORTS
from qnnlint.qnn.support.table import FORMAT, SupportTable
from tests.helpers import lint_text, parse, run_cli, save
from tools import oracle


def outcome(placement):
    return placement.session if placement.session != "ok" else "cpu" if placement.cpu_nodes else "gpu"


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        ("(float[2,8] x) => (float[2,8] y) { y = Asin(x) }", "cpu"),
        ("(bool[2,8] x) => (bool[8,2] y) { y = Transpose(x) }", "cpu"),
        ("(int64[2,8] x) => (int64[8,2] y) { y = Transpose(x) }", "cpu"),
        ("(int32[2,8] x) => (int32[2,1] y) <int64[1] a = {1}> { y = ReduceSum(x, a) }", "cpu"),
        ("(float[2,2,2,2,8] x) => (float[2,2,2,2,1] y) <int64[1] a = {4}> { y = ReduceSum(x, a) }", "cpu"),
        ("(float[2,2,2,8] x) => (float[2,2,2,1] y) <int64[1] a = {3}> { y = ReduceSum(x, a) }", "gpu"),
        ("(int16[2,8] x) => (int16[2,8] y) { y = Abs(x) }", "cpu"),
        ("(bool[2,8] a, bool[2,8] b) => (bool[2,8] y) { y = And(a, b) }", "gpu"),
        ("(int64[2,8] a, int64[2,8] b) => (bool[2,8] y) { y = Equal(a, b) }", "gpu"),
        ("(float[2,8,4,4] x) => (int64[2,1,4,4] y) { y = ArgMax<axis = 1>(x) }", "gpu"),
        ("(float[2,8,4,4] x) => (int64[1,8,4,4] y) { y = ArgMax<axis = 0>(x) }", "fails"),
        ("(float[1,8,4,4] x) => (float[1,8,4,4] y) { y = LRN<size = 3>(x) }", "gpu"),
        ("(float[2,8] x) => (float[2,8] y) { y = Softplus(x) }", "unknown"),
        ("(bool[2,2,2,8] x) => (bool[2,2,2,8] y) { y = Not(x) }", "gpu"),
        ("(float16[2,2,2,2,2,8] x) => (float16[2,2,2,2,2,8] y) { y = Relu(x) }", "gpu"),
        ("(float[2] x) => (float[2] y) <int32[2] c = {1, 2}> { y = CastLike(c, x) }", "fails"),
        ("(float[2] x) => (float[2] y) <int32[2] c = {1, 2}> { f = CastLike(c, x) y = Add(f, x) }", "gpu"),
        ("(int16[2] x, float[2] like) => (float[2] y) { y = CastLike<saturate = 0>(x, like) }", "fails"),
        ("(float[1,2,8] x) => (float[1,2,8] y) { y = AveragePool<kernel_shape = [3], pads = [1, 1]>(x) }", "fails"),
        ("(float[2,8] x, int32[2,2] i) => (float[2] y) { j = Cast<to = 7>(i) y = GatherND(x, j) }", "cpu"),
        # Inside the graph an int64 tensor is int32, so its rank of 4 does no harm.
        (
            "(int64[1,8] x) => (float[1,1,1,8] y) <int64[2] a = {1, 2}> { u = Unsqueeze(x, a) y = Cast<to = 1>(u) }",
            "gpu",
        ),
    ],
)
def test_reported_outcomes(graph, expected):
    assert outcome(lint_text(f"g {graph}", "qnn-gpu").placement) == expected


def test_a_contrib_op_is_expanded_in_a_model_that_imports_no_standard_opset():
    """The expansion needs an Erf, which the CPU lacks in float64."""
    header = '<ir_version: 10, opset_import: ["com.microsoft": 1]>'
    model = f"{header} g (double[2,4] x) => (double[2,4] y) {{ y = com.microsoft.Gelu(x) }}"
    assert lint_text(model, "qnn-gpu").placement.session == "fails"


def test_a_refusal_gives_its_evidence_and_what_is_accepted():
    (finding,) = lint_text("g (bool[2,8] x) => (bool[8,2] y) { y = Transpose(x) }", "qnn-gpu").findings
    assert (finding.evidence, finding.help) == ("reported", "compute it in int32")
    assert "accepted: float16, float32 or int32" in finding.message


def test_the_table_credits_its_source():
    contents = SupportTable(GPU_REPORTS).contents
    assert (contents["format"], contents["evidence"]) == (FORMAT, "reported")
    assert "winml-cli" in contents["source"]


RESIZE = """(float[1,2,4,4] x) => (float[1,2,8,8] y) <float[4] s = {1,1,2,2}> {
    y = Resize<mode = "linear", coordinate_transformation_mode = "pytorch_half_pixel">(x, "", s)
}"""

PIXEL_SHUFFLE = """(float[2,8,3,5] x) => (float[2,2,6,10] y)
<int64[6] split = {2,2,2,2,3,5}, int64[4] joined = {2,2,6,10}> {
    a = Reshape(x, split)
    b = Transpose<perm = [0,1,4,2,5,3]>(a)
    c = Tanh(b)
    y = Reshape(c, joined)
}"""
SLOW = pytest.mark.slow


def pool(op, attributes, size):
    window = f"kernel_shape = [3,3], strides = [2,2], ceil_mode = 1{attributes}"
    return f"(float[1,4,8,8] x) => (float[1,4,{size},{size}] y) {{ y = {op}<{window}>(x) }}"


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("graph", "fix"),
    [
        (pool("MaxPool", "", 4), "round-pool-down"),
        (pool("MaxPool", ", pads = [1,1,1,1]", 5), "round-pool-down"),
        (pool("AveragePool", ", count_include_pad = 1", 4), "round-pool-down"),
        (pool("AveragePool", ", count_include_pad = 1, pads = [1,1,1,1]", 5), "lower-pool"),
        (RESIZE, "resize-by-half-pixel"),
        ("(float[2,3,4,5,6] a, float[3,1,1,1] b) => (float[2,3,4,5,6] y) { y = Add(a, b) }", "fold-broadcast"),
        ("(float[1,2,4,6,6] x) => (float[1,2,3,5,5] y) { y = MaxPool<kernel_shape = [2,2,2]>(x) }", "lower-pool"),
        ("(float[1,2,4,6,6] x, float[3,2,3,3,3] w) => (float[1,3,2,4,4] y) { y = Conv(x, w) }", "lower-conv"),
        ("(bool[2,8] x) => (bool[8,2] y) { y = Transpose(x) }", "widen-to-int32"),
        (
            "(float[2,2,2,2,8] x) => (float[2,2,2,2,1] y) <int64[1] a = {4}> { y = ReduceSum(x, a) }",
            "fold-reduction",
        ),
        ("(float[2,8] x) => (bool[2,8] y) { y = IsNaN(x) }", "lower-is-nan"),
        pytest.param("(float[2,8,4,4] x) => (int64[1,8,4,4] y) { y = ArgMax(x) }", "plain-arg-max", marks=SLOW),
        pytest.param(PIXEL_SHUFFLE, "fold-transpose", marks=SLOW),
        pytest.param(
            "(float[1,2,8] x) => (float[1,2,8] y) { y = AveragePool<kernel_shape = [3], pads = [1, 1]>(x) }",
            "lower-pool",
            marks=SLOW,
        ),
    ],
)
def test_a_fix_keeps_the_results_and_moves_the_model_to_the_gpu(workdir, graph, fix):
    model = parse(f"g {graph}")
    run = run_cli(save(model), "--target", "qnn-gpu", "--fix", "--output-model", "fixed.onnx", "--format", "json")
    (result,) = run.results
    assert fix in [entry["id"] for entry in result["fixes"]["applied"]]
    assert outcome(qnnlint.lint("fixed.onnx", "qnn-gpu").placement) == "gpu"
    rng, feeds = np.random.default_rng(0), {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        numbers = rng.normal(size=[dim.dim_value for dim in tensor.shape.dim]).astype(np.float32)
        feeds[value.name] = numbers > 0 if tensor.elem_type == onnx.TensorProto.BOOL else numbers
    if "IsNaN" in graph:
        feeds["x"][0, :3] = np.nan
    before, after = (oracle.ask(each, backend="cpu", feeds=feeds).outputs[0] for each in (model, "fixed.onnx"))
    np.testing.assert_allclose(after, before, atol=1e-4)
