"""The tabs of tables and charts, against the JSON report of the same run."""

from dataclasses import fields
from pathlib import Path

import pytest

from qnnlint import Result
from qnnlint.wording import byte_size, duration, percent
from tests.bundle.build import build
from tests.helpers import GOOD, ISLAND, ROOT, run_cli, save
from tests.report.html.reading import has_focus, is_in_sight, open_view, scrolls_sideways, selected
from tests.runtime_check.support import with_weights

slow, compiler = pytest.mark.slow, pytest.mark.compiler


def convolutions(middle):
    text = f"""model (float[1,32,64,64] x) => (float[1,32,64,64] y) {{
        ["/stem/light"] a = Conv(x, v)
        ["/neck/middle"] b = {middle}(a)
        ["/head/heavy"] y = Conv<pads = [3, 3, 3, 3]>(b, w)
    }}"""
    return with_weights(text, v=(32, 32, 1, 1), w=(32, 32, 7, 7))


def test_every_part_of_a_result_has_its_place_on_the_page():
    """A new field needs a section, or a place in the header, before it is added here."""
    in_sections = {"runtime", "accuracy", "estimate", "memory", "comparison", "fixes", "bundle", "stale_baseline"}
    elsewhere = {"path", "target", "errors", "placement", "findings", "ignored", "baselined", "stage"}
    assert {field.name for field in fields(Result) if field.metadata.get("json", True)} == in_sections | elsewhere


@slow
def test_memory(open_report):
    page = open_report(save(convolutions("Tanh")), width=390)
    memory, blocks = page.run.results[0]["memory"], open_view(page, "Memory")
    weights, inputs = (blocks["What needs memory"][label] for label in ("Weights on the NPU", "Inputs"))
    assert (weights["text"], inputs["text"]) == (byte_size(memory["weight_bytes"]), "512.0 KB")
    assert weights["length"] / inputs["length"] == pytest.approx(memory["weight_bytes"] / (512 << 10), rel=0.03)
    peak = blocks["Activations against VTCM, the NPU's fast memory"][memory["peak_node"]]
    assert peak["length"] / peak["limit"] == pytest.approx(memory["peak_activation_bytes"] / (8 << 20), rel=0.05)
    assert not scrolls_sideways(page)

    page.click("#section .link")
    assert selected(page).endswith(memory["peak_node"])
    assert (is_in_sight(page, ".box.selected .body"), has_focus(page, ".box.selected")) == (True, True)


@slow
def test_the_line_of_pytorch_and_the_comparison(open_report):
    exports = ROOT / "tests/data/pytorch"
    Path("net.py").write_bytes((exports / "net.py").read_bytes())
    Path("new.onnx").write_bytes((exports / "bad_op.onnx").read_bytes())
    page = open_report("new.onnx", "--compare", exports / "original.onnx")
    page.click(".heading:has-text('net.py:35, in head')")
    assert page.inner_text(".finding.current .source").startswith("x = torch.fmod(x, 0.75)")

    comparison, blocks = page.run.results[0]["comparison"], open_view(page, "Comparison")
    partitions = [comparison[when]["partitions"] for when in ("before", "after")]
    assert [row["Partitions"] for row in blocks["Placement"]] == [str(number) for number in partitions]
    assert blocks["Partitions"]["Before"]["length"] == pytest.approx(partitions[0] / partitions[1], abs=0.01)
    assert {"Node": "node_fmod", "Op type": "Mod"} in blocks["Nodes that left the NPU"]
    assert [row["Message"] for row in blocks["New findings"]] == [it["message"] for it in comparison["new_findings"]]


@slow
@compiler
def test_runtime_and_accuracy(open_report):
    page = open_report(save(ISLAND), "--runtime-check", "--runs=2", "--profile=detailed")
    result, blocks = page.run.results[0], open_view(page, "Runtime")
    assert page.inner_text(".summary") == "The check succeeded on the HTP simulator."
    assert blocks["Placement"] == [
        {"Partitions": "2", "Nodes on the NPU": "2", "Nodes on the CPU": "1", "Not as predicted": "0"}
    ]
    assert blocks["Where the nodes ran"]["CPU"]["length"] == pytest.approx(0.5, abs=0.01)
    assert [row["Run on"] for row in blocks["Times"]] == ["HTP simulator", "CPU provider"]
    assert blocks["Times"][0]["p50"] == duration(result["runtime"]["timings"]["p50_ms"])
    assert "say nothing of a device" in blocks["Profile"]

    (row,) = open_view(page, "Accuracy")["Outputs"]
    assert (row["Verdict"], row["SQNR"]) == ("close", f"{result['accuracy']['outputs'][0]['worst']['sqnr_db']:.1f} dB")
    page.set_viewport_size({"width": 390, "height": 844})
    page.wait_for_selector("table.stacked")
    assert not scrolls_sideways(page)


@slow
@compiler
def test_a_crash_of_the_runtime(open_report):
    model = "model (float[2,0,4] x) => (float[2,1,4] y) <int64[1] axes = {1}> { y = ReduceSum(x, axes) }"
    page = open_report(save(model), "--runtime-check", "--run-anyway")
    assert "SIGFPE" in open_view(page, "Runtime")["Why it stopped"]
    assert "%" not in page.inner_text("header")


@slow
def test_the_layers_that_lose_accuracy(open_report):
    pytest.importorskip("onnxruntime")
    from tests.runtime_check.quantised import quantise, save_float_model

    reference = save_float_model(outlier=100)
    page = open_report(quantise(), "--reference", reference, "--inputs=x.npy")
    accuracy, blocks = page.run.results[0]["accuracy"], open_view(page, "Accuracy")
    assert blocks["Outputs"][0]["Verdict"] == "off on 4 of 4"
    assert blocks["Signal against error"]["y"]["text"] == f"{accuracy['outputs'][0]['worst']['sqnr_db']:.1f} dB"
    first, share = blocks["Layers that lose accuracy to quantisation"][0], percent(accuracy["layers"][0]["share"])
    assert (first["Layer"], first["Source"], first["Share of the error"]) == ("second", "rounding", share)
    page.click("#section .link:has-text('second')")
    assert (selected(page), f"{share} of the output's" in page.inner_text("#inspector")) == ("Conv second", True)


@slow
@compiler
def test_the_estimate_and_where_the_time_goes(open_report):
    models = save(convolutions("Hardmax")), "--compare", save(convolutions("Tanh"), "old.onnx")
    page = open_report(*models, "--estimate", "--latency-budget=0.5")
    estimate, blocks = page.run.results[0]["estimate"], open_view(page, "Estimate")
    time = duration(estimate["latency_ms"], digits=2)
    assert page.text_content("#figures li:has-text('estimated, NPU only') b") == time
    cycles = [f"{figures['cycles']:,}" for figures in (estimate["before"], estimate, *estimate["partitions"])]
    rows = blocks["Estimate, in figures"] + blocks["Estimate by partition, in figures"]
    assert [row["Cycles"] for row in rows] == cycles
    bar = blocks["Estimate"]["After"]
    drawn = [bar[part] * estimate["latency_ms"] / bar["length"] for part in ("low", "high", "limit")]
    assert drawn == pytest.approx([estimate["low_ms"], estimate["high_ms"], 0.5], rel=0.1)
    assert blocks["Not in the estimate"][0]["Nodes on the CPU"] == "1"
    assert open_view(page, "Comparison")["Estimate"]["After"]["text"] == time

    costliest = estimate["nodes"][0]
    assert blocks["Where the time goes, by module"]["head"]["text"] == percent(estimate["modules"][0]["share"])
    open_view(page, "Estimate")
    page.click("#section td .link, #section th .link")
    assert selected(page) == "Conv /head/heavy"
    assert f"{percent(costliest['share'])} of the NPU's" in page.inner_text("#inspector")
    bar, box = (page.locator(f".box.selected rect.{part}").bounding_box()["width"] for part in ("time", "body"))
    assert bar / box == pytest.approx(costliest["share"], abs=0.1)


@slow
def test_fixes(open_report):
    pytest.importorskip("onnxscript")
    page = open_report(save("model (float[1,8] x) => (float[1,8] y) { a = Tanh(x) y = Softsign(a) }"), "--fix")
    fixes, blocks = page.run.results[0]["fixes"], open_view(page, "Fixes")
    assert [row["Fix"] for row in blocks["Applied"]] == [fix["description"] for fix in fixes["applied"]]
    assert [row["Nodes on the CPU"] for row in blocks["Placement"]] == ["1", "0"]
    assert all(word in blocks["The new model"] for word in ("verified", "model.qnn.onnx"))


@slow
@compiler
def test_a_bundles_summary_shows_for_its_config_and_its_stages(open_report):
    page = open_report(build(Path("llm").absolute(), on_npu=False))
    (bundle,) = filter(None, (result["bundle"] for result in page.run.results))
    blocks = open_view(page, "Bundle")
    assert [row["File"] for row in blocks["Context binaries"]] == [it["file"] for it in bundle["contexts"]]
    assert blocks["Memory"]["Cache"]["text"] == byte_size(bundle["cache"]["bytes"])
    assert blocks["Each token"][0]["Partitions"] == str(bundle["per_token"]["partitions"])
    page.click("#overview a:has-text('genai_config.json')")
    page.wait_for_selector("#path:has-text('genai_config.json')")
    assert page.is_visible("h3:text-is('Context binaries')")


@slow
def test_stale_entries_of_the_baseline(open_report):
    run_cli(save(ISLAND), "--write-baseline=baseline.json")
    page = open_report(save(GOOD), "--baseline=baseline.json")
    assert [row["Rule"] for row in open_view(page, "Baseline")["Stale entries"]] == ["unsupported-op"]
