"""`qnnlint.fix_model()`."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import qnnlint
from tests.helpers import save

MODEL = "model (float[batch,8] x) => (float[batch,8] y) { y = Softsign(x) }"


def test_it_writes_and_lints_the_fixed_model(workdir):
    path = save(MODEL)
    result = qnnlint.fix_model(path, soc="x-elite", shapes={"x": (2, 8)})
    assert result.path == result.fixes["output"] == "model.qnn.onnx"
    assert result.findings == qnnlint.lint("model.qnn.onnx").findings == ()
    before = path.read_bytes()
    for refused in ({}, {"output_model": path, "overwrite": True}):
        again = qnnlint.fix_model(path, **refused)
        assert again.errors
        assert again.fixes is None
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"shape": {}}, "did you mean 'shapes'?"),
        ({"dims": {"n": "N"}}, "needs a value"),
        ({"output_model": 3}, "a path"),
    ],
)
def test_a_wrong_argument_is_refused_by_name(given, said):
    with pytest.raises(qnnlint.UsageError, match=said):
        qnnlint.fix_model(Path("model.onnx"), **given)


def test_it_takes_what_lint_takes():
    own = {"model", "target", "compare", "max_latency_growth"}
    assert set(inspect.signature(qnnlint.lint).parameters) - own == set(qnnlint.FixOptions.__annotations__)


def test_it_is_imported_without_the_extra():
    code = "import sys; from qnnlint import fix_model; sys.exit('onnx_ir' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
