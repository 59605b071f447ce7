"""Naming the layers behind an output's error."""

import shlex

import numpy as np
import pytest
from onnxruntime.quantization import QuantType

import qnnlint
from qnnlint.qnn.examples import Examples
from tests.helpers import findings_of, run_cli, save
from tests.runtime_check.quantised import quantise, save_float_model
from tests.runtime_check.support import check, with_weights
from tools import defects

# Both Convs are miscomputed, and the first matters a thousand times less.
TWO_FAULTS = """net (float[1,32,256] x) => (float[1,32,256] y) <float tiny = {0.001}> {
    [before] a = Tanh(x)
    [harmless] b = Conv<dilations = [12], pads = [36, 36]>(a, v)
    [damp] c = Mul(b, tiny)
    [join] d = Add(a, c)
    [harmful] e = Conv<dilations = [12], pads = [36, 36]>(d, w)
    [after] y = Neg(e)
}"""
NEGATED = "net (float[1,8,6,6] x) => (float[1,8,6,6] y) { y = Neg(x) }"


@pytest.mark.parametrize(
    ("outlier", "options", "node", "source"),
    [
        (100, {}, "second", "rounding"),
        (100, {"per_channel": False, "activation_type": QuantType.QUInt16}, "second", "weights"),
        (1, {"calibration_scale": 0.3}, "first", "clipping"),
    ],
)
def test_quantisation_loss_is_traced_on_the_cpu_alone(workdir, outlier, options, node, source):
    result = qnnlint.lint(reference=save_float_model(outlier), model=quantise(**options), inputs="x.npy")
    first = result.accuracy["layers"][0]
    assert (first["node"], first["source"], result.accuracy["searches"][0]["verdict"]) == (node, source, "named")
    assert findings_of(result, "quantisation-loss")[0].nodes[0] == node


def test_a_clipped_input_is_not_called_the_result_of_its_reader(workdir):
    save_float_model()
    save("net (float[1,8,6,6] x) => (float[1,8,6,6] y) { [wave] y = Sin(x) }", "float.onnx")
    result = qnnlint.lint(quantise(calibration_scale=0.3), reference="float.onnx", inputs="x.npy")
    (finding,) = findings_of(result, "quantisation-loss")
    assert any(detail.endswith("wave (Sin), by clipping its input") for detail in finding.details)
    assert finding.fix.automatic


def test_a_dropped_relu6_is_no_loss_and_even_losses_are_called_spread(workdir):
    save_float_model()
    result = qnnlint.lint(quantise(), reference="float.onnx", inputs="x.npy", min_cosine=0.999999)
    assert {layer["source"] for layer in result.accuracy["layers"]} == {"rounding", "weights"}
    chain = " ".join(f"t{n + 1} = Sub(t{n}, x)" for n in range(30))
    save(f"net (float[1,8,6,6] x) => (float[1,8,6,6] t30) {{ t0 = Sin(x) {chain} }}", "float.onnx")
    result = qnnlint.lint(quantise(), reference="float.onnx", inputs="x.npy", min_cosine=0.999999)
    assert "spread over many layers" in findings_of(result, "quantisation-loss")[0].details[-1]


def test_another_model_is_not_blamed_on_quantisation(workdir):
    save_float_model()
    quantise()
    result = qnnlint.lint("model.onnx", reference=save(NEGATED, "other.onnx"), inputs="x.npy")
    assert (result.accuracy["layers"], result.accuracy["searches"][0]["verdict"]) == ([], "not-found")


@pytest.mark.compiler
def test_the_harmful_layer_is_named_and_its_repro_reproduces(workdir):
    save(with_weights(TWO_FAULTS, v=(32, 32, 7), w=(32, 32, 7)))
    flags = ("--runtime-check", "--runs=0", "--save-repro=repro.onnx", "--report=html=report.html", "--format=json")
    (result,) = run_cli("model.onnx", *flags).results
    (finding,) = (each for each in result["findings"] if each["rule"] == "wrong-output")
    assert (finding["nodes"], result["runtime"]["divergence"]["node"]) == (["harmful"], "harmful")
    harmless = next(layer for layer in result["accuracy"]["layers"] if layer["node"] == "harmless")
    assert harmless["own_error"] > 0.1 > 0.01 > harmless["share"]
    assert "Layers that lose accuracy on the simulator" in (workdir / "report.html").read_text()
    assert "[wrong-output]" in run_cli(*shlex.split(finding["help"].splitlines()[1])[1:], "--search-seconds=0").out


@pytest.mark.compiler
def test_no_layer_is_blamed_when_time_runs_out():
    result = check(with_weights(TWO_FAULTS, v=(32, 32, 7), w=(32, 32, 7)), search_seconds=0.01, sample_seconds=0)
    (finding,) = findings_of(result, "wrong-output")
    assert (finding.nodes, result.runtime["divergence"]) == ((), None)
    assert "not found" in finding.details[-1]


@pytest.mark.compiler
def test_a_fault_that_needs_its_neighbour_is_found_with_it():
    result = check("""net (float[4,64] x) => (float[4,64] y) <float minus = {-2}> {
        [before] a = Tanh(x)
        [factor] b = Mul(a, minus)
        [softmax] c = Softmax(b)
        [after] y = Sqrt(c)
    }""")
    assert set(findings_of(result, "wrong-output")[0].nodes) == {"factor", "softmax"}


@pytest.mark.slow
@pytest.mark.compiler
def test_a_fault_that_only_the_cut_causes_is_not_blamed():
    """Cut off from the Conv before it, the Resize would be left to rescale for the Concat, which it cannot do."""
    negations, faint = "; ".join(f"t{n + 1} = Neg(t{n})" for n in range(5)), ", ".join(["0.3, -0.2"] * 32)
    example = Examples(
        "float[1,8,4,4] t0, float[1,8,8,8] u, float[1,8,16,16] image",
        f"""{negations}; wide = Conv(u, v); c = Conv(t5, w); up = Resize(c, , twice); neck = Concat<axis = 1>(up, wide)
        scores = Conv(neck, head); a = Tanh(scores); r = Resize(a, , twice); dim = Mul(image, k)
        y = Concat<axis = 1>(r, dim)""",
        f"float[8,8,1,1] w = {{{faint}}}, float[8,8,1,1] v, float[8,16,1,1] head, "
        "float[4] twice = {1, 1, 2, 2}, float k = {0.6}",
        quantised="uint8",
    )
    model, _ = defects.build(example)
    (finding,) = findings_of(check(model), "wrong-output")
    assert "y" in finding.nodes
    assert "neck" not in finding.nodes


@pytest.mark.compiler
def test_awkward_values_are_tried_too_and_give_a_warning():
    result = check("net (float[8,64] x) => (float[8,64] y) <float two = {2}> { [square] y = Pow(x, two) }")
    (finding,) = findings_of(result, "wrong-output")
    assert (finding.severity, finding.nodes) == ("warning", ("square",))
    assert "awkward" in result.accuracy["outputs"][0]["worst_sample"]


@pytest.mark.compiler
def test_awkward_values_raise_no_alarm_at_a_threshold():
    result = check("net (float[8,64] x) => (float[8,64] y) { y = Sign(x) }")
    assert (result.accuracy["samples"], findings_of(result, "wrong-output")) == (2, [])


@pytest.mark.compiler
def test_a_later_sample_counts(workdir):
    np.save("x.npy", np.float32([1, 2, 400, 3]).reshape(4, 1, 1) * np.ones(8))
    result = check("net (float[1,8] x) => (float[1,8] y) { [square] y = Mul(x, x) }", inputs="x.npy", search_seconds=0)
    assert (result.accuracy["outputs"][0]["worst_sample"], result.accuracy["outputs"][0]["faulty_samples"]) == (
        "x.npy[2]",
        1,
    )
    assert result.runtime["outputs"][0]["fault"]


@pytest.mark.compiler
def test_awkward_values_that_the_model_refuses_are_left_out():
    result = check("""net (float[64] x) => (float[64] y) <int64[1] all = {64}> {
        places = NonZero(x)
        flat = Reshape(places, all)
        y = Gather(x, flat)
    }""")
    assert (result.errors, result.runtime["outcome"], result.accuracy["samples"]) == ((), "ok", 1)
