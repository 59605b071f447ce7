"""From a node of a real PyTorch export to the module and the line that made it."""

import json
import shutil
from pathlib import Path

import onnx
import pytest

import qnnlint
from qnnlint.engine.identity import common_module
from qnnlint.model.load import load_graph
from qnnlint.model.provenance import Provenance
from qnnlint.report import FORMATS
from tests.helpers import ISLAND, ROOT, findings_of, lint_text, run_cli, save

EXPORTS = ROOT / "tests/data/pytorch"
CODE = "return torch.acos(x)  # the NPU has no Acos"
LINE = 14
KINDS = ["original.onnx", "torchscript.onnx", "quantised.onnx"]


@pytest.fixture
def project(workdir):
    """The exporter saw the code in /exporter/project/src; this checkout has it in src."""
    shutil.copytree(EXPORTS, "src", ignore=shutil.ignore_patterns("*.onnx"))
    shutil.copytree(EXPORTS, workdir, ignore=shutil.ignore_patterns("*.py"), dirs_exist_ok=True)
    return workdir


def fallback(model):
    (finding,) = findings_of(qnnlint.lint(model), "unsupported-op")
    return finding


@pytest.mark.parametrize("model", KINDS)
def test_the_terminal_shows_the_line_once_for_all_layers(project, model):
    assert run_cli(model).out.splitlines()[2:4] == [
        f"  --> src/net.py:{LINE}, in layer.*.mix, 3 times",
        f"     {LINE} | {CODE}",
    ]


@pytest.mark.parametrize("model", KINDS)
def test_json_and_sarif_carry_the_line(project, model):
    finding = run_cli(model, "--format=json").results[0]["findings"][0]
    assert (finding["module"], finding["source"]["path"], finding["source"]["line"]) == (
        "layer.*.mix",
        "src/net.py",
        LINE,
    )
    result = json.loads(run_cli(model, "--format=sarif").out)["runs"][0]["results"][0]
    location = result["locations"][0]["physicalLocation"]
    assert (location["artifactLocation"]["uri"], location["region"]["startLine"]) == ("src/net.py", LINE)
    assert result["relatedLocations"][0]["physicalLocation"]["artifactLocation"]["uri"] == model
    assert "layer.*.mix" in result["message"]["text"]


@pytest.mark.parametrize("with_code", [True, False])
@pytest.mark.parametrize("format_name", FORMATS)
def test_no_absolute_path_is_published(project, format_name, with_code):
    assert all(b"/exporter/project/src/net.py" in Path(model).read_bytes() for model in KINDS)
    if not with_code:
        shutil.rmtree("src")
    _, out, err = run_cli(*KINDS, f"--format={format_name}")
    assert "layer." in out
    assert ("src/net.py" in out) == with_code
    assert not any(secret in out + err for secret in ("/exporter", "site-packages", str(project)))


def test_q_and_dq_borrow_from_the_op_that_they_serve():
    graph = load_graph(EXPORTS / "quantised.onnx", {})
    provenance, nodes = Provenance(graph), {node.name: node for node in graph.nodes}
    assert not nodes["linear_1_QuantizeLinear"].proto.metadata_props
    # One tensor: its Q belongs to the Linear that writes it, its DQ to the Tanh that reads it.
    assert provenance.module(nodes["linear_1_QuantizeLinear"]) == "layer.1.mix.project"
    assert provenance.module(nodes["linear_1_DequantizeLinear"]) == "layer.1.mix"
    assert provenance.frames(nodes["sigmoid_DequantizeLinear"])[0].code == "return torch.sigmoid(x)"


def test_a_finding_on_a_q_node_points_at_the_users_line_not_torchs(project):
    model = onnx.load("quantised.onnx")
    scale = next(tensor for tensor in model.graph.initializer if tensor.name == "linear_1_scale")
    scale.CopyFrom(onnx.helper.make_tensor(scale.name, onnx.TensorProto.FLOAT, [], [0.0]))
    Path("linear.py").write_text(
        "def forward(self, input):\n" + "    return F.linear(input, self.weight, self.bias)\n" * 200
    )
    finding = findings_of(qnnlint.lint(save(model)), "invalid-scale")[0]
    assert finding.nodes[0] == "linear_1_QuantizeLinear"
    assert finding.module == "layer.1.mix.project"
    assert finding.source == qnnlint.Source("src/net.py", LINE - 1, "x = torch.tanh(self.project(x))")


def test_the_line_is_followed_when_the_file_has_been_edited(project):
    code = Path("src/net.py")
    code.write_text("# one\n# two\n" + code.read_text())
    assert fallback("original.onnx").source.line == LINE + 2


def test_of_two_files_with_one_name_the_closer_path_wins(project):
    shutil.copytree("src", "archive")
    assert fallback("original.onnx").source.path == "src/net.py"


@pytest.mark.parametrize("model", KINDS)
def test_another_file_of_the_same_name_is_not_blamed(project, model):
    Path("src/net.py").write_text("def connect():\n" + "    retry()\n" * 80)
    finding = fallback(model)
    assert (finding.module, finding.source) == ("layer.*.mix", None)


def test_the_call_that_exports_is_not_blamed(project):
    Path("src/net.py").unlink()
    assert fallback("torchscript.onnx").source is None


def test_a_file_outside_the_repository_is_not_read(project, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "net.py"
    shutil.move("src/net.py", outside)
    Path("src/net.py").symlink_to(outside)
    model = onnx.load("original.onnx")
    for entry in (entry for node in model.graph.node for entry in node.metadata_props):
        entry.value = entry.value.replace("/exporter/project/src/net.py", str(outside))
    assert fallback(save(model)).source is None


def test_a_fused_node_takes_its_module_from_its_output():
    output = '"/block.2/norm/Add_output_0"'
    model = ISLAND.replace(" b =", f" {output} =").replace("(b)", f"({output})")
    assert findings_of(lint_text(model), "unsupported-op")[0].module == "block.2.norm"


@pytest.mark.parametrize(
    ("modules", "expected"),
    [
        (["stage2.block.0", "stage2.block.1", "stage2.block.1"], ("stage2.block.*", 2)),
        (["layer.0.norm", "layer.1.norm", "head.norm"], ("layer.*.norm", 2)),
        (["stem", "layer.0"], ("stem", 1)),
        (["", "layer.0"], (None, 1)),
    ],
)
def test_layers_are_grouped(modules, expected):
    assert common_module(modules) == expected
