import onnx
from hypothesis import given, settings
from hypothesis import strategies as st

from qnnlint.model.load import load_graph
from qnnlint.runtime_check.culprit import shrink
from qnnlint.runtime_check.export import part_of, to_model
from qnnlint.runtime_check.native_log import gist
from tests.helpers import parse


@settings(deadline=None, database=None)
@given(st.sets(st.integers(0, 199), min_size=1, max_size=6))
def test_shrinking_ends_at_exactly_the_cause(cause):
    selections = list(shrink(range(200), cause.issubset))
    assert all(cause.issubset(selection) for selection in selections)
    assert set(selections[-1]) == cause


def test_nothing_is_blamed_when_nothing_fails():
    assert list(shrink(range(50), lambda _: False)) == []


def test_an_early_cause_needs_no_large_trial():
    tried = []
    list(shrink(range(10_000), lambda items: tried.append(len(items)) or 20 in items))
    assert max(tried) <= 32
    assert len(tried) < 20


def test_a_failure_is_known_by_its_code_and_not_its_names():
    assert gist("Node 'a_1' failed with 3 inputs, Code: 1002") == gist("Node 'b' failed with 12 inputs, Code: 1002")
    assert gist("failed, Code: 1002") != gist("failed, Code: 6007")


def test_a_part_keeps_its_weights_and_subgraphs_and_folds_its_shapes():
    graph = load_graph(
        parse("""net (float[2,2] x, bool c) => (float[2,2] y) <uint8[4] w = {1, 2, 3, 4}, float s = {0.5}> {
            [before] a = Relu(x)
            [shape] dims = Shape(a)
            [dq] flat = DequantizeLinear(w, s)
            [reshape] weight = Reshape(flat, dims)
            [matmul] b = MatMul(a, weight)
            [if] d = If(c) <then_branch = t () => (float[2,2] p) { p = Neg(b) },
                            else_branch = e () => (float[2,2] q) { q = Add(a, s) }>
            [after] y = Tanh(d)
        }""")
    )
    model = to_model(part_of(graph, [node for node in graph.nodes if node.name in ("matmul", "if")]))
    onnx.checker.check_model(model, full_check=True)
    assert [node.name for node in model.graph.node] == ["dq", "reshape", "matmul", "if"]
    assert {value.name for value in model.graph.input} == {"a", "c"}
    assert [value.name for value in model.graph.output] == ["d"]


def test_a_part_never_splits_a_qdq_group():
    graph = load_graph(
        parse("""net (float[4] x) => (float[4] y) <float s = {0.5}> {
            [q1] a = QuantizeLinear(x, s)
            [dq1] b = DequantizeLinear(a, s)
            [tanh] c = Tanh(b)
            [q2] d = QuantizeLinear(c, s)
            [dq2] y = DequantizeLinear(d, s)
        }""")
    )
    part = part_of(graph, graph.nodes_of("Tanh"))
    assert [node.name for node in part.nodes] == ["dq1", "tanh", "q2"]
    assert [tensor.dtype for tensor in (*part.inputs, *part.outputs)] == ["uint8", "uint8"]
