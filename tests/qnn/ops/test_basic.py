"""Verdicts on single ops, as a user meets them, and the real compiler's on the same models."""

from typing import NamedTuple

import pytest

from qnnlint.model.load import load_graph
from qnnlint.placement.predict import place
from qnnlint.target import make_target
from tests.helpers import parse
from tools import oracle

NO_FLOAT = 93


class Case(NamedTuple):
    text: str
    outcome: str
    says: str = ""
    soc: int = 60


def op(inputs, outputs, body, constants=""):
    return f"model ({inputs}) => ({outputs}) {f'<{constants}>' if constants else ''} {{ {body} }}"


def quantised(call, dtype="uint8", constants=""):
    encoding = f"float s = {{0.02}}, {dtype} z = {{0}}{', ' * bool(constants)}{constants}"
    body = f"a = DequantizeLinear(x, s, z)\n b = {call}\n y = QuantizeLinear(b, s, z)"
    return op(f"{dtype}[2,4] x", f"{dtype}[?,?] y", body, encoding)


CASES = {
    "float": Case(op("float[2,2,2,2] x", "float[2,2,2,2] y", "y = Tanh(x)"), "npu"),
    "rank": Case(op("float[2,2,2,2,2] x", "float[2,2,2,2,2] y", "y = Tanh(x)"), "cpu", "rank 5; accepted: rank 0 to 4"),
    "type": Case(op("int32[4] x", "int32[4] y", "y = Neg(x)"), "cpu", "does not take int32; accepted: float32"),
    "no float": Case(op("float[4] x", "float[4] y", "y = Tanh(x)"), "cpu", "QCS6490 has no float", NO_FLOAT),
    "integers without float": Case(op("int32[4] x", "int32[4] y", "y = Add(x, x)"), "npu", soc=NO_FLOAT),
    "quantised without float": Case(quantised("Tanh(a)"), "npu", soc=NO_FLOAT),
    "only quantised": Case(op("float[4] x", "float[4] y", "y = Asin(x)"), "cpu", "quantise it"),
    "signed 16 bits": Case(quantised("Exp(a)", "int16"), "cpu", "activation_type=QuantType.QUInt16"),
    "float64 at the edge": Case(op("double[4] x", "double[4] y", "y = Abs(x)"), "cpu", "input or output of the model"),
    "float64 inside": Case(
        op("float[4] x", "float[4] y", "a = Cast<to = 11>(x)\n b = Abs(a)\n y = Cast<to = 1>(b)"), "npu"
    ),
    "int64": Case(op("int64[4] x", "int64[4] y", "y = Add(x, x)"), "npu"),
    "int64 at rank 5": Case(op("int64[2,2,2,2,2] x", "int64[2,2,2,2,2] y", "y = Add(x, x)"), "fails", "rank 5"),
    "int64 table": Case(
        op("int64[4] at", "int64[4] y", "y = Gather(k, at)", "int64[3] k = {1, 2, 3}"), "cpu", "output of the model"
    ),
    "a v68 with fp16": Case(op("float[4] x", "float[4] y", "y = Round(x)"), "npu", soc=39),
    "scale that may be fed": Case(
        op("uint8[4] x, float s", "float[4] y", "a = DequantizeLinear(x, s)\n y = Sin(a)", "float s = {0.1}"), "npu"
    ),
    "cast": Case(op("float[4] x", "int8[4] y", "y = Cast<to = 3>(x)"), "cpu", "cannot produce int8"),
    "runtime bound": Case(op("float[4] x, float low", "float[4] y", "y = Clip(x, low)"), "cpu", "min must be constant"),
    "exponent": Case(op("float[4] x", "float[4] y", "y = Pow(x, n)", "int64 n = {3}"), "cpu", "exponent is int64"),
    "three inputs": Case(op("float[4] x, float[4] w, float[4] v", "float[4] y", "y = Max(x, w, v)"), "npu"),
    "late broadcast": Case(
        op("float[2] x, float[2] w, float[3,2] v", "float[3,2] y", "y = Mean(x, w, v)"), "cpu", "largest input first"
    ),
    "float16 mean": Case(op("float16[4] x, float16[4] w", "float16[4] y", "y = Mean(x, w)"), "fails", "float16"),
    "attribute": Case(
        op("float[4] x", "float[4] y", "y = CumSum<reverse = 1>(x, axis)", "int64 axis = {0}"), "cpu", "reverse=1"
    ),
    "negative axis": Case(
        op("float[4,3] x", "float[1,3] y, int64[1,3] i", "y, i = TopK<axis = -2>(x, k)", "int64[1] k = {1}"),
        "cpu",
        "write it as axis=0",
    ),
    "product": Case(op("float[4] x", "float[1] y", "y = ReduceProd(x)"), "cpu", "refuses ReduceProd"),
    "empty reduction": Case(op("float[0,2] x", "float[1,1] y", "y = ReduceSum(x)"), "fails", "no elements"),
    "empty slice": Case(
        op("float[4] x", "float[0] y", "y = Slice(x, at, at)", "int64[1] at = {2}"), "cpu", "no elements"
    ),
    "empty part": Case(op("float[4] x, float[0] w", "float[4] y", "y = Concat<axis = 0>(x, w)"), "npu"),
    "dynamic": Case(op("float[n] x", "float[n] y", "y = Tanh(x)"), "cpu", "not static"),
    "dynamic reciprocal": Case(op("float[n] x", "float[n] y", "y = Reciprocal(x)"), "fails", "without looking"),
    "wrap": Case(
        op("float[4] x", "float[6] y", 'y = Pad<mode = "wrap">(x, pads)', "int64[2] pads = {1, 1}"), "cpu", "mode=wrap"
    ),
    "index out of range": Case(
        op("float[4] x", "float[1] y", "y = Gather(x, at)", "int64[1] at = {4}"), "cpu", "out of range"
    ),
    "negative index": Case(op("float[4] x", "float[1] y", "y = Gather(x, at)", "int64[1] at = {-4}"), "npu"),
    "per-channel addend": Case(
        quantised(
            "Add(a, c)",
            constants="uint8[2,4] w = {1,2,3,4,5,6,7,8}, float[4] ws = {1,2,3,4}, uint8[4] wz = {0,0,0,0}",
        ).replace("a = ", "c = DequantizeLinear(w, ws, wz)\n a = "),
        "fails",
        "per channel",
    ),
    "two axes at rank 5": Case(
        op("float[2,2,2,2,2] x", "float[2,1,1,2,2] y", "y = ReduceMax(x, axes)", "int64[2] axes = {1, 2}"),
        "cpu",
        "one axis at a time",
    ),
    "slicing rank 5": Case(op("float[3,1,2,4,4] x", "float[1,2,4,4] y", "y = Gather(x, at)", "int64 at = {1}"), "npu"),
    "gathering rank 5": Case(
        op("float[3,1,2,4,4] x, int32[2] at", "float[2,1,2,4,4] y", "y = Gather(x, at)"), "fails", "on axis 0"
    ),
    "batched tuples": Case(
        op("float[2,3] x, int64[2,1] at", "float[2] y", "y = GatherND<batch_dims = 1>(x, at)"), "cpu", "batch_dims=1"
    ),
    "two-step cast": Case(op("float[4] x", "int64[4] y", "y = Cast<to = 7>(x)"), "cpu", "by way of int32"),
    "without fp16": Case(op("float[4] x", "float[4] y", "y = Round(x)"), "fails", "needs fp16, which SM8350 lacks", 30),
    "no builder": Case(op("float[4] x", "float[4] y", "y = Sinh(x)"), "cpu", "(Exp(x) - Exp(-x)) / 2"),
    "QOperator": Case(
        op(
            "uint8[4] x",
            "uint8[4] y",
            "y = com.microsoft.QLinearSigmoid(x, s, z, s, z)",
            "float s = {0.1}, uint8 z = {0}",
        ),
        "cpu",
        "QuantFormat.QDQ",
    ),
    "sequence": Case(
        op("float[4] x", "float[4] y", "s = SequenceConstruct(x)\n y = ConcatFromSequence<axis = 0>(s)"),
        "cpu",
        "only plain tensors",
    ),
}


def placed(text, *arguments, **options):
    return place(load_graph(parse(text)), make_target(*arguments, **options))


def said(placement):
    return " ".join(f"{why.reason} {why.remedy}" for why in placement.refusals.values())


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_verdict_and_wording(case):
    placement = placed(case.text, soc=case.soc)
    on_cpu = any(not node.is_qdq for node in placement.cpu_nodes)
    assert ("fails" if placement.session == "fails" else "cpu" if on_cpu else "npu") == case.outcome
    assert case.says in said(placement)


@pytest.mark.compiler
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_compiler_agrees(case):
    assert oracle.ask(parse(case.text), soc=case.soc).outcome == case.outcome


def test_documented_float_ops_are_quiet_on_the_gpu():
    assert not placed(CASES["float"].text, "qnn-gpu").refusals


@pytest.mark.parametrize("name", ["attribute", "wrap", "no builder"])
def test_gpu_refusals_do_not_claim_to_be_measured(name):
    (refusal,) = placed(CASES[name].text, "qnn-gpu").refusals.values()
    assert (refusal.effect, refusal.evidence) == ("cpu", "source")
