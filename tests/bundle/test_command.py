"""A bundle through the command line: reports, baselines, the hook, the summary and odd configs."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import qnnlint
from qnnlint.bundle import keys
from qnnlint.qnn.context_binary.binary import describe_file
from tests.bundle import build
from tests.bundle.changes import CHANGES, STAGES, WINDOW, setting
from tests.helpers import GOOD, ROOT, run_cli, save

CONFIG = str(Path("llm", "genai_config.json"))
compiler = pytest.mark.compiler


def causes(run):
    return [finding["cause"] for result in run.results for finding in result["findings"]]


def test_a_result_for_each_stage_and_one_for_the_config(copy_of):
    save(GOOD, Path(copy_of("source"), "other.onnx"))
    run = run_cli("llm", "llm/head.onnx", "--format=json")
    names = ["embeddings.onnx", "context.onnx", "iterator.onnx", "head.onnx", "genai_config.json", "other.onnx"]
    assert (run.code, [Path(result["path"]).name for result in run.results]) == (0, names)
    assert run.results[2]["stage"] == {"name": "iterator", "config": CONFIG, "provider": "cpu", "phases": ["decode"]}
    assert (run.results[4]["placement"], causes(run)) == (None, ["no-qnn-stage"])
    assert "left on the CPU by the config" in run_cli(CONFIG).out


def test_each_stage_has_its_own_backend(copy_of):
    gpu = {"provider_options": [{"qnn": {"device_filtering_options": {"hardware_device_type": "GPU"}}}]}
    npu = {"provider_options": [{"QNNExecutionProvider": {"soc_model": "69"}}]}
    setting(f"{STAGES}/head/session_options", gpu, f"{STAGES}/embeddings/session_options", npu)(copy_of("source"))
    first, _, _, head, _ = qnnlint.lint_bundle("llm")
    assert (first.target.name, first.target.soc, head.target.name) == ("qnn-htp", 69, "qnn-gpu")
    assert "symbolic-input" in [finding.cause for finding in first.findings]


def test_findings_point_at_their_line_in_every_format(copy_of):
    setting(f"{WINDOW}/alignment", "<right>")(copy_of("source"))
    line = next(n for n, text in enumerate(Path(CONFIG).read_text().splitlines(), 1) if "alignment" in text)
    reports = [f"--report={kind}={kind}.txt" for kind in ("sarif", "github", "gitlab", "markdown", "html")]
    run = run_cli("llm", *reports, "--ignore=no-qnn-stage")
    assert (run.code, f"{CONFIG}:{line}" in run.out) == (1, True)
    (result,) = json.loads(Path("sarif.txt").read_text())["runs"][0]["results"]
    where = result["locations"][0]["physicalLocation"]
    assert (where["artifactLocation"]["uri"], where["region"]["startLine"]) == ("llm/genai_config.json", line)
    assert f"line={line}" in Path("github.txt").read_text()
    for kind in ("gitlab", "markdown", "html"):
        assert "mismatched-window" in Path(f"{kind}.txt").read_text()
    assert "<right>" not in Path("html.txt").read_text()


def test_a_baseline_outlasts_a_move_of_lines_but_hides_no_new_fault(copy_of):
    setting(f"{WINDOW}/alignment", "right")(copy_of("source"))
    assert run_cli("llm", "--write-baseline=known.json").code == 0
    Path(CONFIG).write_text(json.dumps(json.loads(Path(CONFIG).read_text())))
    assert run_cli("llm", "--baseline=known.json").code == 0
    setting("model/vocab_size", 7)("llm")
    assert [each.cause for each in qnnlint.lint_bundle("llm", baseline="known.json")[-1].findings] == [
        "vocabulary-size"
    ]


@compiler
@pytest.mark.parametrize("changed", ["genai_config.json", "iterator_0_qnn.bin", "head.onnx"])
def test_the_hook_lints_the_bundle_of_any_of_its_files(copy_of, changed):
    (hook,) = YAML(typ="safe").load(ROOT / ".pre-commit-hooks.yaml")
    Path(copy_of("cpu"), "unrelated.bin").write_bytes(b"1")
    command = [*hook["entry"].split()[1:], "llm/unrelated.bin"]
    assert re.search(hook["files"], f"llm/{changed}")
    assert (run_cli(*command).code, run_cli(*command, f"llm/{changed}").code) == (0, 0)
    CHANGES["head-zero-point"].apply(Path("llm"), False)
    assert "quantisation-between-stages" in causes(run_cli(*command, f"llm/{changed}", "--format=json"))


@compiler
@pytest.mark.parametrize("name", ["genai_config.json", "context_0_qnn.bin"])
def test_no_report_replaces_a_file_of_the_bundle(copy_of, name):
    before = Path(copy_of("npu"), name).read_bytes()
    assert run_cli("llm", "--output", f"llm/{name}").code == 2
    assert Path("llm", name).read_bytes() == before


@compiler
def test_the_binary_gives_back_the_parameters_that_were_compiled(built):
    (graph,) = describe_file(built("npu") / "iterator_1_qnn.bin").graphs
    found = {port.name: tuple(port.encoding) for port in (*graph.inputs, *graph.outputs) if port.encoding}
    assert found == {"h1": ("uint16", pytest.approx(2.1e-4), 32768), "h2": ("uint16", pytest.approx(2.9e-4), 32768)}


@compiler
def test_a_binary_of_an_unknown_format_is_said_to_be_unread(copy_of):
    binary = Path(copy_of("npu"), "context_0_qnn.bin")
    binary.write_bytes(b"\0\0\0\x09" + binary.read_bytes()[4:])
    run = run_cli("llm", "--format=json")
    assert (run.code, causes(run), run.results[-1]["bundle"]["weight_bytes"]) == (0, ["quantisation-unread"], None)


@compiler
def test_the_runtime_describes_a_binary_that_the_lint_cannot_read(copy_of, monkeypatch):
    CHANGES["recalibrated-binary"].apply(Path(copy_of("cpu")), False)
    read = qnnlint.lint_bundle("llm")[-1].findings
    monkeypatch.setattr("qnnlint.qnn.context_binary.header._KNOWN_VERSION", 0)
    assert {finding.cause for finding in qnnlint.lint_bundle("llm")[-1].findings} == {"quantisation-unread"}
    asked = qnnlint.lint_bundle("llm", runtime_check=True)[-1]
    assert (asked.findings, len(read)) == (read, 1), asked.runtime["notes"]


@compiler
@pytest.mark.parametrize(("family", "partitions", "zero_copy"), [("cpu", 4, False), ("npu", 2, True)])
def test_the_summary(copy_of, family, partitions, zero_copy):
    copy_of(family)
    plain = qnnlint.lint_bundle("llm")[-1].bundle
    cache = 2 * build.LAYERS * build.LENGTH * 16 * 4
    assert plain["cache"] == {"tokens": build.LENGTH, "bytes": cache, "on_target": zero_copy, "zero_copy": None}
    assert plain["per_token"]["partitions"] == partitions
    sizes = {each["file"]: each["weight_bytes"] for each in plain["contexts"]}
    assert all(3 * build.HIDDEN**2 <= size < Path("llm", name).stat().st_size for name, size in sizes.items())
    assert sum(sizes.values()) < plain["weight_bytes"] < 3 * plain["duplicate_weight_bytes"]
    shared = run_cli("llm", "--memhandle", "--format=json").results[-1]["bundle"]
    assert shared["cache"]["zero_copy"] is zero_copy
    assert plain["per_token"]["copied_bytes"] - shared["per_token"]["copied_bytes"] == 2 * cache * zero_copy


def _places(value, path=""):
    items = value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
    for key, item in items:
        yield f"{path}{key}"
        yield from _places(item, f"{path}{key}/")


def test_any_value_of_the_wrong_kind_is_a_finding_and_no_crash(copy_of):
    copy_of("source")
    healthy = json.loads(Path(CONFIG).read_text())
    for path in (path for path in _places(healthy) if path.startswith("model/") and "/iterator/" not in path):
        build.write_config("llm", healthy)
        setting(path, None)("llm")
        config = qnnlint.lint_bundle("llm")[-1]
        assert (config.errors, "config-value" in [finding.cause for finding in config.findings]) == ((), True), path


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ('{"model": {},}', "comma"),
        ("[]", "no `model`"),
        ('{"model": {"a": ' + "[" * 99 + "]" * 99 + "}}", "deep"),
    ],
    ids=["empty", "comma", "list", "deep"],
)
def test_a_config_that_cannot_be_read(workdir, text, cause):
    Path("genai_config.json").write_text(text)
    run = run_cli(".")
    assert (run.code, cause in run.err, "internal" in run.err) == (2, True, False)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_encoding_that_genai_refuses(copy_of, encoding):
    genai = pytest.importorskip("onnxruntime_genai")
    config = Path(copy_of("source"), "genai_config.json")
    config.write_text(config.read_text(), encoding)
    assert causes(run_cli("llm", "--format=json")) == ["config-encoding", "no-qnn-stage"]
    with pytest.raises(RuntimeError, match="JSON Error"):
        genai.Config("llm")


def _documents(form):
    """A value of the form for each key in it."""
    if isinstance(form, keys.OneOf):
        return [value for each in form.forms for value in _documents(each)]
    if isinstance(form, dict):
        return [{key: value} for key, inner in form.items() for value in _documents(inner)]
    if isinstance(form, list):
        return [[value] for value in _documents(form[0])]
    return list(form.words) if isinstance(form, keys.Word) else [{str: "x", int: 1, float: 1.0}.get(form, form())]


def test_genai_knows_every_key_with_its_type(copy_of):
    config = pytest.importorskip("onnxruntime_genai").Config(copy_of("source"))
    documents, refusals = _documents(keys.CONFIG), []
    for document in documents:
        try:
            config.overlay(json.dumps(document))
        except RuntimeError as error:
            refusals += re.findall(".*(?:Unknown value|Expected).*", str(error))
    assert (len(documents) > 150, refusals) == (True, [])


def test_fix_and_compare_refuse_a_bundle(copy_of):
    copy_of("source")
    for flags in (["--fix"], ["--compare", "llm/head.onnx"]):
        run = run_cli(CONFIG, *flags)
        assert (run.code, "is a bundle" in run.err) == (2, True)


def test_one_model_imports_nothing_of_bundles(workdir):
    code = "import sys, qnnlint.cli; qnnlint.cli.main(['model.onnx']); sys.exit('qnnlint.bundle' in sys.modules)"
    save(GOOD)
    assert subprocess.run([sys.executable, "-c", code], check=False, capture_output=True).returncode == 0
