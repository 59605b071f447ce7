"""Samples as people keep them, and the figures over all of them."""

import io
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

import qnnlint
from qnnlint import RuntimeSettings, UsageError
from qnnlint.cli import console
from qnnlint.errors import QnnlintError
from qnnlint.model.load import load_graph
from qnnlint.runtime_check.figures import summarise
from qnnlint.runtime_check.numbers import Judge
from qnnlint.runtime_check.samples import gather_samples
from tests.helpers import GOOD, findings_of, parse, run_cli, save

ONE = "net (float[1,3] x) => (float[1,3] y) { y = Relu(x) }"
TWO = "net (float[1,3] x, int64 rate) => (float[1,3] y) { y = Relu(x) }"
X = np.arange(36.0).reshape(12, 1, 3)


def gathered(text, *inputs, **settings):
    return gather_samples(load_graph(parse(text)), RuntimeSettings(inputs=inputs, **settings))


def write(path, array=None, **arrays):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("wb") as file:
        if path.endswith(".pb"):
            file.write(numpy_helper.from_array(array).SerializeToString())
        else:
            np.savez(file, **arrays) if arrays else np.save(file, array)


LAYOUTS = {
    "a new axis": lambda: write("data", X),
    "the batch axis": lambda: write("data", X[:, 0]),
    "an archive": lambda: write("data", x=X),
    "a file each": lambda: [write(f"data/{n}.npy", x) for n, x in enumerate(X)],
    "no batch axis": lambda: [write(f"data/line {n}.NPY", x[0]) for n, x in enumerate(X)],
    "an archive each": lambda: [write(f"data/s{n}.npz", x=x) for n, x in enumerate(X)],
    "a folder each": lambda: [write(f"data/{n}/x.npy", x) for n, x in enumerate(X)],
    "batches": lambda: [write(f"data/{n}.npy", x) for n, x in enumerate(np.split(X[:, 0], 3))],
    "test data": lambda: [
        write(f"data/test_data_set_{n}/{f}_0.pb", x) for n, x in enumerate(X) for f in ("input", "output")
    ],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_samples_in_order(workdir, layout):
    LAYOUTS[layout]()
    for litter in ("._0.npy", "labels.txt", ".DS_Store") if Path("data").is_dir() else ():
        Path("data", litter).write_text("not an array")
    samples = gathered(ONE, "data").samples
    assert np.array_equal([sample.feeds["x"] for sample in samples], X)
    assert len({sample.name for sample in samples}) == len(X)


def test_a_single_value_goes_with_every_sample(workdir):
    write("both.npz", x=X, rate=np.array(8))
    write("by name/x.npy", X)
    write("by name/rate.npy", np.array(8))
    LAYOUTS["a file each"]()
    for sources in (["both.npz"], ["by name"], ["x=data", "by name/rate.npy"]):
        assert [(feeds["x"][0, 0], feeds["rate"]) for feeds in gathered(TWO, *sources).steps] == [
            (x, 8) for x in X[:, 0, 0]
        ]


@pytest.mark.parametrize(
    ("files", "sources", "complaint"),
    [
        ({"d.npz": {"x": X, "rate": np.arange(5)}}, ["d.npz"], "12 samples of 'x' and 5 samples of 'rate'"),
        (
            {"a.npz": {"x": X}, "b.npz": {"rate": np.arange(5)}},
            ["a.npz", "b.npz"],
            "b.npz: it holds 5 samples, and a.npz",
        ),
        ({"d/1.npz": {"x": X[0]}, "d/2.npz": {"x": X[0, :, :2]}}, ["d"], r"2.npz: .* shape is \[1, 2\]"),
        (
            {"d/1.npz": {"x": X[0]}, "d/2.npz": {"x": X[0], "rate": np.array(1)}},
            ["d"],
            "only one .* gives the input 'rate'",
        ),
        ({"d/photo.jpg": {"x": X}}, ["d"], "holds no .npy"),
        ({"d.npz": {"x": X[:0]}}, ["d.npz"], r"shape is \[0, 1, 3\]"),
    ],
)
def test_samples_that_do_not_fit_are_named(workdir, files, sources, complaint):
    for path, arrays in files.items():
        write(path, **arrays)
    with pytest.raises(QnnlintError, match=complaint):
        gathered(TWO, *sources)


@pytest.mark.parametrize(
    ("state", "complaint"),
    [({"x": "y"}, "the output comes first"), ({"y": "rat"}, "did you mean"), ({"y": "rate"}, "int64")],
)
def test_state_that_does_not_fit_is_named(state, complaint):
    with pytest.raises(QnnlintError, match=complaint):
        gathered(TWO, state=state)


def figures(body, expected, actual, shape="[1,3]"):
    graph = load_graph(parse(f"net (float{shape} x) => (float{shape} y) {{ {body} }}"))
    series = [[{"y": np.float32([values])} for values in side] for side in (expected, actual)]
    return summarise(graph, Judge(graph, 0.99), "backend", "abc", *series)[0].to_json()


def test_scores_get_the_worst_the_median_and_top_1():
    found = figures("y = Softmax(x)", [[1, 0, 0]] * 3, [[1, 0, 0], [0.6, 0.8, 0], [1, 0.1, 0]])
    assert (found["worst_sample"], found["faulty_samples"], found["changed_samples"]) == ("b", 1, 1)
    assert (found["worst"]["cosine"], found["median"]["sqnr_db"]) == pytest.approx((0.6, 20))
    assert figures("y = Relu(x)", [[1, 0, 0]], [[0, 1, 0]])["worst"]["agreement"] is None


def test_a_probability_is_judged_by_its_absolute_error():
    found = figures("y = Sigmoid(x)", [[0.001], [0.25], [0.9]], [[0.003], [0.75], [0.9]], "[1,1]")
    assert (found["fault"], found["faulty_samples"], found["changed_samples"]) == ("0.75 where 0.25 is expected", 1, 1)
    assert (found["worst"]["cosine"], found["worst"]["max_error"]) == (None, 0.5)


LEAKY = "net (float[1,3] x, float[1,3] sum) => (float[1,3] y) <float k = {%s}> { kept = Mul(sum, k) y = Add(kept, x) }"


def test_a_stream_shows_what_one_step_hides(workdir):
    write("steps.npz", x=np.ones((40, 1, 3)), sum=np.ones((1, 3)))
    arguments = {"inputs": "steps.npz", "reference": save(LEAKY % 1, "float.onnx")}
    assert not findings_of(qnnlint.lint(parse(LEAKY % 0.97), **arguments), "quantisation-loss")
    result = qnnlint.lint(parse(LEAKY % 0.97), **arguments, state={"y": "sum"})
    assert findings_of(result, "quantisation-loss")
    assert (result.accuracy["outputs"][0]["worst_sample"], result.runtime) == ("steps.npz[39]", None)


def test_samples_are_taken_within_the_time_budget(workdir):
    write("x.npy", X)
    run = run_cli(save(ONE), "--reference", "model.onnx", "--inputs", "x.npy", "--sample-seconds", 0)
    assert "1 of 12 ran within --sample-seconds" in run.out


def test_data_needs_something_to_run(workdir):
    assert "--state needs --runtime-check or --reference or --fix" in run_cli(save(GOOD), "--state", "y=x").err
    with pytest.raises(UsageError, match="inputs: needs runtime_check or reference"):
        qnnlint.lint("model.onnx", inputs="x.npy")


def test_progress_reaches_a_pipe_now_and_then(monkeypatch):
    clock = iter([0, 1, 11, 11, 12])
    monkeypatch.setattr(sys, "stderr", log := io.StringIO())
    with monkeypatch.context() as patch:
        patch.setattr(console.time, "monotonic", lambda: next(clock))
        status = console.Status()
        for step in "abc":
            status.report(step)
    assert log.getvalue() == "qnnlint: b\n"
