"""The weight-skipping reader agrees with `onnx.load`, and reads no weight unasked."""

import io
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from qnnlint.model import weights, wire
from qnnlint.model.load import load_graph
from tests.helpers import GOOD, parse, save

TYPES = [1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16, 21, 22]
tensors = st.tuples(
    st.sampled_from(TYPES),
    st.lists(st.sampled_from([0, 1, 3, 37, 70]), max_size=2) | st.just([9001]),
    st.booleans(),
    st.sampled_from(["initializer", "constant", "branch", "function"]),
)


def make_tensor(name, code, shape, raw):
    low = -7 if code in (1, 3, 5, 6, 7, 10, 11, 16, 22) else 0
    values = np.random.default_rng(len(name)).integers(low, 8, size=shape)
    array = np.asarray(values).astype(helper.tensor_dtype_to_np_dtype(code))
    return numpy_helper.from_array(array, name) if raw else helper.make_tensor(name, code, shape, array.reshape(-1))


def model_holding(specs):
    model, expected = parse(GOOD), {}
    model.opset_import.add(domain="local", version=1)
    model.graph.input.append(helper.make_tensor_value_info("flag", 9, []))
    for number, (code, shape, raw, where) in enumerate(specs):
        tensor = make_tensor(name := f"t{number}", code, shape, raw)
        expected[name] = numpy_helper.to_array(tensor)
        constant = helper.make_node("Constant", [], [name], value=tensor)
        if where == "initializer":
            model.graph.initializer.append(tensor)
        elif where == "constant":
            model.graph.node.append(constant)
        elif where == "branch":
            body = helper.make_graph([], "body", [], [helper.make_tensor_value_info(name, code, shape)], [tensor])
            model.graph.node.append(
                helper.make_node("If", ["flag"], [f"if{number}"], then_branch=body, else_branch=body)
            )
        else:
            model.functions.append(helper.make_function("local", name, [], [name], [constant], model.opset_import))
            model.graph.node.append(helper.make_node(name, [], [name], domain="local"))
    return model, expected


def stored_tensors(graph):
    graphs = [graph, *(body for node in graph.walk() for body in node.subgraphs)]
    return {tensor.name: tensor for each in graphs for tensor in each.initializers}


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(tensors, min_size=1, max_size=4), st.booleans())
def test_reader_agrees_with_onnx_load(specs, external):
    model, expected = model_holding(specs)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        onnx.save(model, path, save_as_external_data=external, location="weights.bin", convert_attribute=True)
        graph, whole = load_graph(path), load_graph(onnx.load(path))
        assert [(n.name, n.op_type) for n in graph.walk()] == [(n.name, n.op_type) for n in whole.walk()]
        found = stored_tensors(graph)
        assert found.keys() == expected.keys()
        for name, array in expected.items():
            assert found[name].value().dtype == array.dtype
            assert np.array_equal(found[name].value(), array)
            assert np.array_equal(np.concatenate([array.reshape(-1)[:0], *found[name].chunks()]), array.reshape(-1))


@pytest.mark.parametrize("code", [1, 7, 10, 22])
@pytest.mark.parametrize("raw", [True, False])
def test_large_tensors_stream_in_pieces(tmp_path, monkeypatch, code, raw):
    monkeypatch.setattr(weights, "_CHUNK_BYTES", 1024)
    model, expected = model_holding([(code, [20_001], raw, "initializer")])
    pieces = list(load_graph(save(model, tmp_path / "m.onnx")).initializers[0].chunks())
    assert len(pieces) > 5
    assert np.array_equal(np.concatenate(pieces), expected["t0"])


class CountingFile(io.BytesIO):
    count = 0

    def read(self, size=-1):
        data = super().read(size)
        self.count += len(data)
        return data


@pytest.mark.parametrize("where", ["initializer", "constant", "branch", "function"])
@pytest.mark.parametrize("raw", [True, False])
def test_weights_are_not_read(where, raw):
    data = model_holding([(1, [500, 500], raw, where)])[0].SerializeToString()
    file = CountingFile(data)
    wire.read_without_weights(file, len(data))
    assert len(data) > 1_000_000
    assert file.count < 4000


def external_model(location):
    model = parse("model (float[2] x) => (float[2] y) { y = Add(x, w) }")
    tensor = model.graph.initializer.add(name="w", data_type=1, dims=[2], data_location=onnx.TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value=location)
    tensor.external_data.add(key="length", value="8")
    return model


@pytest.mark.parametrize("location", ["../secret.bin", "sub/../../secret.bin", "{folder}/secret.bin", "..\\secret.bin"])
def test_external_data_outside_the_folder_is_not_read(tmp_path, location):
    (tmp_path / "secret.bin").write_bytes(bytes(8))
    (tmp_path / "inside" / "sub").mkdir(parents=True)
    graph = load_graph(save(external_model(location.format(folder=tmp_path)), tmp_path / "inside" / "m.onnx"))
    (file,) = graph.info.external_files.values()
    assert file.escapes
    assert file.found_bytes is None
    assert graph.initializers[0].value() is None


def test_local_function_is_inlined_with_its_attributes():
    graph = load_graph(
        parse("""
        <ir_version: 10, opset_import: ["": 21, "local": 1]>
        model (float[2,3] x) => (float[a,b] y) { [call] y = local.Turn<order = [1, 0]>(x) }
        <domain: "local", opset_import: ["": 21]>
        Turn <order> (data) => (turned) { [inner] turned = Transpose<perm: ints = @order>(data) }
        """)
    )
    assert [(node.name, node.op_type) for node in graph.nodes] == [("call/inner", "Transpose")]
    assert graph.outputs[0].shape == (3, 2)
