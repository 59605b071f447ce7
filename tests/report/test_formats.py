import json
import os
import re
from pathlib import Path

import jsonschema
import pytest
from markdown_it import MarkdownIt

from tests.helpers import GOOD, ISLAND, ROOT, parse, run_cli, save
from tools.generate_docs import RULES_PAGE, rules_page

SARIF_SCHEMA = os.environ.get("QNNLINT_SARIF_SCHEMA")
HOSTILE = "[/bold]</script><img src=x>\x1b[31m\n::error::boom ##[error]x [link](1) {0} a|b `c` @all :smile: \u202e"


def hostile_model():
    model = parse(ISLAND.replace("[1,", "[n,"))
    model.graph.node[1].name = f"/{HOSTILE}/op"
    model.graph.node[0].input[0] = model.graph.input[0].name = HOSTILE
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = HOSTILE
    return save(model, "a b,c%.onnx")


def sample(*flags):
    """Several targets, chips, findings and a file that cannot be read."""
    targets = ["--target=qnn-htp", "--target=qnn-gpu", "--soc=60", "--soc=93"]
    return run_cli(hostile_model(), save(GOOD), "absent.onnx", *targets, *flags).out


def test_text_report(workdir):
    lines = run_cli(save(ISLAND)).out.splitlines()
    assert lines[0].startswith("warning[unsupported-op] Hardmax falls back to the CPU: ")
    assert lines[1] == "  --> model.onnx: node island"
    assert re.fullmatch(
        r"model.onnx on qnn-htp \(SC8380XP, assumed\): compiles, \d+% of compute on the NPU in 2 partitions, 1 warning",
        lines[-1],
    )


def test_several_chips_make_one_table(workdir):
    out = run_cli(save(GOOD, "a.onnx"), save(ISLAND, "b.onnx"), "--soc=x-elite", "--soc=SM8650", "--soc=QCS6490").out
    heading, first, _ = (re.split(r"\s{3,}", line) for line in out.splitlines()[-5:-2])
    assert heading == ["model", "SC8380XP", "SM8650", "QCS6490"]
    assert first == ["a.onnx", "100%, 1 partition", "100%, 1 partition", "0%, 0 partitions, 1 warning"]
    assert out.count("Hardmax falls back") == 1


def test_sarif_is_what_github_asks_for(workdir):
    runs = json.loads(sample("--format=sarif"))["runs"]
    assert [run["automationDetails"]["id"] for run in runs] == ["qnnlint/qnn-htp/", "qnnlint/qnn-gpu/"]
    for run in runs:
        rules = run["tool"]["driver"]["rules"]
        for rule in rules:
            assert 0 < len(rule["shortDescription"]["text"]) <= len(rule["fullDescription"]["text"]) <= 1024
            assert "## Evidence" in rule["help"]["markdown"]
        assert not run["invocations"][0]["executionSuccessful"]
        for result in run["results"]:
            assert rules[result["ruleIndex"]]["id"] == result["ruleId"]
            assert result["level"] in ("error", "warning", "note")
            (location,) = (each["physicalLocation"] for each in result["locations"])
            assert location["artifactLocation"]["uri"] in ("a%20b%2Cc%25.onnx", "model.onnx")
            assert location["region"].keys() == {"startLine", "startColumn", "endLine", "endColumn"}
    fingerprints = [
        result["partialFingerprints"]["primaryLocationLineHash"] for run in runs for result in run["results"]
    ]
    assert len(fingerprints) == len(set(fingerprints)) > 4


@pytest.mark.skipif(not SARIF_SCHEMA, reason="set QNNLINT_SARIF_SCHEMA to a copy of the OASIS schema")
def test_sarif_follows_the_oasis_schema(workdir):
    validator = jsonschema.Draft4Validator(json.loads((ROOT / SARIF_SCHEMA).read_text(encoding="utf-8")))
    for report in (sample("--format=sarif"), run_cli(save(GOOD), "--format=sarif").out):
        validator.validate(json.loads(report))


def test_paths_are_relative_to_the_repository(workdir, monkeypatch):
    save(ISLAND, "models/net.onnx")
    Path("models/latest.onnx").symlink_to("net.onnx")
    from_root = run_cli("models/net.onnx", "--format=gitlab").out
    assert json.loads(from_root)[0]["location"] == {"path": "models/net.onnx", "lines": {"begin": 1}}
    monkeypatch.chdir("models")
    for spelling in ("./net.onnx", workdir / "models/net.onnx", "latest.onnx"):
        assert run_cli(spelling, "--format=gitlab").out == from_root


def test_github_annotations(workdir):
    (line,) = run_cli(save(ISLAND, "a,b.onnx"), "--format=github").out.splitlines()
    assert line.startswith("::warning file=a%2Cb.onnx,line=1,title=qnnlint (unsupported-op)::Hardmax falls back")


@pytest.mark.parametrize(
    "flag",
    [*(f"--format={name}" for name in ("text", "json", "sarif", "github", "gitlab", "markdown")), "--color=always"],
)
def test_hostile_names_reach_no_terminal_and_no_runner(workdir, flag):
    out = run_cli(hostile_model(), flag).out
    assert "boom" in out
    assert not re.search("\x1b\\[31m|\u202e|##\\[", out)
    commands = [line for line in out.splitlines() if line.lstrip().startswith("::")]
    assert all(line.startswith("::warning file=") for line in commands)
    assert len(commands) == (2 if "github" in flag else 0)


def test_hostile_names_are_kept_whole(workdir):
    assert "[/bold]" in run_cli(hostile_model(), "--color=always").out
    findings = run_cli(hostile_model(), "--format=json").results[0]["findings"]
    assert f"/{HOSTILE}/op" in {node for finding in findings for node in finding["nodes"]}


def test_hostile_names_are_no_markdown(workdir):
    html = MarkdownIt("commonmark").enable("table").render(run_cli(hostile_model(), "--format=markdown").out)
    tags = set(re.findall(r"</?(\w+)", html))
    assert tags <= {"h2", "h3", "table", "thead", "tbody", "tr", "th", "td", "ul", "li", "strong", "code"}
    assert "&lt;/script&gt;" in html
    assert not re.search("@all|:smile:", html)


def test_hostile_names_are_no_sarif_link(workdir):
    for result in json.loads(run_cli(hostile_model(), "--format=sarif").out)["runs"][0]["results"]:
        assert r"\[link\](1) {{0}}" in result["message"]["text"]


def test_rules_page_has_not_drifted():
    assert RULES_PAGE.read_text(encoding="utf-8") == rules_page(), "run: python -m tools.generate_docs"
