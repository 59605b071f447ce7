"""A file that is no model gets its cause in one line, and the others are still linted."""

import io
import json
import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.helpers import GOOD, ISLAND, parse, run_cli, save


def zipped(*names):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        for name in names:
            file.writestr(name, b"\x80\x02")
    return archive.getvalue()


def with_weights():
    model = parse(GOOD)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(10_000, np.float32), "w"))
    return model.SerializeToString()


SAFETENSORS_HEADER = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()
RECURSIVE = """
<ir_version: 10, opset_import: ["": 21, "local": 1]>
model (float[1] x) => (float[1] y) { y = local.Ping(x) }
<domain: "local", opset_import: ["local": 1]> Ping (a) => (b) { b = local.Pong(a) }
<domain: "local", opset_import: ["local": 1]> Pong (a) => (b) { b = local.Ping(a) }"""
WRONG = [
    ("empty", b""),
    ("truncated", with_weights()[:20_000]),
    ("truncated", parse(GOOD).SerializeToString()[:30]),
    ("Git LFS pointer", b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"),
    ("HTML page", b"\n<!DOCTYPE html>\n<html><body>Sign in</body></html>"),
    (".ort file", b"\x14\0\0\0ORTM" + bytes(64)),
    ("PyTorch", zipped("archive/data.pkl", "archive/version")),
    ("PyTorch", pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2)),
    ("safetensors", struct.pack("<Q", len(SAFETENSORS_HEADER)) + SAFETENSORS_HEADER + bytes(4)),
    ("safetensors", struct.pack("<Q", 264) + SAFETENSORS_HEADER.ljust(264) + bytes(4)),  # starts as a model does
    ("GGUF", b"GGUF\x03\0\0\0" + bytes(64)),
    ("TFLite", b"\x1c\0\0\0TFL3" + bytes(64)),
    ("DLC", zipped("dlc.metadata", "model", "model.params")),
    ("context binary", b"\0\0\0\x02\0\0\0\x03" + bytes(64)),
    ("not an ONNX model", b"Entry not found"),
    ("no graph", onnx.ModelProto(ir_version=10).SerializeToString()),
    ("cycle", parse("m (float[1] x) => (float[1] y) { a = Add(x, y) y = Relu(a) }").SerializeToString()),
    ("recursive", parse(RECURSIVE).SerializeToString()),
    ("needs 'ghost'", parse("m (float[1] x) => (float[1] y) { y = Add(x, ghost) }").SerializeToString()),
    ("defined twice", parse("m (float[1] x) => (float[1] y) { y = Relu(x) y = Abs(x) }").SerializeToString()),
    ("onnxtxt format", b'<ir_version: 10, opset_import: ["": 21]> model (float[1] x) => ('),
]


@pytest.mark.parametrize(("cause", "content"), WRONG, ids=[cause for cause, _ in WRONG])
def test_cause_in_one_line(workdir, cause, content):
    Path("wrong.onnx").write_bytes(content)
    run = run_cli("wrong.onnx", save(ISLAND), "--format", "json")
    assert run.code == 2
    (line,) = run.err.splitlines()
    assert line.startswith("qnnlint: error: wrong.onnx: ")
    assert cause in line
    wrong, other = run.results
    assert wrong["placement"] is None
    assert cause in wrong["errors"][0]["message"]
    assert other["findings"]


def test_missing_file(workdir):
    assert run_cli("absent.onnx") == (2, "", "qnnlint: error: absent.onnx: no such file\n")


def test_dangling_link(workdir):
    Path("model.onnx").symlink_to("gone")
    assert "symbolic link" in run_cli("model.onnx").err


def test_every_truncation_is_noticed(workdir):
    data = parse('<ir_version: 10, opset_import: ["": 21]>' + GOOD).SerializeToString()
    for size in range(len(data)):
        Path("cut.onnx").write_bytes(data[:size])
        run = run_cli("cut.onnx")
        assert run.code == 2
        assert "internal" not in run.err
