"""Attention and caches in one model, against the real runtime."""

import json
from pathlib import Path

import numpy as np
import pytest

import qnnlint
from tests.bundle import build
from tests.helpers import findings_of, lint_text, parse, run_cli, save
from tools.oracle import ask

GROWING = """
model (float[1,2,1,8] key, float[1,2,past,8] past_key) => (float[1,2,total,8] present_key) {
    present_key = Concat<axis = 2>(past_key, key)
}"""


def attention(tokens=4, slots=16, rows=16, head="16"):
    cache = f"float[1,1,{slots},{head}]"
    cos, sin = (", ".join([value] * rows * 8) for value in ("0.6", "0.8"))
    return parse(f"""
    model (float[1,{tokens},64] x, {cache} past_key, {cache} past_value, int32[1] used, int32 total)
    => (float[1,{tokens},32] y, {cache} present_key, {cache} present_value)
    <float[{rows},8] cos = {{{cos}}}, float[{rows},8] sin = {{{sin}}}> {{
        y, present_key, present_value = com.microsoft.GroupQueryAttention
            <num_heads = 2, kv_num_heads = 1, do_rotary = 1>(x, "", "", past_key, past_value, used, total, cos, sin)
    }}""")


@pytest.fixture
def on_npu(workdir):
    (workdir / "affinity.json").write_text(json.dumps({"op_type": {"GroupQueryAttention": "htp"}}))
    return {"op_affinity": str(workdir / "affinity.json")}


@pytest.mark.compiler
@pytest.mark.parametrize(("rows", "fails"), [(16, False), (2, True)])
def test_more_tokens_than_rotary_rows_fail_at_run(on_npu, rows, fails):
    model, cache = attention(rows=rows), np.zeros((1, 1, 16, 16), np.float32)
    feeds = {"x": np.ones((1, 4, 64), np.float32), "past_key": cache, "past_value": cache}
    verdict = ask(model, ep_options=on_npu, feeds={**feeds, "used": np.int32([3]), "total": np.array(4, np.int32)})
    assert (verdict.session, bool(verdict.run_error)) == ("ok", fails)
    found = findings_of(qnnlint.lint(model, ep_options=on_npu), "run-failure")
    assert [finding.cause for finding in found] == ["short-rotary-table"] * fails


@pytest.mark.compiler
def test_a_prefill_longer_than_the_cache(on_npu):
    model, cache = attention(slots=2), np.zeros((1, 1, 2, 16), np.float32)
    feeds = {"x": np.ones((1, 4, 64), np.float32), "past_key": cache, "past_value": cache, "used": np.int32([3])}
    assert ask(model, backend="cpu", feeds={**feeds, "total": np.array(4, np.int32)}).run_error
    assert [finding.cause for finding in qnnlint.lint(model, ep_options=on_npu).findings] == ["prefill-beyond-cache"]


def test_rotary_tables_shorter_than_the_cache(on_npu):
    assert [finding.cause for finding in qnnlint.lint(attention(rows=8), ep_options=on_npu).findings] == [
        "rotary-below-cache"
    ]


@pytest.mark.compiler
def test_the_unused_tail_of_the_cache_is_no_wrong_output(on_npu):
    result = qnnlint.lint(save(attention()), ep_options=on_npu, runtime_check={"runs": 0})
    assert (result.errors, result.findings, result.placement.cpu_nodes) == ((), (), ())
    assert [output["cosine"] > 0.999 for output in result.runtime["outputs"]] == [True] * 3


@pytest.mark.compiler
def test_lengths_that_come_from_a_generated_mask_are_valid(on_npu):
    model = parse("""
    model (float[1,4,64] x, int64[1,4] attention_mask, float[1,1,16,16] past_key, float[1,1,16,16] past_value)
    => (float[1,4,32] y, float[1,1,16,16] key, float[1,1,16,16] value) <int64[1] one = {1}, int32 total = {4}> {
        ones = ReduceSum<keepdims = 0>(attention_mask, one)
        last = Sub(ones, one)
        used = Cast<to = 6>(last)
        y, key, value = com.microsoft.GroupQueryAttention
            <num_heads = 2, kv_num_heads = 1>(x, "", "", past_key, past_value, used, total)
    }""")
    result = qnnlint.lint(model, ep_options=on_npu, runtime_check={"runs": 0})
    assert (result.runtime["outcome"], findings_of(result, "wrong-output")) == ("ok", [])


def test_a_decoder_for_genai_must_not_have_its_tokens_fixed():
    model = parse("""
    model (int64[1,tokens] input_ids, int64[1,tokens] attention_mask, float[1,1,8,2] past_key)
    => (float[1,tokens] logits, float[1,1,8,2] present_key) {
        logits = Cast<to = 1>(input_ids)
        present_key = Relu(past_key)
    }""")
    assert findings_of(qnnlint.lint(model, dims={"tokens": 4}), "unusable-cache") == []
    model.producer_name = "onnxruntime-genai"
    (finding,) = findings_of(qnnlint.lint(model, dims={"tokens": 4}), "unusable-cache")
    assert (finding.cause, "StaticLLM" in finding.help) == ("fixed-genai-decoder", True)


def test_fixing_a_growing_cache_is_warned_of(workdir):
    (dynamic,) = findings_of(lint_text(GROWING), "dynamic-shape")
    assert "--fix" not in dynamic.help
    assert "StaticCache" in dynamic.help
    run = run_cli(save(GROWING), "--fix", "--dim=past=128", "--format=json")
    assert (run.code, [finding["cause"] for finding in run.results[0]["findings"]]) == (1, ["growing-cache"])
    feeds = {"key": np.ones((1, 2, 1, 8), np.float32), "past_key": np.ones((1, 2, 128, 8), np.float32)}
    (present,) = ask("model.qnn.onnx", backend="cpu", feeds=feeds).outputs
    assert "invalid dimensions" in ask("model.qnn.onnx", backend="cpu", feeds={**feeds, "past_key": present}).run_error


def test_the_suggested_head_size_is_the_models():
    (finding,) = findings_of(qnnlint.lint(attention(head="kv_cache_dim")), "dynamic-shape")
    assert "kv_cache_dim=16" in finding.help


@pytest.mark.compiler
def test_a_compiled_model_is_not_offered_fixes(built):
    (finding,) = (each for each in qnnlint.lint(built("cpu") / "context.onnx").findings if each.severity != "note")
    assert (finding.cause, finding.fix) == ("precompiled", None)
    assert "op_affinity" in finding.help
    assert "% of compute on the NPU" not in run_cli(built("cpu") / "context.onnx").out


@pytest.mark.compiler
def test_a_whole_model_is_a_reference(built, workdir):
    whole = build.embeddings()
    layers = build.joined(*(build.layer("context", n, "length") for n in range(2)))
    del layers.graph.value_info[:]  # they fix the number of tokens
    for part in (layers, build.head()):
        for field in ("node", "initializer", "input"):
            have = {each.name for each in getattr(whole.graph, field)} | {"h0", "h2"}
            getattr(whole.graph, field).extend(each for each in getattr(part.graph, field) if each.name not in have)
    whole.graph.output[0].CopyFrom(part.graph.output[0])
    run = run_cli(built("cpu"), "--runtime-check", "--reference", save(whole), "--format=json")
    assert run.code == 0, run.err
    assert [output["cosine"] > 0.999 for output in run.results[-1]["runtime"]["outputs"]] == [True] * 5
    assert sorted(path.name for path in Path().iterdir()) == [".git", "model.onnx"]
