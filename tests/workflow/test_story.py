"""A team adopts qnnlint, with real git and real pre-commit."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT, run_cli

EXPORTS = ROOT / "tests/data/pytorch"
HOOK = """\
repos:
  - repo: local
    hooks:
      - {id: qnnlint, name: qnnlint, entry: qnnlint, language: system, files: '\\.onnx$'}
"""


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Runs a command in a new repository, away from the user's own git and pre-commit settings."""
    if not shutil.which("git"):
        pytest.skip("needs git")
    (tmp_path / "a project").mkdir()
    monkeypatch.chdir(tmp_path / "a project")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")} | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PRE_COMMIT_HOME": str(tmp_path / "pre-commit"),
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "NO_COLOR": "1",
    }

    def run(command, code=0):
        done = subprocess.run(command.split(), env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    for command in ("git init", "git config user.name test", "git config user.email test@example.invalid"):
        run(command)
    return run


def export(name):
    shutil.copy(EXPORTS / name, "model.onnx")


def test_adopt_then_re_export_then_add_a_bad_op(shell):
    shutil.copy(EXPORTS / "net.py", "net.py")
    Path(".pre-commit-config.yaml").write_text(HOOK)
    export("original.onnx")
    shell("pre-commit install")
    shell("git add .")
    assert "Acos falls back to the CPU" in shell("git commit -m adopt", code=1)

    assert run_cli("model.onnx", "--write-baseline", "qnnlint-baseline.json").code == 0
    Path("qnnlint.yaml").write_text("baseline: qnnlint-baseline.json\n")
    shell("git add .")
    assert "Passed" in shell("git commit -m adopt")

    export("retrained.onnx")
    assert "Passed" in shell("git commit -a -m retrain")
    (result,) = run_cli("model.onnx", "--format=json").results
    assert (result["findings"], result["stale_baseline"]) == ([], [])

    export("bad_op.onnx")
    refusal = shell("git commit -a -m wrap", code=1)
    assert "Mod falls back to the CPU" in refusal
    assert "--> net.py:35, in head\n     35 | x = torch.fmod(x, 0.75)" in refusal
    assert "Acos falls back" not in refusal
    assert shell("git log --format=%s").split() == ["retrain", "adopt"]


def test_the_re_export_renames_the_nodes_and_keeps_the_fingerprint(workdir):
    findings = []
    for name in ("original.onnx", "retrained.onnx"):
        export(name)
        findings.append(run_cli("model.onnx", "--format=json").results[0]["findings"][0])
    before, after = findings
    assert before["nodes"] != after["nodes"]
    assert before["fingerprint"] == after["fingerprint"]
