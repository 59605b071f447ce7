"""A configuration, a baseline and a JSON report of qnnlint 0.1.0 open unchanged, and mean what they meant."""

import json
import shutil
from pathlib import Path

import jsonschema
import pytest

import qnnlint
from tests.helpers import ROOT, run_cli

STORED = ROOT / "tests/data/release-0.1.0"
REPORT = json.loads((STORED / "report.json").read_text())
CLONED = "models/clone/onnx/model.onnxtxt"  # that release gave it a path, and so a fingerprint, from its own checkout


@pytest.fixture
def project(workdir):
    shutil.copytree(STORED, workdir, dirs_exist_ok=True)
    Path("models/clone/.git").mkdir()


def keys_of(value, prefix=""):
    if isinstance(value, list):
        return {key for item in value for key in keys_of(item, prefix)}
    pairs = value.items() if isinstance(value, dict) else ()
    return {key for name, item in pairs for key in (prefix + name, *keys_of(item, f"{prefix}{name}."))}


def test_the_report_fits_todays_schema():
    jsonschema.validate(REPORT, json.loads(run_cli("--schema", "report").out))


def test_the_configuration_gives_the_same_results_with_every_key_and_fingerprint(project):
    Path("empty.json").write_text('{"version": 1, "findings": []}')
    today = json.loads(run_cli("models", "--baseline=empty.json", "--format=json").out)
    assert keys_of(today) >= keys_of(REPORT)
    for old, new in zip(REPORT["results"], today["results"], strict=True):
        assert (Path(new["path"]), new["ignored"]) == (Path(old["path"]), old["ignored"])
        assert new["target"].items() >= old["target"].items()
        compared = "rule" if old["path"] == CLONED else "fingerprint"
        assert {each[compared] for each in new["findings"]} >= {each[compared] for each in old["findings"]}


@pytest.mark.parametrize(("folder", "models"), [(".", "models"), ("models", "."), ("models/clone", "..")])
def test_the_baseline_accepts_all_that_it_did(project, monkeypatch, folder, models):
    monkeypatch.chdir(folder)
    run = run_cli(models, "--format=json")
    assert (run.code, run.err) == (0, "")
    assert [result["baselined"] for result in run.results] == [len(old["findings"]) for old in REPORT["results"]]
    assert not any(result["stale_baseline"] for result in run.results)


def test_the_baseline_through_the_python_api(project):
    result = qnnlint.lint(CLONED, soc=60, config="qnnlint.yaml")
    assert (result.findings, result.baselined) == ((), 1)


def test_rewriting_the_baseline_loses_no_entry(project):
    def entries():
        return [(each["path"], each["soc"]) for each in json.loads(Path("baseline.json").read_text())["findings"]]

    before = entries()
    assert run_cli("models/net.onnxtxt", "--write-baseline=baseline.json").code == 0
    assert entries() == before
    assert "dropped" not in run_cli(CLONED, "--soc=60", "--write-baseline=baseline.json").err
    assert entries() == sorted((path.replace("onnx/", "models/clone/onnx/"), soc) for path, soc in before)
