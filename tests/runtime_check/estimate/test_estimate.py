"""`--estimate`, against the real compiler."""

import json
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

import qnnlint
from qnnlint.runtime_check.estimate import estimator
from qnnlint.runtime_check.estimate.compilation import compile_model
from qnnlint.runtime_check.estimate.stand_in import MODE
from qnnlint.target import make_target
from tests.helpers import findings_of, parse, run_cli, save

pytestmark = pytest.mark.compiler
CONV = "Conv<pads = [1,1,1,1]>({}, w)"


def network(*layers, side=32, channels=32):
    """A chain of ops, each written with `{}` for its input and named as the TorchScript exporter would."""
    image = f"float[1,{channels},{side},{side}]"
    body = "\n".join(f"t{number + 1} = {op.format(f't{number}')}" for number, (_, op) in enumerate(layers))
    model = parse(f"net ({image} t0) => ({image} t{len(layers)}) {{ {body} }}")
    for node, (module, _) in zip(model.graph.node, layers, strict=True):
        node.name = f"/{module}/{node.op_type}"
    weights = np.random.default_rng(0).normal(0, 0.05, (channels, channels, 3, 3)).astype(np.float32)
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    return model


def convs(number, **sizes):
    return network(*((f"layer.{n}", CONV) for n in range(number)), **sizes)


def test_chips_share_one_compilation_and_differ_in_calibration(workdir, monkeypatch):
    compiled = []
    real = estimator.compile_staged
    monkeypatch.setattr(
        estimator, "compile_staged", lambda *given, **named: compiled.append(1) or real(*given, **named)
    )
    Path("qnnlint.yaml").write_text("latency-budget: 0.001 ms\n")
    run = run_cli(save(convs(3)), "--estimate", "--soc", "x-elite,8-elite,SM8975", "--report", "json=out.json")
    results = json.loads(Path("out.json").read_text())["results"]
    laptop, phone, unknown = (result["estimate"] for result in results)

    assert len(compiled) == 1
    assert laptop["cycles"] == phone["cycles"] == unknown["cycles"] > 0
    assert laptop["low_ms"] < laptop["latency_ms"] < laptop["high_ms"] <= 3 * laptop["low_ms"]
    assert phone["latency_ms"] < laptop["latency_ms"]
    assert laptop["context_bytes"] > 32 * 32 * 9 * 2
    assert (laptop["calibrated"], laptop["complete"], laptop["cpu"]) == (True, True, None)
    assert (unknown["calibrated"], unknown["latency_ms"]) == (False, None)
    assert [(module["module"], module["occurrences"]) for module in laptop["modules"]] == [("layer.*", 3)]

    assert [finding["cause"] for finding in results[0]["findings"]] == ["estimate-over-budget"]
    assert run.code == 2
    assert "the latency budget cannot be checked" in run.err
    for words in ("stand-in chip QCS9100", "Qualcomm published", "SM8975 has no calibration", "layer.*, 3 times"):
        assert words in run.out
    assert sorted(path.name for path in Path().glob("[!.]*")) == ["model.onnx", "out.json", "qnnlint.yaml"]


def test_each_partition_counts_once_and_the_cpu_is_set_apart():
    cut = "Hardmax({})"
    model = network(("a", CONV), ("cut", cut), *((name, CONV) for name in "bcdfghij"), ("cut2", cut), ("e", CONV))
    estimate = qnnlint.lint(model, estimate=True).estimate
    first, second, third = parts = estimate["partitions"]
    assert [(part["first_node"], part["nodes"]) for part in parts] == [("/a/Conv", 1), ("/b/Conv", 8), ("/e/Conv", 1)]
    assert second["cycles"] > max(first["cycles"], third["cycles"])
    for key in ("cycles", "latency_ms", "context_bytes"):
        assert estimate[key] == pytest.approx(sum(part[key] for part in parts), rel=1e-3)
    assert not estimate["complete"]
    cpu = estimate["cpu"]
    assert (cpu["nodes"], cpu["crossings"], cpu["crossing_bytes"]) == (2, 4, 4 * 4 * 32**3)
    assert cpu["measured_ms"] > 0
    assert {name for entry in estimate["nodes"] for name in entry["nodes"]} == {f"/{x}/Conv" for x in "abcdefghij"}


def test_removing_the_costliest_node_saves_its_share():
    layers = [("stem", CONV), ("act", "Relu({})"), ("odd", "Softmax<axis = 2>({})"), ("head", CONV)]
    estimate = qnnlint.lint(network(*layers), estimate=True).estimate
    top = estimate["nodes"][0]
    assert top["nodes"] == ["/odd/Softmax"]
    assert sum(entry["share"] for entry in estimate["nodes"]) == pytest.approx(1, abs=1e-4)
    assert ["/stem/Conv", "/act/Relu"] in [entry["nodes"] for entry in estimate["nodes"]]
    without = compile_model(network(*layers[:2], layers[3]), make_target())
    assert 1 - without.cycles / estimate["cycles"] == pytest.approx(top["share"], abs=0.15)


@pytest.mark.slow
def test_growth_is_judged_on_cycles_which_repeat_exactly(workdir):
    def compared(new):
        return run_cli(save(new), "--estimate", "--compare", "old.onnx", "--max-latency-growth", "0%")

    save(convs(2), "old.onnx")
    same, deeper = compared(convs(2)), compared(convs(6))
    assert (same.code, deeper.code) == (0, 1)
    assert "(the same cycles)" in same.out
    assert " ms to " in deeper.out.partition("change")[2].partition("\n")[0]
    assert "error[over-budget] the estimate has grown by" in deeper.out


@pytest.mark.slow
def test_a_budget_that_the_old_model_broke_too_is_no_new_finding():
    result = qnnlint.lint(convs(2), estimate=True, compare=convs(1), latency_budget=0.001)
    assert findings_of(result, "excessive-latency")
    assert result.comparison["new_findings"] == []


@pytest.mark.slow
def test_a_new_fallback_does_not_pass_for_a_gain():
    new = network(("layer.0", CONV), ("layer.1", "Hardmax({})"))
    result = qnnlint.lint(new, estimate=True, compare=convs(6), max_latency_growth="10%")
    assert result.estimate["cycles"] < result.estimate["before"]["cycles"]
    (finding,) = findings_of(result, "over-budget")
    assert "the work on the CPU" in finding.message


@pytest.mark.slow
def test_a_fix_is_estimated_before_and_after(workdir):
    model = network(("a", CONV), ("act", "Softsign({})"), ("b", CONV))
    assert qnnlint.lint(model).placement.partitions == 2
    run = run_cli(save(model), "--fix", "--estimate", "--report", "json=out.json", "--format", "markdown")
    estimate = json.loads(Path("out.json").read_text())["results"][0]["estimate"]
    assert (estimate["complete"], estimate["before"]["cpu"]["nodes"]) == (True, 1)
    assert estimate["before"]["cycles"] == compile_model(model, make_target()).cycles
    assert estimate["cycles"] == compile_model(Path("model.qnn.onnx"), make_target()).cycles
    assert "on the CPU, 1 node" in run.out


@pytest.mark.slow
@pytest.mark.parametrize(("op", "doubted"), [("GlobalAveragePool(x)", True), ("ReduceMean(x, axes)", False)])
def test_a_cost_that_runs_away_is_doubted(op, doubted):
    model = f"net (float[1,128,1,1000] x) => (float[1,128,1,1] y) <int64[2] axes = {{2, 3}}> {{ y = {op} }}"
    notes = qnnlint.lint(parse(model), estimate=True).estimate["notes"]
    assert any("the range may not hold" in note for note in notes) == doubted


@pytest.mark.slow
def test_cycles_that_overflow_are_no_estimate():
    conv = "Conv<dilations = [36,36], pads = [36,36,36,36]>(x, w)"
    model = parse(f"net (float[1,960,32,32] x) => (float[1,256,32,32] y) {{ y = {conv} }}")
    weights = np.random.default_rng(0).normal(0, 0.05, (256, 960, 3, 3)).astype(np.float32)
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    result = qnnlint.lint(model, estimate=True)
    assert result.estimate["cycles"] is None
    assert "overflows" in result.errors[0].message


@pytest.mark.slow
def test_less_vtcm_spills_more():
    model = network(("a", CONV), ("norm", "Softmax<axis = 2>({})"), ("b", CONV), side=192, channels=64)
    large, small = (compile_model(model, make_target(soc=soc)) for soc in ("x-elite", "QMX115"))
    assert small.spill_bytes > large.spill_bytes


@pytest.mark.slow
def test_options_that_would_spoil_the_estimate_are_set_aside():
    options = {MODE: "1", "soc_model": "60", "htp_arch": "73", "profiling_level": "off"}
    session = {"ep.context_enable": "1", "ep.context_embed_mode": "1", "ep.share_ep_contexts": "1"}
    estimate = qnnlint.lint(convs(2), estimate=True, ep_options=options, session_options=session).estimate
    assert estimate["cycles"] == compile_model(convs(2), make_target()).cycles
    assert any(MODE in note for note in estimate["notes"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ['it\'s, a "conv"', "模型 é", "a\\b", "two\nlines", "}"])
def test_an_odd_name_keeps_its_share(name):
    model = convs(1)
    model.graph.node[0].name = name
    result = qnnlint.lint(model, estimate=True)
    assert [entry["op_type"] for entry in result.estimate["nodes"] if entry["nodes"]] == ["Conv"]


@pytest.mark.slow
def test_a_compiler_that_gives_no_estimate_is_reported(monkeypatch):
    monkeypatch.setattr("qnnlint.runtime_check.estimate.stand_in.stand_in_chip", lambda chip: chip)
    result = qnnlint.lint(convs(1), estimate=True)
    assert result.estimate["cycles"] is None
    assert "gives no estimate" in result.errors[0].message


def test_a_compilation_has_a_deadline(workdir):
    run = run_cli(save(convs(1)), "--estimate", "--timeout", "0.01")
    assert run.code == 2
    assert "raise --timeout" in run.err
