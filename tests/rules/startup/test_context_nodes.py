"""EPContext nodes that the compiler here cannot make."""

import onnx
import pytest

from qnnlint.qnn.context_binary.description import Description
from qnnlint.qnn.context_binary.metadata import describe_metadata
from tests.helpers import parse, save
from tests.rules.startup.sessions import lint, said


def wrapper(**attributes):
    model = parse("g (float[1,8] x) => (float[1,8] y) { y = com.microsoft.EPContext(x) }")
    model.graph.node[0].attribute.extend(onnx.helper.make_attribute(*item) for item in attributes.items())
    return model


def test_a_genie_model_is_unknown_unless_its_dlc_is_missing(tmp_path):
    path = save(wrapper(source="QAIRTExport", ep_context_type="dlc", ep_dlc_context="llm.dlc"), tmp_path / "m.onnx")
    options = {"backend_type": "genie"}
    assert said(lint(path, ep_options=options)) == {("broken-context", "error")}
    (tmp_path / "llm.dlc").write_bytes(b"PK")
    result = lint(path, ep_options=options)
    assert (result.placement.session, said(result)) == ("unknown", set())


@pytest.mark.parametrize(
    "attributes",
    [
        {"source": 1},
        {"source": "QNN", "main_context": "1"},
        {"source": "QNN", "ep_cache_context": [1, 2]},
        {"source": "QNN", "embed_mode": 0, "ep_cache_context": b"\xff\0"},
        {"source": "QNN", "embed_mode": 0, "ep_cache_context": "."},
        {"source": "QNN", "embed_mode": 0, "ep_cache_context": "n" * 1000},
        {"source": "QNN", "ep_cache_context": onnx.helper.make_tensor("t", onnx.TensorProto.FLOAT, [1], [0])},
    ],
)
def test_attributes_of_the_wrong_kind_are_a_broken_context(tmp_path, attributes):
    assert ("broken-context", "error") in said(lint(save(wrapper(**attributes), tmp_path / "m.onnx")))


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ("6:2.48.40:5.48.0:0.0.0:68:0", Description(6, (2, 48))),  # 2.4.0 wrote 68 for a v79 binary
        ("v2:4:2.51.0:3.7.0:0:0:0:0", Description(4, (2, 51))),
        ("v3:6:2.60.0", Description()),
        ("v2:x:y:z:,:,::", Description()),
    ],
)
def test_compatibility_records_without_a_chip(record, expected):
    assert describe_metadata({"ep_compatibility_info.QNNExecutionProvider": record}) == expected
