"""The EPContext rules, on contexts that the real compiler makes."""

import random
import shutil

import numpy as np
import onnx
import pytest

from qnnlint.qnn.context_binary.binary import describe_file, describe_stream
from tests.helpers import parse
from tests.rules.startup.sessions import FEEDS, PLAIN, TWO_PARTITIONS, compile_context, lint, only, pairs, said
from tools.oracle import ask

pytestmark = pytest.mark.compiler

BROKEN = ("broken-context", "error")
_QUANTISED = """g (float[1,8] x) => (float[1,8] y) <float s = {0.01}, uint8 z = {128}> {
  q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)  b = Add(a, a)
  r = QuantizeLinear(b, s, z)  y = DequantizeLinear(r, s, z)
}"""


def _heavy():
    model = parse("g (float[1,1600] x) => (float[1,1600] y) { y = MatMul(x, w) }")
    weights = np.random.default_rng(0).random((1600, 1600), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    return model


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """A folder of compiled models, each `NAME.onnx` with `NAME_qnn.bin`."""
    folder = tmp_path_factory.mktemp("contexts")
    for name, model, options in [
        ("plain", PLAIN, ""),
        ("two", TWO_PARTITIONS, ""),
        ("v69", PLAIN, "soc_model=36"),
        ("v79", PLAIN, "soc_model=69"),
        ("v85", PLAIN, "soc_model=103"),
        ("unset", PLAIN, "soc_model=0"),
        ("arch", PLAIN, "soc_model=0 htp_arch=75"),
        ("small_vtcm", PLAIN, "vtcm_mb=4"),
        ("multi", PLAIN, "soc_model=60,69"),
        ("quantised", parse(_QUANTISED), ""),
        ("other", parse("g (float[1,8] p) => (float[1,8] q) { q = Tanh(p) }"), ""),
        ("wider", parse("g (float[1,9] x) => (float[1,9] y) { y = Tanh(x) }"), ""),
        ("forked", parse("g (float[1,8] p) => (float[1,8] q, float[1,8] r) { q = Tanh(p)  r = Neg(p) }"), ""),
        ("joined", parse("g (float[1,8] x, float[1,8] p) => (float[1,8] y) { y = Add(x, p) }"), ""),
    ]:
        compile_context(model, folder / f"{name}.onnx", pairs(options))
    compile_context(TWO_PARTITIONS, folder / "embedded.onnx", embed=True)
    compile_context(PLAIN, folder / "embedded_multi.onnx", pairs("soc_model=60,69"), embed=True)
    compile_context(_heavy(), folder / "embedded_heavy.onnx", pairs("soc_model=69"), embed=True)
    return folder


def copy(compiled, name, folder, node=0, **attributes):
    """Copy a compiled model with some attributes of a node changed; None removes one."""
    model = onnx.load(compiled / f"{name}.onnx")
    edited = model.graph.node[node]
    kept = [attribute for attribute in edited.attribute if attribute.name not in attributes]
    kept += [onnx.helper.make_attribute(key, value) for key, value in attributes.items() if value is not None]
    del edited.attribute[:]
    edited.attribute.extend(kept)
    onnx.save(model, folder / "model.onnx")
    for binary in compiled.glob(f"{name}_qnn.bin"):
        shutil.copy(binary, folder)
    return folder / "model.onnx"


def edit(path, change):
    model = onnx.load(path)
    change(model)
    onnx.save(model, path)


def agree(path, **options):
    """Check the lint against the simulator, and say whether the model works."""
    result, real = lint(path, soc=60, **options), ask(path, feeds=FEEDS, **options)
    assert (result.placement.session == "ok") == (real.session == "ok"), real.error
    works = real.session == "ok" and not real.run_error
    errors = [finding for finding in result.findings if finding.severity == "error"]
    assert bool(errors) != works
    if works:
        assert result.placement.partitions == len(real.partitions)
        assert len(result.placement.cpu_nodes) == len(real.cpu)
    return works


@pytest.mark.parametrize("name", ["plain", "two", "embedded", "quantised", "small_vtcm"])
def test_a_sound_context_is_accepted(compiled, name):
    assert agree(compiled / f"{name}.onnx")
    assert said(lint(compiled / f"{name}.onnx", soc=60)) <= {("unsupported-op", "warning")}


def test_offloaded_quantisation_is_no_fallback(compiled):
    assert not said(lint(compiled / "quantised.onnx"))


@pytest.mark.parametrize(
    ("name", "node", "attributes", "works"),
    [
        ("plain", 0, {"source": "qnn"}, True),
        ("plain", 0, {"source": "OpenVINOExecutionProvider"}, False),
        ("plain", 0, {"source": None}, False),
        ("plain", 0, {"main_context": None}, True),
        ("plain", 0, {"main_context": 0}, False),
        ("plain", 0, {"embed_mode": None}, False),
        ("plain", 0, {"embed_mode": 1}, False),
        ("plain", 0, {"ep_cache_context": "./plain_qnn.bin"}, True),
        ("plain", 0, {"ep_cache_context": "absent.bin"}, False),
        ("plain", 0, {"ep_cache_context": ""}, False),
        ("plain", 0, {"ep_sdk_version": "v9.99.0", "partition_name": "renamed"}, True),
        ("plain", 0, {"is_multi_soc_ep_context": 1}, False),
        ("multi", 0, {"is_multi_soc_ep_context": 0}, False),
        ("embedded", 0, {"embed_mode": 0}, False),
        ("embedded", 0, {"embed_mode": None}, True),
        ("two", 2, {"main_context": 1}, False),
        ("two", 2, {"main_context": 1, "ep_cache_context": "two_qnn.bin"}, True),
    ],
)
def test_attributes(compiled, tmp_path, name, node, attributes, works):
    path = copy(compiled, name, tmp_path, node, **attributes)
    assert agree(path) == works
    if not works:
        finding = only(lint(path, soc=60), "broken-context")
        assert onnx.load(path).graph.node[node].name in finding.nodes


@pytest.mark.parametrize(
    ("damage", "text"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:20], "only 20 bytes"),
        (lambda data: data[:200], "cut short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data + b"\n", "header says"),
        (lambda data: bytes(len(data)), "not a QNN context"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS"),
    ],
)
def test_a_damaged_binary(compiled, tmp_path, damage, text):
    path = copy(compiled, "plain", tmp_path)
    (tmp_path / "plain_qnn.bin").write_bytes(damage((compiled / "plain_qnn.bin").read_bytes()))
    assert not agree(path)
    assert text in only(lint(path), "broken-context").message


def test_a_truncated_archive(compiled, tmp_path):
    path = copy(compiled, "multi", tmp_path)
    (tmp_path / "multi_qnn.bin").write_bytes((compiled / "multi_qnn.bin").read_bytes()[:-100])
    assert "cut short" in only(lint(path), "broken-context").message


def test_paths_that_leave_the_folder_are_refused_unread(compiled, tmp_path):
    (inner := tmp_path / "inner").mkdir()
    shutil.copy(compiled / "v85_qnn.bin", tmp_path / "outer.bin")
    shutil.copy(compiled / "v85_qnn.bin", inner / "a..bin")
    for location in ("../outer.bin", str(tmp_path / "outer.bin"), "a..bin"):
        path = copy(compiled, "plain", inner, ep_cache_context=location)
        assert not agree(path)
        assert said(lint(path, soc=60)) == {BROKEN}  # had it been read, its chip would be reported too


def test_a_symlink_is_followed(compiled, tmp_path):
    (tmp_path / "link.bin").symlink_to(compiled / "plain_qnn.bin")
    assert agree(copy(compiled, "plain", tmp_path, ep_cache_context="link.bin"))


@pytest.mark.parametrize(
    ("name", "binary"),
    [("plain", "wider"), ("plain", "forked"), ("plain", "joined"), ("two", "plain")],
)
def test_another_models_binary(compiled, tmp_path, name, binary):
    path = copy(compiled, name, tmp_path)
    shutil.copy(compiled / f"{binary}_qnn.bin", tmp_path / f"{name}_qnn.bin")
    assert not agree(path)


def test_a_stale_binary_runs_in_the_models_place(compiled, tmp_path):
    path = copy(compiled, "plain", tmp_path)
    shutil.copy(compiled / "other_qnn.bin", tmp_path / "plain_qnn.bin")
    assert np.allclose(ask(path, feeds=FEEDS).outputs[0], np.tanh(FEEDS["x"]), atol=0.01)
    assert said(lint(path)) == {("broken-context", "warning")}


@pytest.mark.parametrize(("name", "works"), [("plain", True), ("two", False)])
def test_renaming_a_node_matters_only_among_several_graphs(compiled, tmp_path, name, works):
    path = copy(compiled, name, tmp_path)
    edit(path, lambda model: setattr(model.graph.node[0], "name", "renamed"))
    assert agree(path) == works


@pytest.mark.parametrize(("field", "value"), [("dim_param", "batch"), ("dim_value", 2)])
def test_a_declared_shape_that_was_not_compiled(compiled, tmp_path, field, value):
    path = copy(compiled, "plain", tmp_path)
    edit(path, lambda model: setattr(model.graph.input[0].type.tensor_type.shape.dim[0], field, value))
    real = ask(path, feeds={"x": np.ones((2, 8), np.float32)})
    assert real.error or real.run_error
    result = lint(path)
    assert BROKEN in said(result)
    assert result.placement.session == real.session


def test_compiling_again(compiled, tmp_path):
    path, options = copy(compiled, "plain", tmp_path), {"ep.context_enable": "1"}
    assert not agree(path, session_options=options)
    assert said(lint(path, session_options=options)) == {("recompiled-context", "error")}


@pytest.mark.parametrize(
    ("options", "works"),
    [
        ("qnn_context_priority=highest", False),  # it cannot fall back
        ("backend_type=ir", False),
        ("dump_qnn_ir_dlc=1 dump_qnn_ir_dlc_dir=.", False),
        ("extended_udma=1", True),  # matters only to the compiler
    ],
)
def test_options_on_a_compiled_model(compiled, options, works):
    assert agree(compiled / "plain.onnx", ep_options=pairs(options)) == works


@pytest.mark.parametrize(
    ("name", "soc", "severity"),
    [
        ("plain", 60, None),
        ("plain", 43, "note"),  # the same architecture
        ("plain", 69, "note"),  # a later one
        ("plain", 36, "error"),
        ("plain", 68, "error"),  # 4 MB of VTCM
        ("small_vtcm", 68, "note"),
        ("v69", 60, "error"),
        ("v69", 36, None),
        ("v79", 60, "error"),
        ("v79", None, "note"),
        ("v85", 103, None),
        ("v85", 112, "error"),
        ("unset", 60, "error"),
        ("unset", 30, "note"),
        ("arch", 57, "note"),
        ("arch", 60, "error"),
        ("multi", 69, None),
        ("multi", 57, "note"),
        ("multi", 36, "error"),
        ("embedded", 36, "error"),
        ("embedded_multi", 69, None),
        ("embedded_multi", 36, "error"),
        ("embedded_heavy", 69, None),
        ("embedded_heavy", 60, "error"),
    ],
)
@pytest.mark.parametrize("metadata", [True, False])
def test_chips(compiled, tmp_path, name, soc, severity, metadata):
    path = copy(compiled, name, tmp_path)
    if not metadata:
        edit(path, lambda model: model.ClearField("metadata_props"))
    result = lint(path, soc=soc)
    about_contexts = [f.severity for f in result.findings if f.rule.endswith("-context")]
    assert about_contexts == ([severity] if severity else [])
    assert result.placement.session == ("fails" if severity == "error" else "ok")


def test_the_simulator_does_not_notice_another_chip(compiled):
    assert ask(compiled / "v85.onnx", soc=60, feeds=FEEDS).outputs is not None


def test_the_binary_outranks_the_metadata(compiled, tmp_path):
    path = copy(compiled, "plain", tmp_path)
    shutil.copy(compiled / "v79_qnn.bin", tmp_path / "plain_qnn.bin")
    assert "SM8750 (v79, 8 MB VTCM)" in only(lint(path, soc=60), "mismatched-context").message


@pytest.mark.parametrize(
    ("arguments", "fails"),
    [
        ({"runtime_version": "2.6.0"}, True),
        ({"runtime_version": "2.0.0"}, True),
        ({"runtime_version": "2.8.0"}, False),
        ({"target": "qnn-gpu"}, True),
        ({"soc": 69, "session_options": {"session.fail_on_suboptimal_compiled_model": "1"}}, True),
    ],
)
def test_releases_and_backends(compiled, arguments, fails):
    found = said(lint(compiled / "plain.onnx", **arguments))
    # The ONNX Runtime of the oldest releases does not read the compiled model's IR version either.
    assert found - {("session-failure", "error")} == {("mismatched-context", "error")} if fails else not found


def test_a_model_in_memory_has_no_folder_to_miss_its_binary_in(compiled):
    assert said(lint(onnx.load(compiled / "plain.onnx")), notes=True) == {("broken-context", "note")}


def test_only_the_ends_of_a_binary_are_read(compiled, tmp_path):
    shutil.copy(compiled / "two_qnn.bin", huge := tmp_path / "huge.bin")
    with huge.open("r+b") as file:
        file.truncate(1 << 38)
    assert len(describe_file(huge).graphs) == 2
    huge.unlink()


def test_a_corrupt_header_never_raises(compiled):
    data, rng = (compiled / "two_qnn.bin").read_bytes()[:4096], random.Random(0)
    described = set()
    for _ in range(2000):
        corrupt = bytearray(data)
        for _ in range(3):
            corrupt[rng.randrange(8, 1440)] = rng.choice([0, 255, rng.randrange(256)])
        described.add(len(describe_stream([bytes(corrupt)], len(corrupt)).graphs))
    assert {0, 2} <= described
