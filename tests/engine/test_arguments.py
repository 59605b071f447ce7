"""`lint()` takes what is natural in Python, and refuses the rest by name."""

import tomllib

import numpy as np
import onnx
import pytest

import qnnlint
from tests.helpers import ISLAND, ROOT, parse, run_cli, save

SQUARE = "g (float[n,8] x) => (float[n,8] y) { a = Mul(x, x)  b = Mul(a, a)  y = Hardmax(b) }"


@pytest.mark.parametrize(
    ("natural", "plain"),
    [
        ({"input_ranges": (0, 255)}, {"input_ranges": {"*": (0, 255)}}),
        ({"input_ranges": "0:255"}, {"input_ranges": {"*": (0, 255)}}),
        ({"input_ranges": {"x": np.array([0, 255])}}, {"input_ranges": {"x": (0, 255)}}),
        ({"ignore": None, "extend_select": None, "runtime_check": None}, {}),
        ({"runtime_version": 2.6}, {"runtime_version": "2.6.0"}),
        ({"runtime_version": (2, 6, 0)}, {"runtime_version": "2.6.0"}),
        ({"target": ["qnn-gpu"], "soc": [np.int64(57)]}, {"target": "qnn-gpu", "soc": 57}),
    ],
    ids=str,
)
def test_natural_arguments(natural, plain):
    one, other = (qnnlint.lint(parse(SQUARE), dims={"n": 1}, **arguments) for arguments in (natural, plain))
    assert (one.errors, one.findings, vars(one.target)) == ((), other.findings, vars(other.target))


@pytest.mark.compiler
def test_the_runtime_check_takes_a_dict():
    result = qnnlint.lint(parse(ISLAND), runtime_check={"timeout": 100, "runs": 2, "run_seconds": 30})
    assert (result.errors, result.runtime["outcome"], result.runtime["timings"]["runs"]) == ((), "ok", 2)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("model", None),
        ("model", b"\x08\x0a"),
        ("target", ["qnn-htp", "qnn-gpu"]),
        ("target", 1),
        ("soc", [60, 69]),
        ("soc", {"soc": 60}),
        ("runtime_version", "latest"),
        ("runtime_version", object()),
        ("ep_options", ["a=1"]),
        ("ep_options", {1: 1}),
        ("session_options", "a=1"),
        ("run_options", 1),
        ("dims", [1, 128]),
        ("dims", {"n": 1.5}),
        ("select", 5),
        ("extend_select", [None]),
        ("ignore", True),
        ("ignore", [{"rule": "unsupported-op"}]),
        ("input_ranges", 255),
        ("input_ranges", (0, 1, 2)),
        ("input_ranges", {"x": None}),
        ("scan_weights", "perhaps"),
        ("config", {"soc": 60}),
        ("config", "a\0"),
        ("baseline", True),
        ("compare", 7),
        ("runtime_check", "yes"),
        ("runtime_check", {"timout": 1}),
        ("runtime_check", {"timeout": "1"}),
        ("runtime_check", {"timeout": -1}),
        ("runtime_check", {"inputs": {"x": np.zeros(1)}}),
        ("runtime_check", {"reference": 5}),
    ],
    ids=lambda value: type(value).__name__ if not isinstance(value, str) else value,
)
def test_wrong_arguments_are_refused_by_name(name, value):
    with pytest.raises(qnnlint.UsageError, match=f"^{name}: "):
        qnnlint.lint(**{"model": parse(ISLAND), name: value})


def test_an_onnx_older_than_the_package_requires_is_refused_in_one_line(workdir, monkeypatch):
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    least = next(each for each in required if each.startswith("onnx>=")).removeprefix("onnx>=")
    monkeypatch.setattr(onnx, "__version__", "1.18.0")
    run = run_cli(save(ISLAND))
    assert (run.code, run.out, len(run.err.splitlines())) == (2, "", 1)
    assert f"onnx 1.18.0 is too old: qnnlint needs {least} or later" in run.err
    with pytest.raises(qnnlint.UsageError, match="too old"):
        qnnlint.lint("model.onnx")
