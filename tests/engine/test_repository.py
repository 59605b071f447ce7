"""Paths belong to the project, whatever is cloned inside it and wherever the run starts."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import qnnlint
from qnnlint.cli import lint_command
from tests.helpers import GOOD, ISLAND, run_cli, save

CLONED = ["models/decoder/onnx/model.onnx", "models/encoder/onnx/model.onnx"]


def recorded(path="baseline.json"):
    return [entry["path"] for entry in json.loads(Path(path).read_text())["findings"]]


@pytest.fixture(params=["in a checkout", "with no checkout"])
def project(request, workdir):
    if request.param == "with no checkout":
        Path(".git").rmdir()
    save(ISLAND, CLONED[0])
    save(ISLAND.replace("Hardmax", "Softsign"), CLONED[1])
    Path("models/decoder/.git").mkdir()
    Path("models/encoder/.git").write_text("gitdir: ../../.git/modules/encoder")  # a submodule


def test_a_baseline_of_nested_clones_passes_and_keeps_its_entries(project):
    assert run_cli("models", "--write-baseline=baseline.json").code == 0
    assert recorded() == CLONED
    for models in ("models", *CLONED):
        assert run_cli(models, "--baseline=baseline.json")[::2] == (0, "")
    assert run_cli(save(GOOD), "--write-baseline=baseline.json").code == 0
    assert recorded() == CLONED
    Path(CLONED[0]).unlink()
    assert "dropped" in run_cli("model.onnx", "--write-baseline=baseline.json").err
    assert recorded() == CLONED[1:]


def test_sarif_points_at_the_files(project):
    results = json.loads(run_cli("models", "--format=sarif").out)["runs"][0]["results"]
    assert [each["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] for each in results] == CLONED


@pytest.mark.parametrize("folder", ["models", "models/encoder/onnx", ".."])
def test_a_configured_baseline_passes_from_any_folder(project, workdir, monkeypatch, folder):
    plain = save(ISLAND, "models/plain.onnx").absolute()
    Path("qnnlint.yaml").write_text("baseline: ci/baseline.json")
    assert run_cli("models", "--write-baseline=ci/baseline.json").code == 0
    monkeypatch.chdir(folder)
    for models in (workdir / "models", plain, workdir / CLONED[1]):
        assert run_cli(models)[::2] == (0, "")
    assert qnnlint.lint(plain, config=workdir / "qnnlint.yaml").baselined == 1
    run_cli(plain, "--write-baseline", workdir / "ci/baseline.json")
    assert recorded(workdir / "ci/baseline.json") == [*CLONED, "models/plain.onnx"]


def test_one_models_entries_never_accept_anothers_findings(project):
    run_cli(save(ISLAND, "onnx/model.onnx"), "--write-baseline=baseline.json")
    assert run_cli(CLONED[0], "--baseline=baseline.json").code == 1


def test_models_outside_the_project_and_behind_a_link_stay_apart(workdir, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    for name in "ab":
        save(ISLAND, elsewhere / name / "model.onnx")
    Path("linked").symlink_to(elsewhere)
    for models, paths in [
        (elsewhere, ["a/model.onnx", "b/model.onnx"]),
        ("linked", ["linked/a/model.onnx", "linked/b/model.onnx"]),
    ]:
        assert [each["location"]["path"] for each in json.loads(run_cli(models, "--format=gitlab").out)] == paths


def test_a_baseline_written_meanwhile_is_merged(workdir, monkeypatch):
    run_jobs = lint_command.run_jobs

    def with_another_run_meanwhile(*arguments):
        monkeypatch.setattr(lint_command, "run_jobs", run_jobs)
        subprocess.run([sys.executable, "-m", "qnnlint", "b.onnx", "--write-baseline=baseline.json"], check=True)
        return run_jobs(*arguments)

    monkeypatch.setattr(lint_command, "run_jobs", with_another_run_meanwhile)
    save(ISLAND, "b.onnx")
    assert run_cli(save(ISLAND, "a.onnx"), "--write-baseline=baseline.json").code == 0
    assert recorded() == ["a.onnx", "b.onnx"]


def test_four_runs_write_one_baseline_at_once(workdir):
    models = [save(ISLAND, f"{name}.onnx").name for name in "abcd"]
    runs = [subprocess.Popen([sys.executable, "-m", "qnnlint", m, "--write-baseline=baseline.json"]) for m in models]
    assert [run.wait() for run in runs] == [0] * 4
    assert recorded() == models
    assert sorted(path.name for path in workdir.iterdir()) == sorted([".git", "baseline.json", *models])
