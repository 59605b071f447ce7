"""Files as people really have them get the same answer as their clean twin."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import qnnlint
from tests.helpers import HEADER, parse, run_cli, save

TWIN = """m (float[batch,8] x) => (float[batch,2,4] y) <int64[3] shape = {-1, 2, 4}, float[8] w = {1,0,0,2,0,0,0,3}> {
    [scale] a = Mul(x, w)
    [island] b = Softsign(a)
    [fold] c = Reshape(b, shape)
    [after] y = Tanh(c)
}"""


def answer(path, dims=None):
    result = qnnlint.lint(path, dims=dims or {"batch": 2})
    assert not result.errors
    placement = result.placement
    return (
        (placement.session, placement.partitions, placement.qnn_nodes, [node.op_type for node in placement.cpu_nodes]),
        sorted((finding.rule, finding.severity, len(finding.nodes)) for finding in result.findings),
    )


@pytest.fixture
def clean(workdir):
    expected = answer(save(TWIN, "clean.onnx"))
    assert expected[0] == ("ok", 2, 3, ["Softsign"])
    return expected


@pytest.mark.parametrize("suffix", [".onnxtxt", ".textproto", ".json"])
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_text_formats_with_line_numbers(clean, suffix, encoding, newline):
    path = Path("twin" + suffix)
    onnx.save(parse(TWIN), path)
    text = json.dumps(json.loads(path.read_text()), indent=1) if suffix == ".json" else path.read_text()
    path.write_text(text, encoding=encoding, newline=newline)
    assert answer(path) == clean
    (finding,) = qnnlint.lint(path, dims={"batch": 2}, select="unsupported-op").findings
    assert "Softsign" in " ".join(text.splitlines()[finding.line - 1 : finding.line + 4])
    assert "Reshape" not in text.splitlines()[finding.line - 1]


def test_line_of_a_written_model(workdir):
    Path("twin.onnxtxt").write_text(HEADER + TWIN)
    assert "twin.onnxtxt:4: node island" in run_cli("twin.onnxtxt", "--dim", "batch=1").out


@pytest.mark.parametrize("name", ["TWIN.ONNX", "my modèle (1).onnx", "dossier é/a b.onnx", "no-suffix", "binary.json"])
def test_file_names(clean, name):
    assert answer(save(TWIN, name)) == clean


def test_links_as_the_hugging_face_cache_makes_them(clean):
    Path("blobs").mkdir()
    model = parse(TWIN)
    model.graph.initializer[1].CopyFrom(numpy_helper.from_array(numpy_helper.to_array(model.graph.initializer[1]), "w"))
    onnx.save(model, "blobs/1a2b", save_as_external_data=True, location="model.onnx_data", size_threshold=0)
    Path("blobs/model.onnx_data").rename("blobs/3c4d")
    snapshot = Path("snapshots/main")
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../blobs/1a2b")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/3c4d")
    assert answer(snapshot / "model.onnx") == clean


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.skipif(os.name == "nt", reason="needs /dev/stdin")
def test_model_on_a_pipe(workdir, name, as_text):
    data = (HEADER + TWIN).encode() if as_text else parse(TWIN).SerializeToString()
    command = [sys.executable, "-m", "qnnlint", name, "--dim=batch=2", "--soc=60", "--soc=69", "--format=json"]
    run = subprocess.run(command, input=data, capture_output=True, check=False)
    assert run.returncode == 1
    assert [result["placement"]["partitions"] for result in json.loads(run.stdout)["results"]] == [2, 2]


def unnamed(model):
    for node in model.graph.node:
        node.name = ""


def duplicate_names(model):
    for node in model.graph.node:
        node.name = "node"


def unsorted(model):
    nodes = list(model.graph.node)
    random.Random(1).shuffle(nodes)
    del model.graph.node[:]
    model.graph.node.extend(nodes)


def old_opset(model):
    model.ir_version = 4
    model.opset_import[0].version = 9


def stale_value_info(model):
    model.graph.value_info.append(helper.make_tensor_value_info("a", 1, [7, 8]))
    model.graph.value_info.append(helper.make_tensor_value_info("c", 1, ["old", 2, 4]))
    model.graph.value_info.append(helper.make_tensor_value_info("gone", 7, [1]))


def sparse_initializer(model):
    del model.graph.initializer[1]
    values = numpy_helper.from_array(np.array([1, 2, 3], np.float32), "w")
    indices = numpy_helper.from_array(np.array([0, 3, 7]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [8]))


def constant_nodes(model):
    model.graph.node.insert(0, helper.make_node("Constant", [], ["shape"], value_ints=[-1, 2, 4]))
    model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], value=model.graph.initializer[1]))
    del model.graph.initializer[:]


def raw_data(model):
    for tensor in model.graph.initializer:
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))


def spelt_out_domain(model):
    model.opset_import[0].domain = "ai.onnx"


@pytest.mark.parametrize(
    "change",
    [
        unnamed,
        duplicate_names,
        unsorted,
        old_opset,
        stale_value_info,
        sparse_initializer,
        constant_nodes,
        raw_data,
        spelt_out_domain,
    ],
)
def test_other_ways_to_write_the_same_graph(clean, change):
    model = parse(TWIN)
    change(model)
    assert answer(save(model)) == clean


@pytest.mark.parametrize("output_format", ["text", "json", "sarif", "markdown", "github", "gitlab", "html"])
def test_names_that_are_not_utf8(clean, output_format):
    data = parse(TWIN).SerializeToString().replace(b"island", b"isl\xe9\xffd").replace(b"\x01b", b"\x01\xfe")
    Path("latin.onnx").write_bytes(data)
    assert answer("latin.onnx") == clean
    run = run_cli("latin.onnx", "--dim", "batch=2", "--format", output_format)
    assert run.code == 1
    assert "xe9" in run.out


@pytest.mark.parametrize(("written", "name"), [(-1, "x[0]"), (None, "x[0]"), ("batch size", "batch size")])
def test_other_ways_to_write_an_open_dimension(clean, written, name):
    model = parse(TWIN)
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", 1, [written, 8]))
    assert answer(save(model), {name: 2}) == clean
    (finding,) = qnnlint.lint(model, select="dynamic-shape").findings
    assert finding.help.endswith("--shape x=1,8" if name == "x[0]" else f"--dim '{name}=1'")
