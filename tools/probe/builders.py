"""The op types for which the newest release has a builder or a QDQ group, and the installed one has none."""

import random
import re
from collections.abc import Iterator
from itertools import islice

import onnx

from qnnlint.model.load import load_graph
from qnnlint.qnn.catalogue import CHECKS
from qnnlint.qnn.grouping.qdq import node_units
from qnnlint.qnn.grouping.selectors import SELECTORS
from tools import oracle
from tools.differential import one_op
from tools.differential.case import GENERATORS
from tools.probe.ranks import KEEP_NODES

_NO_BUILDER = re.compile(r"Operators of type `(\w+)` are not supported")
_IF = """<ir_version: 10, opset_import: ["": 21]> g (bool c, float[2] x) => (float[2] y) {
  y = If(c) <then_branch = a () => (float[2] p) { p = Abs(x) }, else_branch = b () => (float[2] q) { q = Neg(x) }>
}"""
_TRIES = 2  # the runtime removes an op that happens to do nothing
_DRAWS = 20


def missing_builders() -> list[str]:
    one_op.load_generators()
    models = [one_op.draw(op, random.Random(seed)).model() for op in CHECKS if op != "If" for seed in range(_TRIES)]
    verdicts = (
        oracle.ask(model, session_options=KEEP_NODES, log_level=0) for model in [*models, onnx.parser.parse_model(_IF)]
    )
    return sorted({op for verdict in verdicts for op in _NO_BUILDER.findall(verdict.log)} & {*CHECKS, "If"})


def _grouped_models(op_type: str) -> Iterator[onnx.ModelProto]:
    """Models in which the newest release makes a QDQ group of the op."""
    for seed in range(_DRAWS):
        model = one_op.draw(op_type, random.Random(seed)).model()
        if any(unit.is_qdq_group and unit.op_type == op_type for unit in node_units(load_graph(model))):
            yield model


def missing_groups() -> list[str]:
    """The op types that the provider judges alone, even between a DequantizeLinear and a QuantizeLinear."""
    one_op.load_generators()

    def is_alone(op_type: str, model: onnx.ModelProto) -> bool:
        log = oracle.ask(model, session_options=KEEP_NODES, log_level=0, lists_nodes=False).log
        return bool(re.search(rf"Validation \w+ for 1 nodes.*\n\tOperator type: {op_type} ", log))

    def is_never_grouped(op_type: str) -> bool:
        models = list(islice(_grouped_models(op_type), _TRIES))
        return bool(models) and all(is_alone(op_type, model) for model in models)

    return sorted(op for op in SELECTORS if op in GENERATORS and is_never_grouped(op))
