"""The worked example in CONTRIBUTING.md, taken from the page, installed and run."""

import ast
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import qnnlint
from tests.helpers import save
from tests.workflow.pages import code_block

MODULE = code_block("CONTRIBUTING.md", "house-large-input")


def test_it_imports_only_public_names():
    (statement,) = (node for node in ast.walk(ast.parse(MODULE)) if isinstance(node, ast.Import | ast.ImportFrom))
    assert statement.module == "qnnlint"
    assert {alias.name for alias in statement.names} <= set(qnnlint.__all__)


@pytest.mark.network
def test_it_is_found_and_fires_on_its_bad_example_alone(workdir):
    Path("pyproject.toml").write_text(code_block("CONTRIBUTING.md", "qnnlint-house-rules"))
    Path("house_rules.py").write_text(MODULE)
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", "installed", "."]
    subprocess.run(install, check=True, timeout=600)
    info = runpy.run_path("house_rules.py")["INFO"]
    Path("house_rules.py").unlink()

    models = save(info.bad[0].model, "bad.onnx"), save(info.good[0].model, "good.onnx")
    command = [sys.executable, "-m", "qnnlint", *models, "--format=json", "--report=sarif=s", "--report=html=h"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": "installed"}, capture_output=True, timeout=600)
    assert done.returncode == 1, done.stderr
    bad, good = (result["findings"] for result in json.loads(done.stdout)["results"])
    assert [(finding["rule"], finding["tensors"]) for finding in bad] == [("house-large-input", ["image"])]
    assert good == []
