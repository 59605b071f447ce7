"""The attributes of SessionOptions, the optimisers and the files that a session writes, against the real runtime."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest

from qnnlint.model.load import load_graph
from qnnlint.placement.predict import place
from qnnlint.rules.shared.example_models import ISLAND_MODEL
from qnnlint.target import make_target
from qnnlint.target.options.attributes import ATTRIBUTES, C_API_KEYS, session_attributes
from qnnlint.target.options.optimisers import DISABLE_KEY
from tests.helpers import parse, run_cli, save
from tests.rules.startup.sessions import FEEDS, PLAIN, compile_context, lint, only, said
from tools.oracle import ask

OFF = {"graph_optimization_level": "ORT_DISABLE_ALL"}
ON_CPU = parse("g (float[1,8] x) => (float[1,8] y) { y = Hardmax(x) }")
MEASURED = parse("g (float[1,8] x) => (float[1,8] y) { [size] s = Shape(x)  a = Sigmoid(x)  y = Reshape(a, s) }")
# The Reshape's target is known only once the Abs is folded.
COMPUTED_TARGET = """
g (float[1,8] x) => (float[2,4] y) <int64[2] c = {-2, 4} DECLARED> {
    [abs] s = Abs(c)  a = Sigmoid(x)  [reshape] b = Reshape(a, s)  [tanh] d = Tanh(b)  [exp] y = Exp(d)
}"""

_CONSTANTS = """
    float one = {1}, float half = {0.5}, float root2 = {1.4142135}, float two = {2}, float eps = {0.00001},
    float[2] g = {1, 2}, float[2] h = {3, 4}, float[2] g2 = {1, 2}, float[2,1,1] c = {2, 3},
    float[2,2] m = {1, 2, 3, 4}, float[2,2,1,1] w = {1, 2, 3, 4},
    int64[1] zero = {0}, int64[1] end = {9223372036854775807}, int64[1] last = {-1},
    int64[2] size = {2, 2}, int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}, float s = {0.1}, uint8 z = {128}, float s2 = {0.2}
"""
_IMAGE, _MATRIX = "float[1,2,4,4]", "float[2,2]"
_QDQ = "q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)"
# For each optimiser, an input and nodes that it alone changes.
CHANGED_BY = {
    "EliminateIdentity": (_MATRIX, "r = Identity(x)"),
    "Level1_RuleBasedTransformer": (_MATRIX, "a = Identity(x)  r = Dropout(a)"),
    "EliminateSlice": (_MATRIX, "r = Slice(x, zero, end)"),
    "EliminateDropout": (_MATRIX, "r = Dropout(x)"),
    "ExpandElimination": (_MATRIX, "r = Expand(x, size)"),
    "CastElimination": (_MATRIX, "r = Cast<to = 1>(x)"),
    "NoopElimination": (_MATRIX, "r = Mul(x, one)"),
    "DivMulFusion": (_MATRIX, "a = Div(one, x)  r = Mul(a, m)"),
    "FuseReluClip": (_MATRIX, "a = Relu(x)  r = Clip(a, half, two)"),
    "GemmSumFusion": (_MATRIX, "a = Gemm(x, m)  r = Sum(a, g)"),
    "GemmTransposeFusion": (_MATRIX, "a = Transpose<perm = [1, 0]>(x)  r = Gemm(a, m)"),
    "NotWhereFusion": (_MATRIX, "a = Less(x, half)  b = Not(a)  r = Where(b, x, m)"),
    "ConvAddFusion": (_IMAGE, "a = Conv(x, w)  r = Add(a, c)"),
    "ConvMulFusion": (_IMAGE, "a = Conv(x, w)  r = Mul(a, c)"),
    "ConvBNFusion": (
        _IMAGE,
        """a = Conv(x, w)  b = BatchNormalization(a, g, h, g, h)
        d = ConvTranspose(b, w)  r = BatchNormalization(d, g, h, g, h)""",
    ),
    "Pad_Fusion": (_IMAGE, "a = Pad(x, pads)  r = Conv(a, w)"),
    "MatMul_BatchNormalization_Fusion": (_MATRIX, "a = MatMul(x, m)  r = BatchNormalization(a, g, h, g, h)"),
    "DoubleQDQPairsRemover": (_MATRIX, f"{_QDQ}  p = QuantizeLinear(d, s2, z)  r = DequantizeLinear(p, s2, z)"),
    "ConstantSharing": (_MATRIX, "a = Add(x, g)  b = Add(x, g2)  r = Mul(a, b)"),
    "CommonSubexpressionElimination": (_MATRIX, "a = Exp(x)  b = Exp(x)  r = Mul(a, b)"),
    "ConstantFolding": (_MATRIX, "a = Exp(m)  r = Mul(x, a)"),
    "MatMulAddFusion": (_MATRIX, "a = MatMul(x, m)  r = Add(a, g)"),
    "ReshapeFusion": (_IMAGE, "a = Reshape(x, last)  r = Reshape(a, last)"),
    "GeluFusionL1": (_MATRIX, "a = Div(x, root2)  b = Erf(a)  d = Add(b, one)  e = Mul(x, d)  r = Mul(e, half)"),
    "LayerNormFusionL1": (
        _MATRIX,
        """a = ReduceMean(x, last)  b = Sub(x, a)  d = Pow(b, two)  e = ReduceMean(d, last)  f = Add(e, eps)
        i = Sqrt(f)  j = Div(b, i)  k = Mul(j, g)  r = Add(k, h)""",
    ),
    "QDQPropagationTransformer": (_MATRIX, f"{_QDQ}  r = Reshape(d, last)"),
    "WeightBiasQuantization": (
        _IMAGE,
        f"{_QDQ}  a = Conv(d, w)  p = QuantizeLinear(a, s2, z)  r = DequantizeLinear(p, s2, z)",
    ),
    "TransposeOptimizer": (_MATRIX, "a = Transpose<perm = [1, 0]>(x)  b = Exp(a)  r = Transpose<perm = [1, 0]>(b)"),
}


def predicted_ops(model, options):
    placement = place(load_graph(model), make_target(session_options=options))
    return Counter(node.op_type for node in placement.graph.nodes)


def optimised_on_the_cpu(model, options, path):
    import onnxruntime as ort

    session = ort.SessionOptions()
    session.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    session.optimized_model_filepath, session.log_severity_level = str(path), 3
    for key, value in options.items():
        session.add_session_config_entry(key, value)
    ort.InferenceSession(model.SerializeToString(), session, providers=["CPUExecutionProvider"])
    return path


def cpu_names(model, options):
    return sorted(node.name for node in lint(model, session_options=options).placement.cpu_nodes)


@pytest.mark.compiler
@pytest.mark.parametrize("name", CHANGED_BY)
def test_each_optimiser_is_turned_off_by_its_name(tmp_path, name):
    kind, nodes = CHANGED_BY[name]
    model = parse(f"g ({kind} input) => (float[] y) <{_CONSTANTS}> {{ x = Tanh(input)  {nodes}  y = Sigmoid(r) }}")
    model = onnx.shape_inference.infer_shapes(model)
    options = {DISABLE_KEY: f"FastGeluFusion;{name}"}
    real = onnx.load(optimised_on_the_cpu(model, options, tmp_path / "saved.onnx")).graph.node
    assert predicted_ops(model, options) == Counter(node.op_type for node in real) != predicted_ops(model, {})
    assert "ignored-option" not in {finding.rule for finding in lint(model, session_options=options).findings}


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("ConstantFolding,ReshapeFusion", "ConstantFolding;ReshapeFusion"),
        ("ReshapeFusion; ConstantFolding", "ConstantFolding"),
        ("constantfolding", "ConstantFolding"),
    ],
)
def test_a_misspelt_optimiser_stays_on(text, name):
    assert ask(MEASURED, session_options={DISABLE_KEY: text}).cpu == []
    finding = only(lint(MEASURED, session_options={DISABLE_KEY: text}), "ignored-option")
    assert finding.severity == "warning"
    assert name in finding.message + finding.help
    assert cpu_names(MEASURED, {DISABLE_KEY: text}) == []


@pytest.mark.compiler
@pytest.mark.parametrize("options", [OFF, {DISABLE_KEY: "ConstantFolding"}])
@pytest.mark.parametrize(("declared", "falls_back"), [("", True), (", float[2,4] b", False)])
def test_shapes_that_need_folding_are_lost_unless_declared(options, declared, falls_back):
    model = parse(COMPUTED_TARGET.replace("DECLARED", declared))
    real = sorted(name for name, _ in ask(model, session_options=options).cpu)
    assert cpu_names(model, options) == real
    assert ("tanh" in real) == falls_back
    assert said(lint(model, session_options=options)) == ({("disabled-optimiser", "warning")} if falls_back else set())
    assert cpu_names(model, {}) == []


@pytest.mark.compiler
@pytest.mark.parametrize("level", ["ORT_DISABLE_ALL", "ORT_ENABLE_BASIC", "ORT_ENABLE_EXTENDED", "ORT_ENABLE_LAYOUT"])
def test_only_the_lowest_level_changes_placement(level):
    options = {"graph_optimization_level": level}
    real = [name for name, _ in ask(MEASURED, session_options=options).cpu]
    assert cpu_names(MEASURED, options) == real
    assert ("size" in real) == (level == "ORT_DISABLE_ALL")


@pytest.mark.parametrize(
    "value", ["disable_all", "ORT_DISABLE_ALL", "GraphOptimizationLevel.ORT_DISABLE_ALL", "0", 0, "Disabled"]
)
def test_the_level_is_read_in_each_spelling(value):
    finding = only(lint(MEASURED, session_options={"graph_optimization_level": value}), "disabled-optimiser")
    assert "size" in finding.nodes


def test_the_level_is_read_from_every_place(workdir):
    path = save(MEASURED)
    genai = {"provider_options": [{"qnn": {}}], **OFF}
    Path("genai_config.json").write_text(json.dumps({"model": {"decoder": {"session_options": genai}}}))
    Path("flat.json").write_text(json.dumps(OFF))
    Path("own.yaml").write_text("session-options: {graph_optimization_level: 0, enable_mem_pattern: false}")
    flags = ("--session-option=graph_optimization_level=0", "--config=own.yaml")
    for flag in (*flags, "--options-from=genai_config.json", "--options-from=flat.json"):
        [result] = run_cli(path, flag, "--format=json").results
        assert [finding["rule"] for finding in result["findings"]] == ["disabled-optimiser"]


def test_a_fallback_that_the_optimiser_would_not_prevent_keeps_its_own_finding():
    assert said(lint(parse(ISLAND_MODEL), session_options=OFF)) == {("unsupported-op", "warning")}


@pytest.mark.compiler
def test_a_failure_that_the_optimiser_would_prevent():
    options = {**OFF, "session.disable_cpu_ep_fallback": "1"}
    assert ask(MEASURED, session_options=options).session == "fails"
    assert "unoptimised-failure" in {finding.cause for finding in lint(MEASURED, session_options=options).findings}


@pytest.mark.compiler
def test_the_table_of_attributes_is_the_runtimes():
    import onnxruntime as ort

    defaults = ort.SessionOptions()
    assert set(ATTRIBUTES) == {name for name, kind in vars(ort.SessionOptions).items() if isinstance(kind, property)}
    given = {name: getattr(defaults, name) for name in ATTRIBUTES}
    assert lint(session_options=given).findings == ()
    for name, value in session_attributes({name: str(value) for name, value in given.items()}).items():
        assert type(given[name])(value) == given[name]


@pytest.mark.compiler
@pytest.mark.parametrize(
    "option",
    [{"execution_order": "MEMORY_EFFICIENT"}, {"log_severity_level": "9"}, {"graph_optimization_level": "enable_al"}],
)
def test_a_value_that_an_attribute_does_not_take(option):
    result = lint(session_options=option)
    assert (result.placement.session, only(result, "fatal-option").cause) == ("fails", "invalid-value")


@pytest.mark.compiler
def test_advice_on_a_key_of_the_c_api_works_from_python():
    import onnxruntime

    key = {"session.graph_optimization_level": "disable_all"}
    assert ask(MEASURED, session_options=key).cpu == []
    result = lint(MEASURED, session_options=key)
    assert result.placement.cpu_nodes
    options = onnxruntime.SessionOptions()
    exec(only(result, "ignored-option").help.partition(": ")[2], {"options": options, "onnxruntime": onnxruntime})
    assert options.graph_optimization_level == onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL


def test_the_c_api_takes_the_level_in_its_own_spelling_only():
    result = lint(MEASURED, session_options={"session.graph_optimization_level": "ORT_DISABLE_ALL"})
    assert (said(result), result.placement.cpu_nodes) == ({("ignored-option", "warning")}, ())


@pytest.mark.parametrize(
    "arguments",
    [
        {"session_options": {"graph_optimisation_level": "0"}},
        {"session_options": {"session.graph_optimisation_level": "0"}},
        {"ep_options": {"graph_optimization_level": "0"}},
        {"run_options": {"session.graph_optimization_level": "0"}},
    ],
)
def test_advice_never_leads_to_a_key_of_the_c_api(arguments):
    finding = only(lint(**arguments), "unknown-option")
    advice = finding.message.partition("did you mean")[2] + finding.help
    assert "graph_optimization_level" in advice
    assert not any(key in advice for key in C_API_KEYS)


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("model", "options", "session"),
    [
        (PLAIN, {"optimized_model_filepath": "saved.onnx"}, "fails"),
        (ON_CPU, {"optimized_model_filepath": "saved.onnx"}, "ok"),
        (PLAIN, {"optimized_model_filepath": ""}, "ok"),
        (PLAIN, {"optimized_model_filepath": "saved.ort"}, "ok"),
        (PLAIN, {"optimized_model_filepath": "saved.onnx", "session.save_model_format": "ORT"}, "ok"),
        (PLAIN, {"optimized_model_filepath": "saved.ort", "session.save_model_format": "ONNX"}, "fails"),
        (PLAIN, {"ep.context_enable": "1", "ep.context_file_path": "compiled"}, "fails"),
    ],
)
def test_saving(model, options, session):
    result = lint(model, session_options=options)
    assert result.placement.session == ask(model, session_options=options).session == session
    assert (("fatal-option", "error") in said(result)) == (session == "fails")


@pytest.mark.compiler
def test_saving_in_ort_format_runs_on_the_cpu():
    options = {"optimized_model_filepath": "saved.ort"}
    on_cpu = ask(PLAIN, backend="cpu", feeds=FEEDS).outputs
    assert np.array_equal(ask(PLAIN, session_options=options, feeds=FEEDS).outputs, on_cpu)
    assert not np.array_equal(ask(PLAIN, feeds=FEEDS).outputs, on_cpu)
    assert said(lint(session_options=options)) == {("disabled-backend", "warning")}


@pytest.mark.compiler
@pytest.mark.parametrize("name", ["saved.onnx", "saved.ort"])
def test_saving_a_compiled_model(tmp_path, name):
    path, options = compile_context(PLAIN, tmp_path / "compiled.onnx"), {"optimized_model_filepath": name}
    real = ask(path, session_options=options, cold=True)
    assert lint(path, session_options=options).placement.session == real.session == "fails"


@pytest.mark.compiler
def test_the_advice_to_optimise_beforehand_works(tmp_path):
    saved = optimised_on_the_cpu(MEASURED, {}, tmp_path / "saved.onnx")
    assert (ask(saved, session_options=OFF).cpu, lint(saved, session_options=OFF).findings) == ([], ())


@pytest.mark.compiler
@pytest.mark.parametrize("model", [PLAIN, ON_CPU])
@pytest.mark.parametrize("named", [False, True])
def test_a_context_is_never_overwritten(tmp_path, model, named):
    onnx.save(model, path := tmp_path / "net.v2.onnx")
    written = tmp_path / ("out.onnx" if named else "net.v2_ctx.onnx")
    options = {"ep.context_enable": "1"} | ({"ep.context_file_path": str(written)} if named else {})
    assert lint(path, session_options=options).placement.session == "ok"
    written.write_text("an earlier one")
    result = lint(path, session_options=options)
    assert "exists already" in ask(path, session_options=options).error
    assert (result.placement.session, only(result, "fatal-option").cause) == ("fails", "context-exists")
    assert "session-failure" not in {finding.rule for finding in result.findings}


@pytest.mark.compiler
def test_the_runtime_check_sets_attributes_and_leaves_no_file(workdir):
    def check(**options):
        return lint(save(MEASURED), session_options=options, runtime_check={"runs": 1})

    result = check(**OFF, enable_profiling=True, profile_file_prefix=str(workdir / "profile"), log_severity_level=4)
    assert result.runtime["placement"]["differences"] == []
    assert "size" in [node["name"] for node in result.runtime["placement"]["cpu_nodes"]]
    result = check(optimized_model_filepath=str(workdir / "saved.onnx"))
    assert (result.runtime["outcome"], result.runtime["culprit"]) == ("failed", None)
    result = check(optimized_model_filepath=str(workdir / "saved.ort"))
    assert (result.runtime["outcome"], result.placement.compute_share) == ("ok", 0)
    assert [path.name for path in workdir.iterdir() if path.is_file()] == ["model.onnx"]


@pytest.mark.compiler
def test_fix_folds_what_the_optimiser_would_have(workdir):
    path = save(MEASURED)
    [result] = run_cli(path, "--session-option=graph_optimization_level=0", "--fix", "--format=json").results
    assert ([fix["id"] for fix in result["fixes"]["applied"]], result["findings"]) == (["fold-constants"], [])
    assert ask(path, session_options=OFF).cpu
    assert ask(result["path"], session_options=OFF).cpu == []
