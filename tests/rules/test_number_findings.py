"""What the rules about numbers say, and when they keep quiet."""

import numpy as np
import onnx
import pytest

import qnnlint
from qnnlint.ops.ranges.constants import BUDGET
from qnnlint.rules import absurd_scale, erased_mask, fp16_norm_overflow, fp16_overflow, int32_overflow
from tests.helpers import findings_of, lint_text, parse, save

HUGE_FACTOR = fp16_overflow.INFO.bad[0].model


def severities(text, rule, **arguments):
    return [finding.severity for finding in findings_of(lint_text(text, **arguments), rule)]


def test_only_the_cause_is_reported():
    (finding,) = findings_of(lint_text(HUGE_FACTOR), "fp16-overflow")
    assert (finding.severity, finding.tensors) == ("error", ("big",))


def test_the_cpu_computes_in_float32():
    assert not severities(HUGE_FACTOR.replace("[4,8]", "[batch,8]"), "fp16-overflow")
    assert not severities(HUGE_FACTOR, "fp16-overflow", target="qnn-gpu")


def test_a_constant_that_folds_away_does_no_harm():
    text = "g (float[8] x) => (float[8] y) <float a = {1e10}, float b = {1e9}> { k = Div(a, b) y = Mul(x, k) }"
    assert not severities(text, "fp16-overflow")


def test_bf16_has_the_range_of_float32():
    assert severities(HUGE_FACTOR, "fp16-overflow", soc=88)
    assert not severities(HUGE_FACTOR, "fp16-overflow", soc=88, ep_options={"htp_bf16_enable": "1"})


@pytest.mark.parametrize(("high", "expected"), [(200, []), (280, ["note"]), (1000, ["warning"])])
def test_severity_follows_the_input_range(high, expected):
    text = "g (float[8] x) => (float[8] y) { y = Mul(x, x) }"
    assert severities(text, "fp16-overflow", input_ranges={"x": (0, high)}) == expected


def test_a_mask_that_only_reaches_an_output_is_a_note():
    text = "g (bool[8] k, float[8] x) => (float[8] y) <float m = {-3e38}> { y = Where(k, x, m) }"
    assert severities(text, "fp16-overflow") == ["note"]


def test_a_quantiser_cuts_a_mask_before_fp16_can():
    text = erased_mask.INFO.bad[0].model.replace("{-100}", "{-3.4e38}")
    assert not severities(text, "fp16-overflow")
    assert severities(text, "erased-mask") == ["note"]


def test_a_quantised_float_min_mask_is_reported_once():
    loud = [f.rule for f in lint_text(absurd_scale.INFO.bad[0].model).findings if f.severity != "note"]
    assert loud == ["absurd-scale"]


def test_a_norm_of_unknown_size_is_a_note():
    text = fp16_norm_overflow.INFO.bad[0].model.replace("Mul(x, gain)", "Tan(x)")
    assert severities(text, "fp16-norm-overflow") == ["note"]
    assert not severities(text.replace("Tan(x)", "Tanh(x)"), "fp16-norm-overflow")


def test_an_integer_input_with_no_range_is_a_note():
    assert severities(int32_overflow.INFO.bad[1].model, "int32-overflow") == ["note"]


def test_an_absurd_scale_names_its_constant():
    (finding,) = findings_of(lint_text(absurd_scale.INFO.bad[0].model), "absurd-scale")
    assert finding.tensors == ("hidden",)
    assert "-3.4e38" in finding.message


@pytest.mark.parametrize(
    ("step", "scale", "expected"),
    [(0.03, 39.2, ["warning"]), (0.03, 0.41, ["note"]), (0.03, 0.09, []), (0.001, 39.2, ["note"])],
)
def test_a_mask_before_softmax_in_8_bits(step, scale, expected):
    text = f"""g (float[4,8] x, uint8[1,8] mask) => (float[4,8] y)
    <float s = {{{step}}}, uint8 z = {{128}}, float wide = {{{scale}}}, uint8 top = {{250}}> {{
        q = QuantizeLinear(x, s, z)
        d = DequantizeLinear(q, s, z)
        m = DequantizeLinear(mask, wide, top)
        sum = Add(d, m)
        sq = QuantizeLinear(sum, wide, top)
        sd = DequantizeLinear(sq, wide, top)
        y = Softmax(sd)
    }}"""
    assert severities(text, "unlike-ranges") == expected


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize(
    ("value", "rule"), [(np.nan, "non-finite-weight"), (np.inf, "non-finite-weight"), (1e6, "fp16-overflow")]
)
def test_scan_weights_finds_one_bad_value(tmp_path, external, value, rule):
    weights = np.full((BUDGET // 256 + 1, 256), 0.01, np.float32)
    weights[-1, -1] = value
    model = parse(f"g (float[1,{len(weights)}] x) => (float[1,256] y) {{ y = MatMul(x, w) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=external)
    assert not qnnlint.lint(path).findings
    assert [(finding.rule, finding.tensors) for finding in qnnlint.lint(path, scan_weights=True).findings] == [
        (rule, ("w",))
    ]


@pytest.mark.parametrize("value", ["nan", "inf", "-inf", "0", "-1", "3e38", "1e-45"])
@pytest.mark.parametrize(
    "op", ["Add", "Div", "Mul", "Pow", "Max", "Mod<fmod = 1>", "PRelu", "Clip", "QuantizeLinear<saturate = 1>"]
)
def test_extreme_constants_break_no_rule(tmp_path, op, value):
    text = f"""g (float[8] x) => (float[8] y) <float c = {{{value}}}> {{
        a = {op}(x, c)
        f = Cast<to = 1>(a)
        b = {op}(c, f)
        g = Cast<to = 1>(b)
        e = Exp(g)
        p = Pow(e, c)
        r = Reciprocal(p)
        y = Softmax(r)
    }}"""
    assert not qnnlint.lint(save(text, tmp_path / "model.onnx")).errors
