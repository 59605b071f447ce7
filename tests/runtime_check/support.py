"""Models and checks that the runtime check's tests share."""

import json
import os
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import qnnlint
from qnnlint import RuntimeSettings
from tests.helpers import parse

FAKE_RUNTIME = Path(__file__).parent / "fake_runtime"
STAND_INS = Path(__file__).parent / "stand_ins"
HANGS = "hangs (float[1,8] x) => (float[1,8] y) { [relu] a = Relu(x) [tanh] b = Tanh(a) [neg] y = Neg(b) }"
CONV = """
net (float[1,3,8,8] x) => (float[1,16,6,6] y) {
    [conv] a = Conv(x, w)
    [act] y = Sigmoid(a)
}"""


def with_weights(text, **shapes):
    model = parse(text)
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        model.graph.initializer.append(numpy_helper.from_array(random.normal(0, 0.3, shape).astype("float32"), name))
    return model


def conv():
    return with_weights(CONV, w=(16, 3, 3, 3))


def save_with_external_data(model, path):
    (path.parent / "weights dir").mkdir(parents=True)
    onnx.save(model, path, save_as_external_data=True, location="weights dir/w $(x).bin")
    return path


def check(model, lint=None, **settings):
    """Lint a model, given as text, a proto or a path, with a short runtime check."""
    model = parse(model) if isinstance(model, str) else model
    return qnnlint.lint(model, runtime_check=RuntimeSettings(**{"runs": 2, **settings}), **(lint or {}))


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def survivors(records):
    """Which of the hanging fake's processes still run: its supervisor, itself and its children."""
    alive = []
    for pid in json.loads((records / "pids.json").read_text()):
        try:
            os.kill(pid, 0)
            if Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z":
                alive.append(pid)
        except OSError:
            pass
    return alive
