"""Puts one model and one set of options to both qnnlint and the real runtime."""

import numpy as np

import qnnlint
from qnnlint.rules.shared.example_models import PLAIN_MODEL
from tests.helpers import findings_of, parse
from tools.oracle import ask

FEEDS = {"x": np.linspace(-1, 1, 8, dtype=np.float32).reshape(1, 8)}
COMPILE = {"ep.context_enable": "1", "ep.context_file_path": "out.onnx"}
PLAIN = parse(PLAIN_MODEL)
TWO_PARTITIONS = parse("g (float[1,8] x) => (float[1,8] y) { a = Sigmoid(x)  b = Hardmax(a)  y = Tanh(b) }")


def pairs(text):
    return dict(pair.split("=", 1) for pair in text.split())


def lint(model=PLAIN, **arguments):
    result = qnnlint.lint(model, **arguments)
    assert not result.errors
    return result


def said(result, *, notes=False):
    return {(f.rule, f.severity) for f in result.findings if notes or f.severity != "note"}


def only(result, rule):
    (finding,) = findings_of(result, rule)
    return finding


def compile_context(model, path, ep_options=None, *, embed=False):
    session = {"ep.context_enable": "1", "ep.context_file_path": str(path), "ep.context_embed_mode": str(int(embed))}
    verdict = ask(model, ep_options=ep_options, session_options=session, cold=True)
    assert verdict.session == "ok", verdict.error
    return path
