"""No output replaces anything that the run reads, whatever the file is called."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import qnnlint
from tests.fix.test_files import save_external, with_weights
from tests.helpers import GOOD, ISLAND, parse, run_cli, save


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def project(workdir):
    save_external()
    save_external("old.bin", "old.weights")
    os.link("weights.bin", "hard-link")
    Path("qnnlint.yaml").write_text("options-from: genai_config.json\nep-options: {op_affinity: pins.json}")
    Path("genai_config.json").write_text("{}")
    Path("pins.json").write_text('{"op_type": {}}')
    save(GOOD, "sub/plain.onnx")
    Path("sub/pyproject.toml").write_text("[tool.qnnlint]\nsoc = 60")
    save(
        """g (float[1] x) => (float[1] y) {
        y = com.microsoft.EPContext<source="QNN", embed_mode=0, ep_cache_context="context.bin">(x) }""",
        "sub/compiled.onnx",
    )
    Path("sub/context.bin").write_bytes(b"compiled")
    Path("samples/test_data_set_0").mkdir(parents=True)
    Path("samples/test_data_set_0/input_0.pb").write_bytes(b"sample")
    np.savez("feeds.npz", x=np.ones((2, 64), "f"))
    np.save("x.npy", np.ones((2, 64), "f"))


@pytest.mark.parametrize(
    ("victim", "flags"),
    [
        ("weights.bin", []),
        ("sub/../weights.bin", []),
        ("hard-link", []),
        ("qnnlint.yaml", []),
        ("sub/pyproject.toml", []),
        ("genai_config.json", []),
        ("pins.json", []),
        ("pins.json", ["--jobs=2"]),
        ("sub/context.bin", []),
        ("feeds.npz", ["--runtime-check", "--inputs=feeds.npz"]),
        ("x.npy", ["--fix", "--inputs=x=x.npy"]),
        ("samples/test_data_set_0/input_0.pb", ["--fix", "--inputs=samples"]),
        ("old.bin", ["--runtime-check", "--reference=old.bin"]),
        ("old.weights", ["--runtime-check", "--reference=old.bin"]),
    ],
)
@pytest.mark.parametrize("flag", ["--output=", "--report=json="])
def test_a_report_never_replaces_an_input(project, victim, flags, flag):
    before = snapshot()
    run = run_cli(".", *flags, flag + victim)
    assert run.code == 2
    assert f"will not write to {Path(victim)}: it is " in run.err
    assert snapshot() == before


def test_the_weights_of_the_older_model_and_of_an_invalid_one(project):
    assert "it is the weights of old.bin" in run_cli("model.onnx", "--compare=old.bin", "--output=old.weights").err
    model = onnx.load("model.onnx", load_external_data=False)
    model.graph.node[0].input[0] = "undefined"
    assert "it is the weights of model.onnx" in run_cli(save(model), "--output=weights.bin").err


def test_weights_of_a_constant_in_a_branch(workdir):
    model = parse("""g (bool c) => (float[64,64] y) { y = If(c) <
        then_branch = a () => (float[64,64] p) { p = Constant<value = float {0}>() },
        else_branch = b () => (float[64,64] q) { q = Constant<value = float {0}>() }> }""")
    model.graph.node[0].attribute[0].g.node[0].attribute[0].t.CopyFrom(with_weights().graph.initializer[0])
    onnx.save(model, "model.onnx", save_as_external_data=True, location="w", convert_attribute=True)
    assert "it is the weights of model.onnx" in run_cli("model.onnx", "--output=w").err


@pytest.mark.parametrize("victim", ["qnnlint.yaml", "feeds.npz"])
def test_a_fixed_model_never_replaces_an_input(project, victim):
    before = snapshot()
    assert run_cli("model.onnx", "--fix", "--inputs=feeds.npz", "--overwrite", "--output-model", victim).code == 2
    assert snapshot() == before


def test_a_fixed_model_never_replaces_a_later_model_of_the_run(workdir):
    later = save(GOOD, "a.qnn.onnx").read_bytes()
    run = run_cli(save(ISLAND, "a.onnx"), "a.qnn.onnx", "--fix", "--overwrite")
    assert (run.code, Path("a.qnn.onnx").read_bytes()) == (2, later)


@pytest.mark.compiler
def test_an_artefact_never_replaces_the_reference(workdir):
    before = save(GOOD, "float.onnx").read_bytes()
    settings = qnnlint.RuntimeSettings(reference="float.onnx", save_context="float.onnx", overwrite=True, runs=0)
    (problem,) = qnnlint.lint(save(GOOD), runtime_check=settings).errors
    assert "it is the model float.onnx" in problem.message
    assert Path("float.onnx").read_bytes() == before


@pytest.mark.parametrize("words", [["net.v1", "net.v2"], ["net.v1", "--output-model=x", "--output=x"]])
def test_two_outputs_never_share_a_file(workdir, words):
    save(ISLAND, "net.v1"), save(GOOD, "net.v2")
    before = snapshot()
    run = run_cli(*words, "--fix", "--overwrite")
    assert (run.code, snapshot()) == (2, before)
    assert "it would be both" in run.err


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes")
@pytest.mark.parametrize("flags", [["--output"], ["--write-baseline"], ["--fix", "--overwrite", "--output-model"]])
def test_a_replaced_file_keeps_its_mode(workdir, flags):
    Path("private").touch(0o600)
    assert run_cli(save(GOOD), *flags, "private").code == 0
    assert Path("private").stat().st_size
    assert stat.S_IMODE(Path("private").stat().st_mode) == 0o600
    assert sorted(path.name for path in workdir.iterdir()) == [".git", "model.onnx", "private"]


def test_an_earlier_report_is_replaced_and_a_link_to_it_is_kept(workdir):
    Path("real.txt").write_text("old")
    Path("link.txt").symlink_to("real.txt")
    assert run_cli(save(GOOD), "--output=link.txt", f"--report=json={os.devnull}").code == 0
    assert Path("link.txt").is_symlink()
    assert Path("real.txt").read_text().count("model.onnx on qnn-htp") == 1


def test_an_interrupt_never_parts_a_model_from_its_weights(workdir, monkeypatch):
    replace = Path.replace

    def interrupted(staged, final):
        monkeypatch.setattr(Path, "replace", replace)
        replace(staged, final)
        raise KeyboardInterrupt

    save_external()
    monkeypatch.setattr(Path, "replace", interrupted)
    assert run_cli("model.onnx", "--fix").code == 130
    assert sorted(path.name for path in Path().glob("*.qnn*")) == ["model.qnn.onnx", "model.qnn.onnx.data"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/stdin to lead to the file")
def test_a_file_that_is_no_model_or_comes_on_standard_input(workdir):
    Path("notes").write_text("no model")
    assert "it is a file to be linted" in run_cli("notes", "--output=notes").err
    with save(GOOD, "piped").open("rb") as file:
        run = subprocess.run([sys.executable, "-m", "qnnlint", "-", "--output=piped"], stdin=file, capture_output=True)
    assert b"it is a file to be linted" in run.stderr
