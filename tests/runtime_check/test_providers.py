"""The check in another interpreter, and with a provider that does not come from the onnxruntime_qnn module."""

import json
import sys
import sysconfig
import venv
from importlib.util import find_spec
from pathlib import Path

import pytest

from qnnlint import RuntimeSettings, UsageError
from tests.helpers import GOOD, run_cli, save
from tests.runtime_check.support import STAND_INS, check, conv

SITE = Path(sysconfig.get_path("purelib"))
ISLANDS = """net (float[2,8] x) => (float[2,8] y) {
    a = Relu(x)  b = Hardmax(a)  [add] c = Add(b, x)  [last] d = Hardmax(c)  y = Add(d, x)
}"""


def environment_with(folder, *packages):
    """A real virtual environment that has these packages alone, and so neither qnnlint nor onnx."""
    venv.create(folder, symlinks=True)
    site = next(folder.glob("lib/python*/site-packages"))
    for entry in (entry for name in packages for entry in (SITE / name, SITE / f"{name}.libs") if entry.exists()):
        (site / entry.name).symlink_to(entry)
    return site


@pytest.fixture
def application(workdir, monkeypatch):
    """The packages' folder of the environment `app env`, which has plain ONNX Runtime."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    return environment_with(workdir / "app env", "numpy", "onnxruntime")


@pytest.mark.compiler
def test_another_interpreter_runs_the_check_with_a_library_given_by_path(application, workdir):
    (workdir / "sdk").symlink_to(Path(find_spec("onnxruntime_qnn").origin).parent)
    (workdir / "numpy.py").write_text("raise SystemExit('a file of the project was imported')")
    flags = ("--runtime-python", "app env", "--provider-library", "sdk/libonnxruntime_providers_qnn.so")
    run = run_cli(save(conv()), "--runtime-check", "--runs", "0", *flags, "--format", "json")
    runtime = run.results[0]["runtime"]
    assert (run.code, runtime["provider"], runtime["placement"]["qnn_nodes"]) == (0, "library", 2)
    assert list(runtime["versions"]) == ["onnxruntime"]
    assert "does not give its release" in runtime["notes"][-1]


@pytest.mark.compiler
def test_an_interpreter_without_a_provider_is_named(application):
    (problem,) = check(GOOD, runtime_python="app env/bin/python").errors
    assert "app env/bin/python; install it there" in problem.message


@pytest.mark.compiler
def test_a_built_in_provider_that_plain_onnxruntime_overwrote_is_explained(application):
    (record := application / "onnxruntime_qnn-1.24.4.dist-info").mkdir()
    (record / "METADATA").write_text("Name: onnxruntime-qnn\nVersion: 1.24.4\n")
    result = check(GOOD, runtime_python="app env")
    assert result.runtime["outcome"] == "unavailable"
    assert "has overwritten onnxruntime-qnn 1.24.4" in result.errors[0].message


@pytest.mark.compiler
def test_a_built_in_provider_shows_its_placement_through_a_profile(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(STAND_INS / "built_in"))
    result = check(ISLANDS, runs=0)
    runtime, placement = result.runtime, result.runtime["placement"]
    assert (runtime["provider"], runtime["versions"]["onnxruntime-qnn"], result.errors) == ("built-in", "1.22.0", ())
    assert [node["name"] for node in placement["cpu_nodes"]] == ["Hardmax(b)", "last"]
    assert (placement["partitions"], placement["qnn_nodes"], placement["differences"]) == (3, 3, [])


@pytest.mark.compiler
@pytest.mark.slow
@pytest.mark.parametrize(("state", "outcome"), [("NotReady", "ok"), ("NotPresent", "unavailable")])
def test_windows_ml_is_made_ready_but_never_made_to_download(monkeypatch, state, outcome):
    monkeypatch.setenv("PYTHONPATH", str(STAND_INS / "windows_ml"))
    monkeypatch.setenv("WINDOWS_ML_STATE", state)
    runtime = check(GOOD, provider="windows-ml", runs=0).runtime
    assert runtime["outcome"] == outcome
    if outcome == "ok":
        assert (runtime["provider"], runtime["placement"]["partitions"]) == ("windows-ml", 1)
    else:
        assert "run the application once" in runtime["message"]


@pytest.mark.compiler
@pytest.mark.slow
def test_fixes_are_verified_in_the_other_interpreter(application):
    model = save("net (float[n,8] x) => (float[n,8] y) { y = Relu(x) }")
    (application / "onnxruntime").unlink()
    run = run_cli(model, "--fix", "--dim", "n=1", "--runtime-python", "app env")
    assert run.code == 2
    assert "onnxruntime is not installed for" in run.out + run.err


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"runtime_python": "no/such/python"}, "neither a program nor the folder"),
        ({"runtime_python": ""}, "neither a program nor the folder"),
        ({"runtime_python": sys.executable, "remote": "board"}, "give --remote-python"),
        ({"provider_library": "absent.so"}, "is not a file"),
        ({"provider": "plugin", "provider_library": __file__}, "not both"),
        ({"provider": "directml"}, "must be one of"),
    ],
)
def test_a_wrong_choice_of_runtime_is_refused_at_once(settings, complaint):
    with pytest.raises(UsageError, match=complaint):
        RuntimeSettings(**settings)


@pytest.mark.skipif(sys.platform == "win32", reason="needs the program true")
def test_a_program_that_is_no_python_is_named():
    assert "true: exit code 0" in check(GOOD, runtime_python="true").errors[0].message


@pytest.mark.parametrize("key", ["runtime-python", "provider-library"])
def test_a_config_cannot_name_code_to_run(workdir, key):
    (workdir / "qnnlint.yaml").write_text(json.dumps({key: sys.executable}))
    run = run_cli(save(GOOD))
    assert run.code == 2
    assert key in run.err
