"""`--shape`, `--const` and `--cut-at`, in the lint, the runtime check, `--reference` and `--fix`."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import qnnlint
from tests.helpers import findings_of, lint_text, parse, run_cli, save

TWO_INPUTS = "model (float[batch,length] x, float[batch,length] mask) => (float[batch,length] y) { y = Mul(x, mask) }"
BRANCHES = """
model (float[1,8] x, int64 rate) => (float[1,8] y, float[1,8] z) <int64 wide = {16000}> {
    is_wide = Equal(rate, wide)
    y, z = If(is_wide) <
        then_branch = a () => (float[1,8] y1, float[1,8] z1) { y1 = Sigmoid(x)  z1 = Tanh(x) },
        else_branch = b () => (float[1,8] y2, float[1,8] z2) { y2 = Relu(x)  z2 = Abs(x) }
    >
}"""
DETECTOR = """
model (float[1,6,4] x, float[1,1,6] logits, float[1] least) => (int64[n,3] picked, float[1,6,4] features)
    <int64[1] most = {3}, float[1] overlap = {0.5}>
{
    features = Tanh(x)
    boxes = Sigmoid(x)
    [head] scores = Sigmoid(logits)
    picked = NonMaxSuppression(boxes, scores, most, overlap, least)
}"""
CUT = ("--cut-at", "boxes", "--cut-at", "scores")


def ends(path):
    graph = onnx.load(path).graph
    return [value.name for value in graph.input], [value.name for value in graph.output]


@pytest.mark.parametrize("sizes", ["1,8", "1x8", "[1, 8]", "(1,8)", "1 8"])
def test_a_shape_fixes_every_input_that_shares_its_dimensions(workdir, sizes):
    (result,) = run_cli(save(TWO_INPUTS), "--shape", f"x={sizes}", "--format", "json").results
    assert result["placement"]["compute_share"] == 1
    assert result["target"]["shapes"] == {"x": [1, 8]}
    (note,) = result["findings"]
    assert note["help"].endswith("qnnlint model.onnx --fix --shape x=1,8")


@pytest.mark.parametrize("declared", ["float[?,?]", "float[size,size]", "float[]"])
@pytest.mark.slow
def test_a_shape_fixes_axes_without_names_of_their_own(workdir, declared):
    path = save(f"model ({declared} x) => (float[?,?] y) {{ y = Relu(x) }}")
    assert run_cli(path, "--shape", "x=2,8", "--fix").code == 0
    fixed = onnx.load("model.qnn.onnx").graph
    assert [dim.dim_value for end in (fixed.input, fixed.output) for dim in end[0].type.tensor_type.shape.dim] == [
        2,
        8,
    ] * 2


@pytest.mark.parametrize(
    ("model", "flags", "said"),
    [
        (TWO_INPUTS, ["--shape", "masks=1,8"], "no such input (it has x and mask); did you mean 'mask'?"),
        (TWO_INPUTS, ["--shape", "x=1,8,8"], "float32[batch, length], so give 2 sizes"),
        (TWO_INPUTS, ["--shape", "x=1,WIDTH"], "needs a value: put a whole number in place of WIDTH"),
        (TWO_INPUTS, ["--dim", "length=N"], "needs a value: put a whole number in place of N"),
        (TWO_INPUTS, ["--const", "mask=1"], "fix its shape as well"),
        (BRANCHES, ["--shape", "x=2,8"], "the file fixes axis 0 at 1"),
        (BRANCHES, ["--const", "rate=VALUE"], "needs a value: put a number in place of VALUE"),
        (BRANCHES, ["--const", "rate=0.5"], "int64, which cannot hold 0.5"),
        (BRANCHES, ["--const", "rate=1e30"], "int64, which cannot hold 1e+30"),
        (BRANCHES, ["--const", "rate=nan"], "int64, which cannot hold nan"),
        (BRANCHES, ["--const", "x=1,2"], "which 2 values do not fill"),
        (BRANCHES, ["--const", "rate=fast"], "must be a number"),
        (BRANCHES, ["--cut-at", "y1"], "inside a subgraph"),
        (DETECTOR, ["--cut-at", "box"], "no such tensor; did you mean 'boxes'?"),
        (DETECTOR, ["--cut-at", "head"], "give a tensor, not a node: this one writes scores"),
        (DETECTOR, ["--cut-at", "x"], "nothing would be left"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(workdir, model, flags, said):
    run = run_cli(save(model), *flags)
    assert run.code == 2
    assert said in run.err


def test_a_constant_removes_the_branch_that_is_not_taken(workdir):
    path = save(BRANCHES)
    assert findings_of(qnnlint.lint(path), "unsupported-op")
    assert qnnlint.lint(path, consts={"rate": np.int64(16000)}).placement.cpu_nodes == ()
    (result,) = run_cli(path, "--const", "rate=16000", "--fix", "--format", "json").results
    assert [node.op_type for node in onnx.load("model.qnn.onnx").graph.node] == ["Sigmoid", "Tanh"]
    assert result["fixes"]["interface"] == [{"name": "rate", "before": "int64[]", "after": "a constant"}]
    assert result["fixes"]["verified"]["error"]["max_error"] == 0
    assert result["findings"] == []


def test_a_cut_keeps_the_outputs_before_it_and_drops_what_only_the_tail_read(workdir):
    (result,) = run_cli(save(DETECTOR), *CUT, "--fix", "--format", "json").results
    assert ends("model.qnn.onnx") == (["x", "logits"], ["features", "boxes", "scores"])
    onnx.checker.check_model("model.qnn.onnx", full_check=True)
    assert not onnx.load("model.qnn.onnx").graph.initializer
    assert result["fixes"]["before"]["cpu_nodes"] == 1
    assert result["findings"] == []


def test_a_model_in_memory_is_left_as_it_was():
    model = parse(DETECTOR)
    result = qnnlint.lint(model, cut_at=["boxes", "scores"], consts={"logits": [[[0, 1, 2, 3, 4, 5]]]})
    assert result.placement.cpu_nodes == ()
    assert model == parse(DETECTOR)


@pytest.mark.slow
def test_one_configuration_suits_the_original_and_the_fixed_model(workdir):
    save(DETECTOR.replace("float[1,6,4] x", "float[batch,6,4] x"))
    Path("qnnlint.yaml").write_text("shapes: {x: [1, 6, 4]}\nconsts: {logits: 0.5}\ncut-at: [boxes, scores]\n")
    assert run_cli("model.onnx", "--fix").code == 0
    assert ends("model.qnn.onnx") == (["x"], ["features", "boxes", "scores"])
    assert run_cli("model.qnn.onnx", "--fail-on", "note").code == 0
    assert "--fix has made it 0.5" in run_cli("model.qnn.onnx", "--const", "logits=1").err


@pytest.mark.slow
def test_the_reference_gets_the_constants_and_the_cut_of_a_fixed_model(workdir):
    """The samples still hold the inputs that are gone."""
    np.savez("sample.npz", x=np.ones((1, 6, 4)), logits=np.zeros((1, 1, 6)), least=[0.1])
    run_cli(save(DETECTOR), *CUT, "--const", "logits=2", "--fix")
    (result,) = run_cli(
        "model.qnn.onnx", "--reference", "model.onnx", "--inputs", "sample.npz", "--format", "json"
    ).results
    assert result["errors"] == result["findings"] == []
    assert {output["name"] for output in result["accuracy"]["outputs"]} == {"features", "boxes", "scores"}


@pytest.mark.slow
def test_the_reference_is_cut_before_the_quantisers_q_and_dq(workdir):
    quantised = DETECTOR.replace("picked = NonMaxSuppression(boxes", "codes = QuantizeLinear(boxes, step)\n"
        "rounded = DequantizeLinear(codes, step)\npicked = NonMaxSuppression(rounded")  # fmt: skip
    model = save(quantised.replace("most = {3}", "most = {3}, float step = {0.5}"))
    result = qnnlint.lint(model, cut_at=["rounded", "scores"], reference=save(DETECTOR, "float.onnx"))
    assert "'rounded'" in findings_of(result, "quantisation-loss")[0].message


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("model", "given"), [(BRANCHES, {"consts": {"rate": 8000}}), (DETECTOR, {"cut_at": ["boxes", "scores"]})]
)
@pytest.mark.slow
def test_the_real_runtime_takes_all_that_is_left(model, given):
    runtime = lint_text(model, runtime_check={"runs": 0}, **given).runtime
    assert runtime["outcome"] == "ok"
    assert runtime["placement"]["cpu_nodes"] == []


@pytest.mark.slow
def test_sizes_are_written_though_others_stay_open(workdir):
    run_cli(save(TWO_INPUTS), "--dim", "batch=1", "--fix")
    batch, length = onnx.load("model.qnn.onnx").graph.input[0].type.tensor_type.shape.dim
    assert (batch.dim_value, length.dim_param) == (1, "length")


@pytest.mark.parametrize("bounds", ["-1:1", "-.5:.5", "-1e1,0"])
def test_a_negative_range_needs_no_equals_sign(workdir, bounds):
    assert run_cli(save(TWO_INPUTS), "--input-range", bounds, "--shape", "x=1,8").code == 0
