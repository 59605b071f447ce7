"""Backslashes, drive letters, letter case, and files that are open or read-only."""

import json
import stat
from pathlib import Path

import pytest

from qnnlint.errors import UsageError
from qnnlint.files.scratch import scratch_folder, sweep
from qnnlint.files.writer import write_files
from tests.helpers import GOOD, ISLAND, run_cli, save

pytestmark = pytest.mark.usefixtures("workdir")
ON_LINUX = "fe77ad7709466bfcda8ad3958246ba42"  # of ISLAND's finding at Models/a.onnx


def test_every_spelling_of_a_path_has_the_fingerprint_that_linux_gives():
    full = str(save(ISLAND, "Models/a.onnx").absolute())
    for path in (r"Models\a.onnx", r".\models\A.ONNX", full, full.lower(), rf"\\?\{full}", f"{full[:2]}Models/a.onnx"):
        (found,) = json.loads(run_cli(path, "--format=sarif").out)["runs"][0]["results"]
        assert found["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "Models/a.onnx", path
        assert found["partialFingerprints"]["primaryLocationLineHash"] == ON_LINUX, path


def test_a_baseline_is_the_same_file_as_on_linux():
    save(ISLAND, "Models/a.onnx")
    assert run_cli(r"Models\a.onnx", r"--write-baseline=ci\base.json").code == 0
    written = Path("ci/base.json").read_bytes()
    assert (b"Models/a.onnx" in written, b"\r" in written) == (True, False)
    assert run_cli(Path("MODELS").absolute(), "--baseline=ci/base.json")[::2] == (0, "")


def test_a_configuration_applies_whatever_the_spelling():
    save(ISLAND, "Models/old/a.onnx")
    save(GOOD, "Models/b.onnx")
    Path("qnnlint.yaml").write_text("exclude: [Models/old]")
    for path in (".", "Models", "models", Path("models").absolute()):
        assert run_cli(path).code == 0, path


def test_another_letter_case_does_not_get_past_the_guard():
    run = run_cli(save(GOOD), "--output=MODEL.ONNX")
    assert (run.code, "will not write" in run.err) == (2, True)


def test_a_report_can_go_to_nul():
    assert run_cli(save(ISLAND), "--output=NUL") == (1, "", "")


def replace_both():
    write_files({Path(name): lambda file: file.write(b"new") for name in ("weights", "model")})


@pytest.fixture
def pair(workdir):
    """Two files that belong together, and that must come to no harm."""
    for name in ("weights", "model"):
        Path(name).write_bytes(b"old")
    yield
    assert {path.name: path.is_file() and path.read_bytes() for path in workdir.iterdir()} == {
        ".git": False,
        "weights": b"old",
        "model": b"old",
    }


def test_an_open_model_keeps_its_weights(pair):
    with Path("model").open("rb"), pytest.raises(UsageError, match="cannot write model: another program has it open"):
        replace_both()


def test_a_read_only_model_keeps_its_weights(pair):
    Path("model").chmod(stat.S_IREAD)
    with pytest.raises(UsageError, match="cannot write model: it is read-only"):
        replace_both()


def test_a_scratch_folder_is_swept_only_once_its_run_has_gone(workdir):
    with scratch_folder(workdir) as live:
        dead = workdir / ".qnnlint-dead"
        dead.mkdir()
        for file in live.iterdir():
            (dead / file.name).touch()
        sweep(workdir)
        assert (live.exists(), dead.exists()) == (True, False)
    assert not live.exists()
