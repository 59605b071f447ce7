"""Finer points of qdq-on-gpu, memhandle-io, dynamic-shape and unsupported-op, beyond their examples."""

import numpy as np
import pytest

from qnnlint.rules import run_failure, session_failure, unsupported_op
from tests.helpers import GOOD, findings_of, lint_text, parse
from tools.oracle import ask

MEMHANDLE = {"enable_htp_shared_memory_allocator": "1"}


@pytest.mark.parametrize("domain", ["", "com.microsoft."])
def test_qdq_on_gpu_in_a_branch(domain):
    result = lint_text(
        f"""
        model (float[4] x, bool flag) => (float[4] y) <float s = {{0.1}}, uint8 z = {{0}}> {{
            y = If(flag) <
                then_branch = a () => (float[4] d) {{
                    [q] n = {domain}QuantizeLinear(x, s, z)
                    [dq] d = {domain}DequantizeLinear(n, s, z)
                }},
                else_branch = b () => (float[4] r) {{ r = Relu(x) }}
            >
        }}""",
        "qnn-gpu",
    )
    (finding,) = findings_of(result, "qdq-on-gpu")
    assert (finding.severity, finding.nodes[:2], result.placement.session) == ("error", ("q", "dq"), "fails")


def test_quantising_a_constant_is_not_an_activation():
    result = lint_text(
        """
        model (float[1,2] x) => (float[1,2] y) <float[2,2] w = {1, 2, 3, 4}, float s = {0.1}, uint8 z = {0}> {
            q = QuantizeLinear(w, s, z)
            d = DequantizeLinear(q, s, z)
            y = MatMul(x, d)
        }""",
        "qnn-gpu",
    )
    assert not findings_of(result, "qdq-on-gpu")


def test_memhandle_names_each_tensor_with_its_reason():
    text = """
        model (float[n,8] open, float[1,8] stranded, float[1,8] fine, int64[1,8] ids, float[32768,16384] vast)
            => (float[n,8] a, float[1,8] b, int64[1,8] c, float[32768,16384] d) {
            a = Relu(open)
            hard = Hardmax(stranded)
            b = Add(hard, fine)
            c = Add(ids, ids)
            d = Relu(vast)
        }"""
    found = findings_of(lint_text(text, ep_options=MEMHANDLE), "memhandle-io")
    assert {finding.tensors: finding.message.split(": ")[1].split(",")[0] for finding in found} == {
        ("open", "a"): "the shape is dynamic",
        ("stranded",): "read or written by a CPU node",
        ("vast", "d"): "too large",
    }
    assert not findings_of(lint_text(text), "memhandle-io")
    assert not findings_of(lint_text(text, ep_options=dict.fromkeys(MEMHANDLE, "true")), "memhandle-io")


DYNAMIC = """
model (float[batch,length] x) => (float[batch,length] y) {
    [a] a = Sigmoid(x)
    [b] b = Softsign(a)
    [c] y = Tanh(b)
}"""


def test_symbolic_dimensions_make_one_finding_that_says_what_remains():
    result = lint_text(DYNAMIC)
    (finding,) = findings_of(result, "dynamic-shape")
    assert finding.message == "symbolic dimensions batch and length keep 2 of 3 nodes off the NPU"
    assert "1 node (Softsign) would remain" in finding.help
    assert findings_of(result, "unsupported-op")[0].nodes == ("b",)


def test_dim_leaves_a_note_with_a_safe_fix():
    (finding,) = findings_of(lint_text(DYNAMIC, dims={"batch": 1, "length": 4}), "dynamic-shape")
    assert (finding.severity, finding.fix.safety) == ("note", "safe")


def test_a_mistyped_dim_is_pointed_out():
    (finding,) = findings_of(lint_text(DYNAMIC, dims={"batch": 1, "lenght": 4}), "dynamic-shape")
    assert "no input has a dimension called 'lenght'; did you mean 'length'?" in finding.details


def test_each_data_dependent_op_has_its_own_finding():
    result = lint_text("""
        model (float[8] x, float[8] z) => (int64[a,b] p, int64[c,d] q, float[8] r) {
            [first] i = NonZero(x)
            [first_victim] p = Neg(i)
            [second] j = NonZero(z)
            [second_victim] q = Abs(j)
            r = Add(x, z)
        }""")
    assert sorted(finding.nodes for finding in result.findings) == [
        ("first", "first_victim"),
        ("second", "second_victim"),
    ]
    assert "2 other nodes would remain" in result.findings[0].help


def test_a_clean_model_gets_nothing():
    assert lint_text(GOOD).findings == ()


def really(example):
    model = parse(example.model)
    soc = {"": 60, "--soc QCS6490": 93, "--soc SM8650": 57}[example.flags]
    shapes = {i.name: [dim.dim_value for dim in i.type.tensor_type.shape.dim] for i in model.graph.input}
    verdict = ask(model, soc=soc, feeds={name: np.ones(shape, np.float32) for name, shape in shapes.items()})
    return "run fails" if verdict.run_error else verdict.outcome


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("rule", "outcome"), [(unsupported_op, "cpu"), (session_failure, "fails"), (run_failure, "run fails")]
)
def test_the_real_runtime_agrees_with_the_examples(rule, outcome):
    assert {really(example) for example in rule.INFO.bad} == {outcome}
    assert {really(example) for example in rule.INFO.good} == {"npu"}
