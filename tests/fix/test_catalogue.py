"""How rewrites are named, and what becomes of one that is given an odd node or has a mistake in it."""

import ast
import random

import onnx
import pytest

from qnnlint.analysis.speed.patterns import PATTERNS
from qnnlint.errors import QnnlintError
from qnnlint.model.load import load_graph
from qnnlint.rewrites.catalogue import BY_ID, NODE_REWRITES
from qnnlint.rewrites.edit import InapplicableError
from qnnlint.rewrites.rewrite import rewrite
from qnnlint.rewrites.site import Site
from tests.fix.cases import CASES
from tests.helpers import ROOT, parse
from tools.fuzz import bend
from tools.reference import fixes_page


def named_ids():
    """Every string in a `rewrites=` argument in the package."""
    for path in (ROOT / "qnnlint").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.keyword) and node.arg == "rewrites":
                yield from (each.value for each in getattr(node.value, "elts", ()) if isinstance(each, ast.Constant))


def test_every_rewrite_that_is_named_exists():
    named = set(named_ids())
    assert "legalise" in named
    assert named - BY_ID.keys() == set()


def test_every_rewrite_has_a_case():
    only_for_the_gpu = {"strip-qdq", "round-pool-down", "resize-by-half-pixel", "lower-is-nan"}  # the cases run on HTP
    for_speed = {each for pattern in PATTERNS.values() for each in pattern.rewrites}  # see test_speed_rewrites.py
    assert NODE_REWRITES.keys() - {case.fix for case in CASES} - for_speed - only_for_the_gpu == set()


def edit_with(build):
    graph = load_graph(parse("g (float[4] x) => (float[4] y) { y = Softsign(x) }"))
    return rewrite("try it")(build).edit(graph.nodes[0], Site(graph))


@pytest.mark.parametrize(
    ("build", "error"),
    [
        (lambda b, node: b.Abs(node.inptu(0)), AttributeError),
        (lambda b, node: b.Abz(node.input(0)), AttributeError),
        (lambda b, node: b.reshape(node.input(0)), TypeError),
        (lambda b, node: b.scale(node.input(0), node.attributes["alhpa"]), KeyError),
        (lambda b, node: b.Abs(node.inputs[1]), IndexError),
        (lambda b, node: b.Abs(*zip(node.inputs, (), strict=True)), ValueError),
    ],
)
def test_a_mistake_in_a_rewrite_is_not_taken_for_a_bad_fit(build, error):
    with pytest.raises(error):
        edit_with(build)


def test_a_rewrite_may_decline_or_need_an_op_that_the_opset_lacks():
    def decline(b, node):
        raise InapplicableError

    assert edit_with(decline) is None
    assert edit_with(lambda b, node: b.RMSNormalization(node.input(0), 1)) is None


def test_no_rewrite_raises_on_a_malformed_node():
    draw, edits = random.Random(12), 0
    for data in [case.model().SerializeToString() for case in CASES] * 4:
        try:
            graph = load_graph(onnx.ModelProto.FromString(bend(data, draw) or data))
        except QnnlintError:
            continue
        site = Site(graph)
        edits += sum(
            bool(each.edit(n, site)) for n in filter(site.holds, graph.nodes) for each in NODE_REWRITES.values()
        )
    assert edits > len(CASES)


def test_the_manuals_table_has_every_fix():
    page = fixes_page()
    assert [case.fix for case in CASES if f"`{case.fix}`" not in page] == []
