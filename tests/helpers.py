"""Tiny models from text, and the command line in this process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import onnx

import qnnlint
from qnnlint.cli import main

ROOT = Path(__file__).resolve().parent.parent
HEADER = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>\n'

GOOD = "model (float[1,8] x) => (float[1,8] y) { [relu] y = Relu(x) }"
ISLAND = """
model (float[1,8] x) => (float[1,8] y) {
    [before] a = Sigmoid(x)
    [island] b = Hardmax(a)
    [after] y = Tanh(b)
}"""
# Each means something to sh, cmd or PowerShell.
AWKWARD_WORDS = [
    *("", "a b", "x=1,3,48", "-a.b", "--dim=-a.b:c=1", "(h//32)*2=4", "it's", "@a", "#a", "~", "{a;b}", "0x10", "1kb"),
    *("a&echo>ran", "a|b", "a^b", "<a>", 'a"&echo>ran&"', "%PATH%", "!PATH!", "--%", "$HOME", "$(echo>ran)", "`n"),
    *("a\u201d;echo ran;\u201cb", "\u2018a\u2019", "模型 é", "a\nb", "a\u202eb", "escaped:a", "~41~", "$~41~"),
    *("C:\\my models\\", "models\\new.onnx", "\\\\wsl$\\Debian"),
]


def parse(text):
    return onnx.parser.parse_model(text if text.lstrip().startswith("<") else HEADER + text)


def save(model, path="model.onnx"):
    """Write a model, given as text or as a proto, and return its path."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((parse(model) if isinstance(model, str) else model).SerializeToString())
    return path


def lint_text(text, target="qnn-htp", **arguments):
    result = qnnlint.lint(parse(text), target, **arguments)
    assert not result.errors, result.errors
    return result


def findings_of(result, rule):
    return [finding for finding in result.findings if finding.rule == rule]


class Run(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def results(self):
        return json.loads(self.out)["results"]


def run_cli(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        code = main([str(argument) for argument in arguments])
    return Run(code, out.getvalue(), err.getvalue())
