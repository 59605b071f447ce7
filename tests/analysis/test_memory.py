"""A result's `memory`, its budget, and the fixes that it holds back."""

from pathlib import Path

import onnx
import pytest

import qnnlint
from qnnlint.config.values import byte_count
from qnnlint.qnn.examples import Examples
from tests.helpers import GOOD, findings_of, lint_text, parse, run_cli, save
from tests.rules.startup.sessions import compile_context
from tools.defects import build

MB = 1 << 20
# At the Concat, a, b and c are live: 1, 1 and 2 thousand elements.
BRANCHES = """
model (float[1,1000] x) => (float[1,1] y) {
    [first] a = Sigmoid(x)
    [second] b = Tanh(a)
    [join] c = Concat<axis = 1>(a, b)
    [last] y = ReduceMax(c)
}"""
PACKED = "y = com.microsoft.MatMulNBits<K = 512, N = 512, bits = 4, block_size = 32>(x, w, scales)"
PACKED_WEIGHTS = "uint8[512,16,16] w, float[8192] scales"
LAYERS = {
    "float": Examples("float[8,512] x", "y = MatMul(x, w)", "float[512,512] w"),
    "8-bit": Examples("float[8,512] x", "y = MatMul(x, w)", "float[512,512] w", quantised="uint16"),
    "4-bit": Examples("float[1,8,512] x", PACKED, PACKED_WEIGHTS),
    "only the weight quantised": Examples(
        "float[8,512] x", "d = DequantizeLinear(w, s); y = MatMul(x, d)", "uint8[512,512] w, float s = {0.01}"
    ),
    "dynamically quantised": Examples(
        "float[8,512] x",
        """codes, step, zero = DynamicQuantizeLinear(x); sums = MatMulInteger(codes, w, zero, w_zero)
        real = Cast<to = 1>(sums); steps = Mul(step, scale); y = Mul(real, steps)""",
        "uint8[512,512] w, uint8 w_zero = {128}, float scale = {0.01}",
    ),
    "odd channels": Examples("float[1,33,8,8] x", "y = Conv(x, w)", "float[257,33,3,3] w"),
    "depthwise": Examples("float[1,512,8,8] x", "y = Conv<group = 512>(x, w)", "float[512,1,7,7] w"),
}


def test_the_peak_is_of_what_is_live_at_once():
    memory = lint_text(BRANCHES).memory
    assert (memory.peak_activation_bytes, memory.peak_node) == (8000, "join")
    assert (memory.input_bytes, memory.output_bytes, memory.total_bytes) == (4000, 4, 12004)


@pytest.mark.parametrize(
    ("arguments", "vtcm"),
    [
        ({}, 8 * MB),
        ({"soc": "QCS6490"}, 2 * MB),
        ({"ep_options": {"vtcm_mb": 4}}, 4 * MB),
        ({"target": "qnn-gpu"}, None),
    ],
)
def test_vtcm_is_the_targets(arguments, vtcm):
    assert lint_text(GOOD, **arguments).memory.vtcm_bytes == vtcm


def test_a_dynamic_model_keeps_its_weights_on_the_cpu():
    model = parse("g (float[n,2] x) => (float[n,2] y) <float[2,2] w = {1, 2, 3, 4}> { y = MatMul(x, w) }")
    dynamic, fixed = qnnlint.lint(model).memory, qnnlint.lint(model, dims={"n": 3}).memory
    assert (dynamic.weight_bytes, dynamic.cpu_weight_bytes, dynamic.input_bytes) == (0, 16, None)
    assert (fixed.weight_bytes, fixed.cpu_weight_bytes, fixed.input_bytes) == (8, 0, 24)


@pytest.mark.compiler
@pytest.mark.slow
@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_weights_are_those_of_the_context_binary(tmp_path, layer):
    model = build(layer)[0]
    compiled = qnnlint.lint(compile_context(model, tmp_path / "compiled.onnx")).memory
    assert qnnlint.lint(model).memory.weight_bytes == pytest.approx(compiled.weight_bytes, rel=0.15)
    assert compiled.peak_activation_bytes is None


def test_every_report_gives_it(workdir):
    path = save(BRANCHES)
    line = "weights 0 B; peak activations 7.8 KB of 8.0 MB VTCM; inputs 3.9 KB, outputs 4 B"
    assert line in run_cli(path).out
    assert "peak activations 7" in run_cli(path, "--format=markdown").out
    assert run_cli(path, "--format=json").results[0]["memory"]["peak_activation_bytes"] == 8000


@pytest.mark.parametrize(
    ("text", "size"), [("512", 512), ("2kb", 2048), ("200MB", 200 * MB), (" 1.5 GiB", 1536 * MB), ("3M", 3 * MB)]
)
def test_sizes_are_read_as_typed(text, size):
    assert byte_count(text) == size


@pytest.mark.parametrize("text", ["", "-1", "MB", "2 parsecs", "1,5GB", "nan"])
def test_a_wrong_size_is_refused(text):
    with pytest.raises(qnnlint.UsageError, match="such as 200MB"):
        byte_count(text)


def test_the_budget_comes_from_a_flag_the_config_or_python(workdir):
    path = save(BRANCHES)
    assert [run_cli(path, f"--max-memory={size}").code for size in (12003, 12004)] == [1, 0]
    assert findings_of(qnnlint.lint(path, max_memory="11KB"), "over-budget")[0].cause == "max-memory"
    Path("qnnlint.yaml").write_text("max-memory: 11 KB\n")
    assert run_cli(path).code == 1


def test_no_fix_takes_a_model_over_its_budget(workdir):
    """HTP refuses this MatMulNBits for its input's rank. Unpacked, its 160 KB of weights become 512 KB."""
    path = save(build(Examples("float[8,512] x", PACKED, PACKED_WEIGHTS))[0])
    offers = [findings_of(qnnlint.lint(path, max_memory=size), "unsupported-op")[0].fix for size in ("1MB", "300KB", 1)]
    assert "unpack" in offers[0].description
    assert offers[1:] == [None, None]
    run = run_cli(path, "--fix", "--output-model=fixed.onnx", "--max-memory=300KB", "--format=json")
    assert run.results[0]["fixes"]["applied"] == []


@pytest.mark.parametrize(("rows", "rule"), [("1,1", "session-failure"), ("1", "unsupported-op")])
def test_no_fix_enlarges_a_model_that_overflows_a_context(workdir, rows, rule):
    """Eight layers of 512 MB, in a sparse file."""
    side, layers = 1 << 15, 8
    op = f"com.microsoft.MatMulNBits<K = {side}, N = {side}, bits = 4, block_size = 128>"
    steps = " ".join(f"t{n + 1} = {op}(t{n}, w{n}, scales)" for n in range(layers))
    model = parse(f"g (float[{rows},{side}] t0) => (float[{rows},{side}] t{layers}) {{ {steps} }}")
    stored = [(f"w{n}", [side, side // 128, 64], onnx.TensorProto.UINT8, side * side // 2) for n in range(layers)]
    for name, shape, dtype, size in [
        *stored,
        ("scales", [side * side // 128], onnx.TensorProto.FLOAT, side * side // 32),
    ]:
        weight = model.graph.initializer.add(name=name, dims=shape, data_type=dtype, data_location=1)
        weight.external_data.add(key="location", value="weights")
        weight.external_data.add(key="length", value=str(size))
    with Path("weights").open("wb") as sparse:
        sparse.truncate(side * side // 2)
    found = findings_of(qnnlint.lint(save(model)), rule)
    assert found
    assert [finding.fix for finding in found] == [None] * len(found)
