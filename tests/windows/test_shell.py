"""What cmd hands to qnnlint, and what qnnlint hands back."""

import json
import re
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from qnnlint.shell import command_line, unescaped
from tests.helpers import AWKWARD_WORDS, GOOD, ISLAND, parse, run_cli, save
from tests.windows.support import SECONDS, in_cmd, program

pytestmark = pytest.mark.usefixtures("workdir")


def linted(*patterns):
    run = run_cli(*patterns, "--format=json")
    assert run.code == 0, run.err
    return [result["path"] for result in run.results]


def test_wildcards_are_expanded():
    for name in ("b.onnx", "A.ONNX", "v[1]/c.onnx", "v[1]/deep/d.onnx", "v1/e.onnx"):
        save(GOOD, name)
    assert [result["path"] for result in in_cmd("qnnlint *.onnx --format json").results] == ["A.ONNX", "b.onnx"]
    assert linted(r"v[1]\?.onnx") == [r"v[1]\c.onnx"]
    assert linted(r"v[1]\**\*.onnx") == [r"v[1]\c.onnx", r"v[1]\deep\d.onnx"]
    assert linted("v?") == [r"v1\e.onnx"]


def test_a_wildcard_that_matches_nothing_is_named_and_the_rest_is_linted():
    run = run_cli("*.ort", save(GOOD))
    assert (run.code, run.err) == (2, "qnnlint: error: *.ort: no such file\n")
    assert "model.onnx on qnn-htp" in run.out


def test_the_question_mark_of_a_long_path_is_no_wildcard():
    path = rf"\\?\{save(GOOD).absolute()}"
    assert linted(path) == [path]


def test_a_quoted_folder_may_end_in_a_backslash():
    """Completion writes it so, and the backslash then turns the closing quote into part of the name."""
    save(GOOD, "my models/a.onnx")
    assert in_cmd('qnnlint "my models\\"').code == 0


def test_a_suggested_command_can_be_pasted():
    names = ["past + 1", "a&echo>ran", 'a"&echo>ran&"', "%PATH%", "-n", "批"]
    model = parse("model (float[1,1,1,1] x, float[1,1,1,1] w) => (float[1,1,1,1] y) { y = Add(x, w) }")
    dims = [dim for value in model.graph.input for dim in value.type.tensor_type.shape.dim]
    for dim, name in zip(dims, names, strict=False):
        dim.dim_param = name
    (finding,) = run_cli(save(model, "my models & more/a.onnx"), "--format=json").results[0]["findings"]
    suggested = next(line for line in finding["help"].splitlines() if line.startswith("qnnlint "))
    run = in_cmd(re.sub(r"(?<=[=,])[A-Z][A-Z_0-9]*", "2", suggested))  # the capitals are for the user to fill in
    assert run.code == 0, run
    fixed = onnx.load("my models & more/a.qnn.onnx")
    assert all(dim.dim_value for value in fixed.graph.input for dim in value.type.tensor_type.shape.dim)
    assert not Path("ran").exists()


def test_cmd_passes_on_every_word():
    Path("echo.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    run = in_cmd(command_line(sys.executable, "echo.py", *AWKWARD_WORDS))
    assert list(map(unescaped, json.loads(run.out))) == AWKWARD_WORDS


@pytest.mark.parametrize(("arguments", "code"), [(["model.onnx"], 1), (["--list-rules"], 0), (["--help"], 0)])
def test_a_closed_pipe_is_no_error(arguments, code):
    save(ISLAND)
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([program(), *arguments], **pipes) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait(SECONDS)) == (b"", code)


def test_redirected_output_is_utf8():
    save(ISLAND, "modèle 模型.onnx")
    run = in_cmd("qnnlint . absent-é.onnx --format github")
    assert "::warning file=modèle 模型.onnx," in run.out
    assert "absent-é.onnx" in run.err


def test_a_model_on_a_pipe_is_not_read_as_text():
    model = parse(GOOD)
    model.doc_string = "\r\n\x1a"
    done = subprocess.run([program(), "-"], input=model.SerializeToString(), capture_output=True, timeout=SECONDS)
    assert done.returncode == 0, done.stderr


def test_worker_processes_give_the_same_report():
    for number in range(3):
        save(ISLAND, f"模型 {number}.onnx")
    run = in_cmd("qnnlint . --jobs 2 --format json")
    assert (run.code, run.results) == (1, run_cli(".", "--jobs=1", "--format=json").results)
