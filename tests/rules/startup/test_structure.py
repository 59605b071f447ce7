"""The rules about a model's files and structure, and their agreement with the real runtime."""

import onnx
import pytest

from qnnlint.rules import many_partitions, overridable_initializer
from qnnlint.rules.shared.example_models import ISLAND_MODEL, LOOP_MODEL
from tests.helpers import findings_of, parse
from tests.rules.startup.sessions import PLAIN, lint, only, said
from tools.oracle import ask


def fired(result, rule):
    return bool(findings_of(result, rule))


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("node", "entries", "size", "severity"),
    [
        ("Add(x, w)", '"location": "w.bin", "length": "32"', 32, None),
        ("Add(x, w)", '"location": "absent.bin", "length": "32"', 32, "error"),
        ("Add(x, w)", '"location": "w.bin", "length": "32"', 31, "error"),
        ("Add(x, w)", '"location": "w.bin", "offset": "4", "length": "32"', 32, "error"),
        ("Add(x, w)", '"location": "../w.bin", "length": "32"', 32, "error"),
        ("Add(x, w)", '"location": "w.bin"', 32, "error"),
        ("Mod<fmod = 1>(h, w)", '"location": "w.bin"', 32, None),
        ("Neg(x)", '"location": "absent.bin", "length": "32"', 32, "note"),
    ],
)
def test_external_data(tmp_path, node, entries, size, severity):
    (folder := tmp_path / "model").mkdir()
    for place in (tmp_path, folder):
        (place / "w.bin").write_bytes(b"?" * size)
    text = f"g (float[1,8] x) => (float[1,8] y) <float[1,8] w = [{entries}]> {{ h = Abs(x)  [user] y = {node} }}"
    (path := folder / "model.onnx").write_bytes(parse(text).SerializeToString())
    result = lint(path)
    assert result.placement.session == ask(path).session == ("fails" if severity == "error" else "ok")
    findings = findings_of(result, "broken-external-data")
    assert [finding.severity for finding in findings] == ([severity] if severity else [])
    assert severity != "error" or findings[0].nodes == ("user",)


def _varint(number):
    return bytes((number >> shift) & 0x7F | (0x80 if shift < 28 else 0) for shift in range(0, 35, 7))


def _padded(path, payload):
    """A sparse file: the plain model, followed by two initializers of zeros."""
    with path.open("wb") as file:
        file.write(PLAIN.SerializeToString())
        for name in "ab":
            tensor = onnx.TensorProto(name=name, data_type=onnx.TensorProto.UINT8, dims=[payload]).SerializeToString()
            framing = tensor + b"\x4a" + _varint(payload)  # raw_data
            for tag in (b"\x2a", b"\x3a"):  # initializer, graph
                framing = tag + _varint(len(framing) + payload) + framing
            file.write(framing)
            file.seek(payload, 1)
        file.truncate()
    return path


@pytest.mark.parametrize(("payload", "session"), [(2**30 - 1000, "ok"), (2**30, "fails")])
def test_the_protobuf_bound(tmp_path, payload, session):
    result = lint(path := _padded(tmp_path / "model.onnx", payload))
    path.unlink()
    assert result.placement.session == session
    assert said(result) == ({("oversized-model", "error")} if session == "fails" else set())


@pytest.mark.compiler
def test_a_loop_keeps_its_body_on_the_cpu():
    loop, body = parse(LOOP_MODEL), parse("g (float[1,8] x) => (float[1,8] y) { y = Tanh(x) }")
    assert not ask(loop).partitions
    assert "1 Tanh" in only(lint(loop), "control-flow").details[0]
    assert ask(body).outcome == "npu"
    assert not fired(lint(body), "control-flow")


@pytest.mark.compiler
def test_an_initializer_that_is_an_input_is_no_constant():
    info = overridable_initializer.RULE.info
    bad, good, old = parse(info.bad[0].model), parse(info.good[0].model), parse(info.bad[0].model)
    old.ir_version = 3  # then every initializer had to be an input
    for model, outcome in ((bad, "cpu"), (good, "npu"), (old, "npu")):
        assert ask(model).outcome == outcome
        assert fired(lint(model), info.id) == (outcome == "cpu")


@pytest.mark.compiler
@pytest.mark.parametrize(("level", "outcome"), [("ORT_ENABLE_BASIC", "npu"), ("ORT_ENABLE_EXTENDED", "cpu")])
def test_a_model_saved_by_the_optimiser(tmp_path, level, outcome):
    import onnxruntime as ort

    text = "g (float[1,1,4,4] x) => (float[1,1,4,4] y) <float[1,1,1,1] w = {2}> { c = Conv(x, w)  y = Relu(c) }"
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    options.optimized_model_filepath = path = str(tmp_path / "saved.onnx")
    ort.InferenceSession(parse(text).SerializeToString(), options, providers=["CPUExecutionProvider"])
    assert ask(path).outcome == outcome
    result = lint(path)
    assert fired(result, "cpu-optimised-model") == (outcome == "cpu")
    assert ("cpu-optimised-model", "warning") not in said(result)  # unsupported-op is the warning


@pytest.mark.compiler
def test_many_partitions():
    info = many_partitions.RULE.info
    bad, good = parse(info.bad[0].model), parse(info.good[0].model)
    assert f"{len(ask(bad).partitions)} partitions" in only(lint(bad), info.id).message
    assert len(ask(good).partitions) == 1
    assert not fired(lint(good), info.id)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (LOOP_MODEL, ["Loop blocks"]),
        (ISLAND_MODEL, ["both assignment policies"]),
        (
            "g (float[n,8] x) => (float[n,8] y) { s = Shape(x)  z = ConstantOfShape(s)  y = Add(x, z) }",
            ["dynamic shapes", "under ALL_NODES_ON_EP, not ALLOW_CPU_FOR_SHAPES"],
        ),
    ],
)
def test_graph_capture_runs_only_when_selected(text, expected):
    assert not fired(lint(parse(text)), "graph-capture")
    messages = [finding.message for finding in lint(parse(text), select="graph-capture").findings]
    assert len(messages) == len(expected)
    assert all(any(part in message for message in messages) for part in expected)
