import json
from pathlib import Path

import pytest

from tests.helpers import GOOD, run_cli, save

# As version 1 of the format was first written. It must open, and match, in every later release.
VERSION_1 = Path(__file__).with_name("data") / "baseline-v1.json"


def model(*islands, counter=0):
    """A chain with one refused op in each of the given modules."""
    steps = "".join(
        f'["/{module}/{op}_{counter + n}"] h{n} = {op}(x{n}) x{n + 1} = Tanh(h{n})\n'
        for n, (module, op) in enumerate(island.split(":") for island in islands)
    )
    return f"model (float[1,8] x0) => (float[1,8] x{len(islands)}) {{ {steps} }}"


@pytest.fixture
def adopted(workdir):
    save(model("a:Hardmax", "b:Hardmax"), "models/net.onnx")
    assert run_cli("models").code == 1
    assert run_cli("models", "--write-baseline", "baseline.json").code == 0


def relint(text, baseline="baseline.json"):
    run = run_cli(save(text, "models/net.onnx"), "--baseline", baseline, "--format", "json")
    return run.code, run.results[0]


@pytest.mark.parametrize(
    "text",
    [
        model("a:Hardmax", "b:Hardmax", counter=40),
        model("c:Sigmoid", "a:Hardmax", "b:Hardmax"),
        model("b:Hardmax"),
    ],
    ids=["renumbered", "grown elsewhere", "partly cured"],
)
def test_known_findings_stay_hidden(adopted, text):
    code, result = relint(text)
    assert (code, result["findings"], result["baselined"], result["stale_baseline"]) == (0, [], 1, [])


@pytest.mark.parametrize(
    "text",
    [
        model("a:Hardmax", "b:Hardmax", "c:Hardmax"),
        model("a:Hardmax", "c:Hardmax"),
        model("a:Hardmax", "b:Hardmax", "b:Softsign"),
    ],
    ids=["spread", "moved", "another op"],
)
def test_new_findings_fail(adopted, text):
    assert relint(text)[0] == 1


def test_stale_entries_are_reported_and_never_pruned_unasked(adopted):
    before = Path("baseline.json").read_text()
    code, result = relint(GOOD)
    assert (code, [entry["rule"] for entry in result["stale_baseline"]]) == (0, ["unsupported-op"])
    assert "stale" in run_cli("models", "--baseline", "baseline.json").out
    assert "stale" not in run_cli("models", "--baseline", "baseline.json", "--select", "dynamic-shape").out
    Path("models/net.onnx").unlink()
    assert "stale entries for models/net.onnx" in run_cli(save(GOOD), "--baseline", "baseline.json").err
    assert Path("baseline.json").read_text() == before


def test_writing_keeps_other_models_and_unreadable_ones(adopted):
    Path("models/net.onnx").write_bytes(b"")
    assert run_cli("models", save(model("a:Softsign")), "--write-baseline", "baseline.json").code == 2
    assert [entry["path"] for entry in json.loads(Path("baseline.json").read_text())["findings"]] == [
        "model.onnx",
        "models/net.onnx",
    ]


def test_works_from_any_folder_and_from_the_configuration(adopted, monkeypatch):
    Path("qnnlint.yaml").write_text("baseline: baseline.json")
    monkeypatch.chdir("models")
    assert run_cli("net.onnx").code == 0
    assert run_cli("net.onnx", "--soc", "SM8650").code == 1


def test_a_budget_is_not_baselined(workdir):
    save(model("a:Hardmax", "b:Hardmax"))
    assert run_cli("model.onnx", "--max-partitions=1", "--write-baseline=b.json").code == 1


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("{\n<<<<<<< HEAD", "other.json:2: not a valid baseline"),
        ('{"name": "my-package"}', "not a qnnlint baseline"),
        ('{"version": 2}', "newer"),
        ('{"version": 1, "findings": [{}]}', "finding 1 has no valid 'path'"),
    ],
)
@pytest.mark.parametrize("flag", ["--baseline", "--write-baseline"])
def test_a_wrong_file_is_named_and_left_alone(workdir, content, said, flag):
    Path("other.json").write_text(content)
    run = run_cli(save(GOOD), flag, "other.json")
    assert run.code == 2
    assert said in run.err
    assert Path("other.json").read_text() == content


def test_version_1_still_opens_and_its_fingerprint_holds(workdir):
    text = model("a:Hardmax", "b:Hardmax")
    assert relint(text, VERSION_1)[1]["baselined"] == 1
    (finding,) = run_cli("models", "--format", "json").results[0]["findings"]
    assert finding["fingerprint"] == json.loads(VERSION_1.read_text())["findings"][0]["fingerprint"]


def test_compare(workdir):
    old = save(model("a:Hardmax", "b:Sigmoid", "c:Cosh"), "old.onnx")
    new = save(model("a:Hardmax", "b:Softsign", "c:Sigmoid", "d:Softsign", counter=7), "new.onnx")
    comparison = run_cli(new, "--compare", old, "--format", "json").results[0]["comparison"]
    assert [node["name"] for node in comparison["moved_to_cpu"]] == ["/b/Softsign_8", "/d/Softsign_10"]
    assert [
        finding["message"].split()[0] for finding in comparison["new_findings"] if finding["severity"] != "note"
    ] == ["Softsign"]
    assert [finding["message"].split()[0] for finding in comparison["cured_findings"]] == ["Cosh"]
    assert "partitions  2 -> 3" in run_cli(new, "--compare", old).out
    assert "cannot compare with absent.onnx: no such file" in run_cli(new, "--compare", "absent.onnx").err
