"""Which ops form QDQ groups, against the provider's own op trace."""

import pytest

from qnnlint.model.load import load_graph
from qnnlint.placement.predict import place
from qnnlint.qnn.grouping.qdq import node_units
from qnnlint.qnn.grouping.selectors import SELECTORS
from qnnlint.target import make_target
from tests.helpers import parse
from tools.oracle import ask

MODEL = """g (uint8[2,2] x, uint16[2,2] wide) => (%s y)
<float scale = {0.02}, float other = {0.03}, uint8 zero = {0}, uint8 middle = {128}, int8 signed = {0},
 uint8[2,2] w = {1, 2, 3, 4}, int8[2,2] v = {1, 2, 3, 4}, int32[2] bias = {1, 2}, uint8[2] narrow = {1, 2},
 float low = {0}, float one = {1}, float six = {6}, int64[3] cube = {1, 2, 2}, int64[1] k = {2}> {
    a = DequantizeLinear(x, scale, zero)
    %s
}"""
WEIGHT = "b = DequantizeLinear(w, scale, zero) "


def case(body, members, why="", *, q="scale, zero", output="uint8[2,2]"):
    """`body` computes `r` with a node called `op`. `members` is the size of its unit."""
    text = MODEL % (output, f"{body} y = QuantizeLinear(r, {q})" if q else body)
    return pytest.param(text, members, why, id=f"{body} {q}")


CASES = [
    case("[op] r = Abs(a)", 3),
    case("[op] r = Abs(a)", 1, "mixes uint8 and int8", q="scale, signed", output="int8[2,2]"),
    case("[op] y = Abs(a)", 1, "output is not read by one", q="", output="float[2,2]"),
    case("[op] r = Tan(a)", 1),
    case("[op] r = Transpose(a)", 3, q="scale, middle"),
    case("[op] r = Flatten(a)", 1, "different scales", q="other, zero"),
    case(WEIGHT + "[op] r = Add(a, b)", 4),
    case("[op] r = Add(a, six)", 1, "not all of its inputs"),
    case("b = DequantizeLinear(wide, scale) [op] r = Add(a, b)", 1, "mixes uint8 and uint16"),
    case("b = DequantizeLinear(v, scale, signed) [op] r = MatMul(a, b)", 4),
    case(WEIGHT + "c = DequantizeLinear(bias, scale) [op] r = Gemm(a, b, c)", 5),
    case(WEIGHT + "c = DequantizeLinear(narrow, scale) [op] r = Gemm(a, b, c)", 1, "not int32"),
    case(WEIGHT + "[op] s = Add(a, b) r = Relu(s)", 5),
    case(WEIGHT + "[op] s = Add(a, b) r = Relu(s)", 1, "output", q="scale, middle"),
    case(WEIGHT + "[op] s = Add(a, b) r = Clip(s, low, six)", 5),
    case(WEIGHT + "[op] s = Add(a, b) r = Clip(s, low, one)", 1, "output"),
    case(WEIGHT + "[op] s = Gemm(a, b) t = Reshape(s, cube) r = Relu(t)", 6, output="uint8[1,2,2]"),
    case(WEIGHT + "[op] y = Less(a, b)", 3, q="", output="bool[2,2]"),
    case("[op] y = ArgMax(a)", 2, q="", output="int64[1,2]"),
    case("[op] r, indices = TopK(a, k)", 1, "no quantised TopK"),
]


def unit_of_op(text):
    return next(unit for unit in node_units(load_graph(parse(text))) if unit.node.name == "op")


@pytest.mark.parametrize(("text", "members", "why"), CASES)
def test_groups_or_says_why_not(text, members, why):
    unit = unit_of_op(text)
    assert len(unit.nodes) == members
    assert why in unit.declined
    assert bool(why) == bool(unit.declined)


def really_grouped(model):
    """Whether the op trace gives the op's QNN nodes a DQ among their sources."""
    for number, node in enumerate(model.graph.node):
        node.name = node.name or f"{node.op_type}{number}"
    ops = [op for part in ask(model).trace["subgraph_traces"] for op in part["op_mappings"]]
    (sources, *_) = [names for op in ops if "op" in (names := [source["name"] for source in op["sources"]])]
    return any(name.startswith("DequantizeLinear") for name in sources)


@pytest.mark.compiler
@pytest.mark.parametrize(("text", "members", "why"), CASES)
def test_the_provider_groups_alike(text, members, why):
    assert really_grouped(parse(text)) == (members > 1)


@pytest.mark.compiler
@pytest.mark.parametrize("op_type", ["Atan", "Ceil", "Elu", "ReduceL2", "Selu", "Softplus", "Sum", "ThresholdedRelu"])
def test_the_provider_has_a_selector_for_the_same_ops(op_type):
    operands = "a, b" if op_type == "Sum" else "a"
    text = MODEL % ("uint8[?,?]", f"{WEIGHT} [op] r = {op_type}({operands}) y = QuantizeLinear(r, scale, zero)")
    assert really_grouped(parse(text)) == (op_type in SELECTORS)


def test_a_group_sees_the_quantised_tensors():
    body = "b = DequantizeLinear(v, other, signed) [op] r = MatMul(a, b) y = QuantizeLinear(r, scale, zero)"
    unit = unit_of_op(MODEL % ("uint8[2,2]", body))
    seen = [(o.dtype, o.constant, o.at_edge, o.quant.scale.name) for o in unit.inputs + unit.outputs]
    assert seen == [("uint8", False, True, "scale"), ("int8", True, False, "other"), ("uint8", False, True, "scale")]


def test_a_chip_without_float_is_told_why_the_op_is_not_quantised():
    text = MODEL % ("uint8[2,2]", "[op] r = Add(a, six) y = QuantizeLinear(r, scale, zero)")
    refused = place(load_graph(parse(text)), make_target(soc=93)).cpu_nodes
    (reason,) = [why.reason for node, why in refused.items() if node.name == "op"]
    assert reason.endswith("it is not run quantised because not all of its inputs come from a DequantizeLinear")
