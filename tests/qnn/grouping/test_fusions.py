"""Fusions and their near misses. The differential suite covers the rest of each boundary."""

import pytest

from qnnlint.model.load import load_graph
from qnnlint.placement.predict import place
from qnnlint.target import make_target
from tests.helpers import parse
from tools.differential import patterns
from tools.differential.runner import compare_all
from tools.oracle import ask

GELU = """<ir_version: 10, opset_import: ["": 17]>
g (float[2,4] x) => (float[2,4] y %s) <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
    scaled = %s
    [culprit] erf = Erf(scaled)
    raised = Add(erf, one)
    product = Mul(x, raised)
    y = Mul(product, half)
    %s
}"""
WINDOWS = """g (float[%(batch)d,4,4,2] x) => (float[?,?,?,?] y)
<int64[6] split = {%(batch)d, 2, 2, 2, 2, 2}, int64[4] merged = {-1, 2, 2, 2}> {
    a = Reshape(x, split)
    [culprit] b = Transpose<perm = %(perm)s>(a)
    y = Reshape(b, merged)
}"""
DYNAMIC = """g (float[2,2] x) => (float[2,2] y)
<int8[2,2] w = {1, 2, 3, 4}, float step = {0.1}, float[2] bias = {1, 2}> {
    codes, scale, zero = DynamicQuantizeLinear(x)
    [culprit] total = MatMulInteger(codes, w, zero)
    real = Cast<to = 1>(total)
    scales = Mul(scale, step)
    product = Mul(real, scales)
    y = Add(product, %s)
}"""
SWAP = [0, 1, 3, 2, 4, 5]

FUSED = {
    "GeluFusion": GELU % ("", "Div(x, root)", ""),
    "Rank6ToRank5Fusion": WINDOWS % {"batch": 1, "perm": SWAP},
    "DQMatMulIntegerFusion": DYNAMIC % "bias",
}
MISSED = {
    "x is the second operand": GELU % ("", "Mul(root, x)", ""),
    "also needed elsewhere": GELU % (", float[2,4] erf", "Div(x, root)", ""),
    "does not come from a Div or Mul": GELU % ("", "Sin(x)", ""),
    "leaves an axis of size 1 in place": WINDOWS % {"batch": 2, "perm": SWAP},
    "only as an exact space-to-depth": WINDOWS % {"batch": 1, "perm": [0, 1, 3, 5, 2, 4]},
    "something other than a constant bias": DYNAMIC % "x",
}
LEAKING = GELU % (", float[2,4] other", "Div(x, root)", "other = Sin(scaled)")


def placed(text):
    return place(load_graph(parse(text)), make_target())


@pytest.mark.parametrize("name", FUSED)
def test_a_pattern_is_one_unit_on_the_npu(name):
    placement = placed(FUSED[name])
    assert [unit.fusion for unit in placement.units] == [name]
    assert not placement.cpu_nodes


@pytest.mark.parametrize("words", MISSED)
def test_a_near_miss_says_what_is_wrong(words):
    (why,) = [why for node, why in placed(MISSED[words]).cpu_nodes.items() if node.name == "culprit"]
    assert words in why.reason
    assert why.remedy


def test_a_result_that_is_fused_away_fails_the_session():
    assert [failure.refusal.cause for failure in placed(LEAKING).failures] == ["fused-result-lost"]


@pytest.mark.compiler
@pytest.mark.parametrize(("operands", "session"), [("x, gate", "ok"), ("gate, x", "fails")])
def test_sm8350_takes_a_float_hardsigmoid_only_inside_a_hardswish(operands, session):
    body = f"[a] gate = HardSigmoid<alpha = 0.16666667>(x) [b] y = Mul({operands})"
    model = parse(f"g (float[4] x) => (float[4] y) {{ {body} }}")
    assert place(load_graph(model), make_target(soc=30)).session == ask(model, soc=30).session == session


@pytest.mark.compiler
def test_the_provider_agrees_on_these():
    assert {name: ask(parse(text)).trace["summary"]["fusion_count"].keys() for name, text in FUSED.items()} == {
        name: {name} for name in FUSED
    }
    assert all("culprit" in dict(ask(parse(text)).cpu) for text in MISSED.values())
    assert ask(parse(LEAKING)).session == "fails"


@pytest.mark.compiler
def test_generated_patterns_agree_with_the_compiler():
    comparisons = compare_all(patterns.samples(seed=0, count=4 * len(patterns.PATTERNS)), patterns.MEASURES)
    assert {each.sample.name: each.differences for each in comparisons if each.differences} == {}
