"""The package as users get it: built, installed without extras outside the checkout, and as a pre-commit hook."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import GOOD, ISLAND, ROOT, save

pytestmark = pytest.mark.network

PACKAGED = ("qnnlint", "pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml")
GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]


def run(*command, cwd, **environment):
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH" and not name.startswith("GIT_")}
    return subprocess.run(command, cwd=cwd, env=clean | environment, capture_output=True, text=True, check=False)


def succeed(*command, cwd):
    done = run(*command, cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as one commit, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("qnnlint")
    for name in PACKAGED:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, folder)
    for words in (["init"], ["add", "."], ["commit", "-m", "snapshot"]):
        succeed(*GIT, *words, cwd=folder)
    return folder


@pytest.mark.slow
def test_wheel_and_git_url(repository, tmp_path):
    succeed(sys.executable, "-m", "build", "--outdir", tmp_path, cwd=repository)  # the wheel is built from the sdist
    succeed(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    scripts = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    save(ISLAND, tmp_path / "model.onnx")
    for source in (next(tmp_path.glob("*.whl")), f"git+{repository.as_uri()}"):
        succeed(scripts / "python", "-m", "pip", "install", "--no-compile", source, cwd=tmp_path)
        linted = run(scripts / "qnnlint", "model.onnx", "--report=sarif=a", "--report=html=b", cwd=tmp_path)
        assert (linted.returncode, linted.stderr) == (1, "")
        assert "warning[unsupported-op]" in linted.stdout
        assert next(tmp_path.glob("env/**/site-packages/qnnlint/py.typed")).is_file()
        for flag, extra in (("--runtime-check", "runtime"), ("--fix", "fix")):
            without = run(scripts / "qnnlint", "model.onnx", flag, cwd=tmp_path)
            assert without.returncode == 2
            assert f"[{extra}]" in without.stderr
        succeed(scripts / "python", "-m", "pip", "uninstall", "--yes", "qnnlint", cwd=tmp_path)


@pytest.mark.parametrize(
    ("model", "code", "said"), [(ISLAND, 1, "unsupported-op"), (GOOD, 0, "Passed")], ids=["bad", "good"]
)
@pytest.mark.slow
def test_pre_commit_try_repo(repository, tmp_path, model, code, said):
    succeed(*GIT, "init", cwd=tmp_path)
    save(model, Path(tmp_path, "my model.ONNX"))
    succeed(*GIT, "add", ".", cwd=tmp_path)
    command = [sys.executable, "-m", "pre_commit", "try-repo", repository, "qnnlint"]
    hook = run(*command, cwd=tmp_path, PRE_COMMIT_HOME=str(tmp_path / "cache"))
    assert hook.returncode == code, hook.stdout + hook.stderr
    assert said in hook.stdout
