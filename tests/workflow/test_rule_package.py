"""The worked examples in CONTRIBUTING.md, taken from the page, installed and run."""

import ast
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

import qnnlint
from qnnlint.rules.registry import registry
from tests.helpers import run_cli, save
from tests.workflow.pages import code_block

MODULE = code_block("CONTRIBUTING.md", "house-large-input")
WITH_REWRITE = code_block("CONTRIBUTING.md", "house-negation")


@pytest.mark.parametrize("module", [MODULE, WITH_REWRITE], ids=["rule", "rewrite"])
def test_it_imports_only_public_names(module):
    (statement,) = (node for node in ast.walk(ast.parse(module)) if isinstance(node, ast.Import | ast.ImportFrom))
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


@pytest.fixture
def install(workdir, monkeypatch):
    """Lays a module out as pip would, and saves its rule's bad example."""

    def lay_out(module):
        Path("house_rules.py").write_text(module)
        Path("house-1.dist-info").mkdir()
        Path("house-1.dist-info/METADATA").write_text("Name: house\nVersion: 1\n")
        Path("house-1.dist-info/entry_points.txt").write_text("[qnnlint.rules]\nown = house_rules:RULE\n")
        monkeypatch.syspath_prepend(workdir)
        registry.cache_clear()
        return save(runpy.run_path("house_rules.py")["INFO"].bad[0].model)

    yield lay_out
    registry.cache_clear()
    sys.modules.pop("house_rules", None)


def fixed(model):
    (result,) = json.loads(run_cli(model, "--fix", "--format=json").out)["results"]
    assert result["errors"] == []
    return result["fixes"], [node.op_type for node in onnx.load(result["path"]).graph.node]


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("named", "fix", "op_type"), [("negate_by_mul", "negate-by-mul", "Mul"), ('"lower-neg"', "lower-neg", "Sub")]
)
def test_a_plug_ins_rewrite_is_offered_applied_and_verified(install, named, fix, op_type):
    model = install(WITH_REWRITE.replace("[negate_by_mul]", f"[{named}]"))
    assert "(--fix)" in run_cli(model).out
    fixes, op_types = fixed(model)
    assert [(entry["id"], entry["rule"]) for entry in fixes["applied"]] == [(fix, "house-negation")]
    assert op_types == [op_type]
    assert fixes["verified"]["error"]["cosine"] == pytest.approx(1)


@pytest.mark.compiler
def test_a_plug_ins_wrong_rewrite_is_rolled_back(install):
    fixes, op_types = fixed(install(WITH_REWRITE.replace("b.Mul(x, -1)", "b.Mul(x, -2)")))
    assert (fixes["applied"], op_types) == ([], ["Neg"])
    assert "it changes the results" in fixes["rolled_back"][0]["reason"]


def test_a_fix_without_a_rewrite_is_only_advice(install):
    module = WITH_REWRITE.replace("rewrites=[negate_by_mul]", 'fix=Fix("safe", "edit the exporter")')
    model = install(module.replace("import Builder", "import Fix, Builder"))
    report = run_cli(model).out
    assert "edit the exporter" in report
    assert "--fix" not in report
    assert qnnlint.lint(model).findings[0].fix == qnnlint.Fix("safe", "edit the exporter")


def test_a_misspelt_rewrite_is_reported(install):
    run = run_cli(install(WITH_REWRITE.replace("[negate_by_mul]", '["lower-nge"]')))
    assert (run.code, "no rewrite is called 'lower-nge'" in run.err) == (2, True)
