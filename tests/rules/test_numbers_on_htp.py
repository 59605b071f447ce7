"""The examples of the rules about numbers, on the real simulator: the bad ones are wrong, the good ones right."""

import json
import shlex

import onnx
import pytest

from qnnlint.rules.registry import own_rules
from tests.helpers import parse
from tools.oracle import ask
from tools.sweep.comparison import random_feeds, relative_error, without_quantisation

pytestmark = pytest.mark.compiler

WRONG, RIGHT = 0.1, 0.03
AGAINST_THE_CPU = [
    "bias-scale-mismatch",
    "fp16-norm-overflow",
    "fp16-overflow",
    "fp16-underflow",
    "ignored-encoding",
    "inexact-resize-scale",
    "int32-overflow",
    "invalid-scale",
    "miscomputed-op",
    "miscomputed-shape",
    "mistaken-fusion",
    "non-finite-weight",
    "norm-gain-shape",
    "operand-out-of-range",
    "per-channel-axis",
    "resize-nearest-mode",
    "vanishing-floor",
    "wide-conv-padding",
]
AGAINST_THE_FLOAT_MODEL = ["absurd-scale", "erased-mask", "unlike-ranges"]  # the CPU is as wrong as HTP on these


def examples(*rule_ids):
    return [
        pytest.param(rule_id, kind, example, id=f"{rule_id}: {example.title}")
        for rule_id in rule_ids
        for kind in ("bad", "good")
        for example in getattr(own_rules()[rule_id].info, kind)
    ]


def feeds_for(model, flags=""):
    words = shlex.split(flags.replace("--input-range=", "--input-range "))
    return random_feeds(model, tuple(map(float, words[1].split(":"))) if words else None)


def error_on_htp(simulator, model, reference, feeds):
    run = simulator.htp(model, feeds)
    assert run.outputs, run
    return relative_error(simulator.cpu(reference, feeds).outputs[0], run.outputs[0])


@pytest.mark.parametrize(("rule_id", "kind", "example"), examples(*AGAINST_THE_CPU, *AGAINST_THE_FLOAT_MODEL))
def test_example(simulator, rule_id, kind, example):
    model = parse(example.model)
    reference = without_quantisation(model) if rule_id in AGAINST_THE_FLOAT_MODEL else model
    error = error_on_htp(simulator, model, reference, feeds_for(model, example.flags))
    assert error > WRONG if kind == "bad" else error < RIGHT


@pytest.mark.parametrize(("rule_id", "kind", "example"), examples("float-min-mask"))
def test_mask_is_harmless_until_it_is_quantised(simulator, rule_id, kind, example, tmp_path):
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return batches.pop() if batches else None

    model = parse(example.model)
    feeds = feeds_for(model)
    batches = [feeds]
    assert error_on_htp(simulator, model, model, feeds) < RIGHT
    onnx.save(model, tmp_path / "float.onnx")
    wide = quantization.QuantType.QUInt16
    quantization.quantize_static(
        tmp_path / "float.onnx", tmp_path / "qdq.onnx", Reader(), activation_type=wide, weight_type=wide
    )
    error = error_on_htp(simulator, onnx.load(tmp_path / "qdq.onnx"), model, feeds)
    assert error > WRONG if kind == "bad" else error < RIGHT


@pytest.mark.parametrize(("rule_id", "kind", "example"), examples("float-island", "needless-requantisation"))
def test_conversions_in_the_compiled_graph(rule_id, kind, example, tmp_path):
    ask(parse(example.model), ep_options={"dump_json_qnn_graph": "1", "json_qnn_graph_dir": str(tmp_path)})
    (dump,) = [path for path in tmp_path.glob("*.json") if "tensor_log" not in path.name]
    types = {node["type"] for node in json.loads(dump.read_text())["graph"]["nodes"].values()}
    assert types & {"Quantize", "Dequantize"} == ({"Quantize", "Dequantize"} if kind == "bad" else set())


@pytest.mark.parametrize(("rule_id", "kind", "example"), examples("io-quantisation-on-cpu"))
def test_edges_on_the_cpu(rule_id, kind, example):
    options = dict(word.split("=") for word in shlex.split(example.flags)[1:])
    assert len(ask(parse(example.model), ep_options=options).cpu) == (2 if kind == "bad" else 0)
