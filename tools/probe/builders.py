"""The op types for which the newest release has a builder, and the installed one has none."""

import random
import re

import onnx

from qnnlint.qnn.catalogue import CHECKS
from tools import oracle
from tools.differential import one_op
from tools.probe.ranks import KEEP_NODES

_NO_BUILDER = re.compile(r"Operators of type `(\w+)` are not supported")
_IF = """<ir_version: 10, opset_import: ["": 21]> g (bool c, float[2] x) => (float[2] y) {
  y = If(c) <then_branch = a () => (float[2] p) { p = Abs(x) }, else_branch = b () => (float[2] q) { q = Neg(x) }>
}"""
_TRIES = 2  # the runtime removes an op that happens to do nothing


def missing_builders() -> list[str]:
    one_op.load_generators()
    models = [one_op.draw(op, random.Random(seed)).model() for op in CHECKS if op != "If" for seed in range(_TRIES)]
    verdicts = (
        oracle.ask(model, session_options=KEEP_NODES, log_level=0) for model in [*models, onnx.parser.parse_model(_IF)]
    )
    return sorted({op for verdict in verdicts for op in _NO_BUILDER.findall(verdict.log)} & {*CHECKS, "If"})
