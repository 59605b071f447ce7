"""Nothing is lost: not the input, not an existing output, not a name."""

import os
import re

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from qnnlint.fix import files
from tests.helpers import GOOD, ISLAND, parse, run_cli, save


def with_weights():
    model = parse("g (float[2,64] x) => (float[2,64] y) { [dense] a = MatMul(x, w)  [soft] y = Softsign(a) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(64, dtype="f") * 3, "w"))
    return model


def save_external(path="model.onnx", location="weights.bin"):
    onnx.save(with_weights(), path, save_as_external_data=True, location=location)
    return path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def weights_of(path):
    return next(onnx.numpy_helper.to_array(w) for w in onnx.load(path).graph.initializer if w.name == "w")


def test_names_and_metadata_survive_and_a_second_fix_changes_nothing(workdir):
    model = parse(ISLAND)
    model.producer_name, model.doc_string, model.graph.input[0].doc_string = "maker", "about", "pixels"
    model.metadata_props.add(key="labels", value="cat,dog")
    model.graph.node[1].metadata_props.add(key="namespace", value="head")
    assert run_cli(save(model), "--fix").code == 0
    fixed = onnx.load("model.qnn.onnx")
    onnx.checker.check_model(fixed, full_check=True)
    assert (fixed.producer_name, fixed.doc_string, fixed.metadata_props) == ("maker", "about", model.metadata_props)
    assert (fixed.graph.input, fixed.graph.output) == (model.graph.input, model.graph.output)
    nodes = {node.name: node for node in fixed.graph.node}
    assert [nodes[name].output[0] for name in ("before", "island", "after")] == ["a", "b", "y"]
    assert nodes["island"].metadata_props == model.graph.node[1].metadata_props

    assert run_cli("model.qnn.onnx", "--fix", "--output-model", "again.onnx").code == 0
    assert (workdir / "again.onnx").read_bytes() == (workdir / "model.qnn.onnx").read_bytes()


def test_external_data_is_copied_and_left_alone(workdir):
    save_external()
    before = contents(workdir)
    assert run_cli("model.onnx", "--fix", "--output-model", "out/new.onnx").code == 0
    assert contents(workdir) == before
    assert sorted(path.name for path in (workdir / "out").iterdir()) == ["new.onnx", "new.onnx.data"]
    (workdir / "weights.bin").unlink()
    assert weights_of("out/new.onnx")[5, 5] == 3


def test_a_model_too_large_for_protobuf_gets_external_data(workdir, monkeypatch):
    monkeypatch.setattr(files, "_MOST_INLINE_BYTES", 1000)
    assert run_cli(save(with_weights()), "--fix").code == 0
    assert (workdir / "model.qnn.onnx").stat().st_size < 2000 < (workdir / "model.qnn.onnx.data").stat().st_size


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("place", ["graph", "branch", "function"])
def test_weights_in_constant_nodes_come_through(workdir, place, external):
    constant = "w = Constant<value = float {0}>()"
    body = {
        "graph": f"{constant}  a = MatMul(x, w)",
        "branch": f"""a = If(c) <then_branch = t () => (float[2,64] p) {{ {constant}  p = MatMul(x, w) }},
            else_branch = e () => (float[2,64] q) {{ q = Neg(x) }}>""",
        "function": "a = f.Dense(x)",
    }[place]
    function = f'<domain: "f", opset_import: ["": 21]> Dense (x) => (a) {{ {constant}  a = MatMul(x, w) }}'
    model = parse(f"""<ir_version: 10, opset_import: ["": 21, "f": 1]>
        g (float[2,64] x, bool c) => (float[2,64] y) {{ {body}  y = Softsign(a) }}
        {function * (place == "function")}""")
    holder = model.functions[0] if place == "function" else model.graph
    holder = holder.node[0].attribute[0].g if place == "branch" else holder
    holder.node[0].attribute[0].t.CopyFrom(with_weights().graph.initializer[0])
    onnx.save(model, "model.onnx", save_as_external_data=external, location="weights.bin", convert_attribute=True)
    (result,) = run_cli("model.onnx", "--fix", "--output-model=out/new.onnx", "--format=json").results
    assert (result["errors"], bool(result["fixes"]["applied"])) == ([], True)
    x = np.linspace(-1, 1, 128, dtype="f").reshape(2, 64)
    (y,) = ReferenceEvaluator(onnx.load("out/new.onnx")).run(None, {"x": x, "c": np.array(True)})
    np.testing.assert_allclose(y, 3 * x / (1 + abs(3 * x)), rtol=1e-6)


def test_strings_that_are_not_utf8_cost_no_other_model(workdir):
    inner = parse("g (float[1,8] x) => (float[1,8] y) { [cafe] cafe = Hardmax(x)  y = Tanh(cafe) }")
    inner.doc_string = "cafe"
    for name, model in (("a", inner), ("b", parse("g (float[1,8] cafe) => (float[1,8] y) { y = Hardmax(cafe) }"))):
        (workdir / f"{name}.onnx").write_bytes(model.SerializeToString().replace(b"cafe", "café".encode("latin-1")))
    save(ISLAND, "c.onnx")
    run = run_cli(".", "--fix")
    assert run.err == "qnnlint: error: b.onnx: cannot fix the model and keep the name 'caf\\xe9', which is not UTF-8\n"
    assert onnx.load("a.qnn.onnx").doc_string == "café"
    assert run_cli("a.qnn.onnx", "c.qnn.onnx").code == 0


def test_a_bug_in_one_fix_costs_one_model(workdir, monkeypatch):
    take_in = files.Drafts.take_in
    monkeypatch.setattr(files.Drafts, "take_in", lambda *a: 1 / 0 if a[1].path.name == "a.onnx" else take_in(*a))
    run = run_cli(save(ISLAND, "a.onnx"), save(ISLAND, "b.onnx"), "--fix")
    assert run.code == 2
    assert "a.onnx: internal error in --fix: ZeroDivisionError" in run.err
    assert "b.qnn.onnx on qnn-htp" in run.out


def test_a_model_behind_links_as_in_a_download_cache(workdir):
    for folder in ("blobs", "snapshot"):
        (workdir / folder).mkdir()
    save_external("blobs/model.onnx")
    for name in ("model.onnx", "weights.bin"):
        (workdir / "snapshot" / name).symlink_to(workdir / "blobs" / name)
    assert run_cli("snapshot/model.onnx", "--fix").code == 0
    assert weights_of("snapshot/model.qnn.onnx")[5, 5] == 3


def test_an_existing_output_needs_overwrite(workdir):
    (workdir / "model.qnn.onnx").write_text("precious")
    run = run_cli(save(GOOD), "--fix")
    assert run.code == 2
    assert "--overwrite" in run.err
    assert (workdir / "model.qnn.onnx").read_text() == "precious"
    assert run_cli("model.onnx", "--fix", "--overwrite").code == 0


@pytest.mark.parametrize("output", ["model.onnx", "link.onnx", "w.data", "w"])
def test_the_input_is_never_the_output(workdir, output):
    save_external(location="w.data")
    (workdir / "link.onnx").symlink_to("model.onnx")
    before = contents(workdir)
    run = run_cli("model.onnx", "--fix", "--overwrite", "--output-model", output)
    assert run.code == 2
    assert re.search("will not write to .*: it is the (model|weights of) model.onnx", run.err)
    assert contents(workdir) == before


def test_a_failed_write_leaves_the_old_output_and_no_litter(workdir, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    (workdir / "model.qnn.onnx").write_text("old")
    run = run_cli(save(GOOD), "--fix", "--overwrite")
    assert run.code == 2
    assert "no space left" in run.err
    assert sorted(path.name for path in workdir.iterdir()) == [".git", "model.onnx", "model.qnn.onnx"]
    assert (workdir / "model.qnn.onnx").read_text() == "old"


def test_missing_weights_stop_the_fix(workdir):
    save_external()
    (workdir / "weights.bin").unlink()
    run = run_cli("model.onnx", "--fix")
    assert run.code == 2
    assert "weights.bin" in run.err
    assert not (workdir / "model.qnn.onnx").exists()


def test_a_model_that_cannot_be_run_is_not_fixed_blind(workdir):
    model = "g (float[4] x) => (float[4] y) <float[4] a> { a = com.microsoft.NoSuchOp(x)  y = Softsign(a) }"
    run = run_cli(save(model), "--fix")
    assert run.code == 2
    assert "no fix can be verified" in run.err


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--unsafe-fixes"], "needs --fix"),
        (["--output-model", "o.onnx"], "needs --fix"),
        (["--fix", "--soc", "60", "--soc", "69"], "one target and chip"),
        (["other.onnx", "--fix", "--output-model", "o.onnx"], "2 models"),
    ],
)
def test_flags_that_make_no_sense(workdir, flags, complaint):
    save(GOOD, "other.onnx")
    run = run_cli(save(GOOD), *flags)
    assert run.code == 2
    assert complaint in run.err


def sparse(name, shape, values, indices):
    parts = (onnx.numpy_helper.from_array(np.array(values, "f"), name), onnx.numpy_helper.from_array(np.array(indices)))
    return onnx.helper.make_sparse_tensor(*parts, shape)


@pytest.mark.parametrize("indices", [[1, 6], [[0, 1], [1, 2]]])
def test_sparse_initializers_are_fixed_like_dense_ones(workdir, indices):
    model = parse("g (float[2,4] x) => (float[2,4] y) { a = Add(x, w)  y = Softsign(a) }")
    model.graph.sparse_initializer.append(sparse("w", [2, 4], [3, 5], indices))
    assert run_cli(save(model), "--fix").code == 0
    assert weights_of("model.qnn.onnx").tolist() == [[0, 3, 0, 0], [0, 0, 5, 0]]


@pytest.mark.parametrize("call", ["ConstantOfShape(huge)", "Expand(one, huge)", "Add(sparse, one)"])
def test_a_huge_constant_is_never_computed(workdir, call):
    model = parse(f"""g (float[n] x) => (float[n] y) <int64[2] huge = {{1000000, 1000000}}, float one = {{1}}> {{
        a = {call}  b = Softsign(a)  c = ReduceMax<keepdims=0>(b)  d = Add(x, c)  y = Softsign(d) }}""")
    if "sparse" in call:
        model.graph.sparse_initializer.append(sparse("sparse", [10**6, 10**6], [1], [0]))
    run = run_cli(save(model), "--fix", "--dim", "n=4")
    assert run.code == 2
    assert re.search("too (large|many)", run.err)
