import json

from qnnlint.report import sarif
from tests.helpers import run_cli, save

THREE_WARNINGS = "g (float[1,8] x) => (float[1,8] y) { a = Hardmax(x)  b = Softsign(a)  c = Cosh(b)  y = Tanh(c) }"
ONE_NOTE = "g (float[n,8] x) => (float[n,8] y) { y = Tanh(x) }"


def test_past_the_limit_every_model_keeps_its_worst_and_the_rest_is_named(workdir, monkeypatch):
    models = [save(THREE_WARNINGS, "a.onnx"), save(THREE_WARNINGS, "b.onnx"), save(ONE_NOTE, "c.onnx")]
    words = [
        *models,
        "--dim=n=1",
        "--select=unsupported-op,dynamic-shape",
        "--ignore=unmatched-dimension",
        "--format=sarif",
    ]
    monkeypatch.setattr(sarif, "_MOST_RESULTS", 7)
    assert json.loads(run_cli(*words).out)["runs"][0]["invocations"][0]["executionSuccessful"]

    monkeypatch.setattr(sarif, "_MOST_RESULTS", 5)
    done = run_cli(*words)
    (run,) = json.loads(done.out)["runs"]
    kept = [result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] for result in run["results"]]
    assert kept == ["a.onnx", "a.onnx", "b.onnx", "b.onnx", "c.onnx"]
    (invocation,) = run["invocations"]
    assert not invocation["executionSuccessful"]
    for said in (invocation["toolExecutionNotifications"][0]["message"]["text"], done.err):
        assert "leaves out 2 warnings of 2 models" in said
    assert done.code == 1
