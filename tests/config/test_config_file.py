import json
import re
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from qnnlint.config import document
from qnnlint.config.keys import KEYS
from tests.helpers import GOOD, ISLAND, ROOT, run_cli, save

TWO_ISLANDS = """
model (float[1,8] x) => (float[1,8] y) {
    ["/a/Hardmax"] a = Hardmax(x)
    b = Sigmoid(a)
    ["/b/Hardmax"] c = Hardmax(b)
    [sign] y = Softsign(c)
}"""


def lint(config, *flags, model=GOOD, name="qnnlint.yaml", path="model.onnx"):
    Path(name).write_bytes(config if isinstance(config, bytes) else config.encode())
    return run_cli(save(model, path), "--format", "json", *flags)


def flagged(run):
    return {
        node
        for finding in run.results[0]["findings"]
        if finding["rule"] == "unsupported-op"
        for node in finding["nodes"]
    }


def test_nearest_file_above_the_model_wins(workdir):
    Path("a/b").mkdir(parents=True)
    Path("a/b/pyproject.toml").write_text("[tool.other]\nbroken = ")
    Path("a/pyproject.toml").write_text('[tool.qnnlint]\nsoc = "SM8650"\n')
    target = lint("soc: 69\ntarget: qnn-gpu", path="a/b/model.onnx").results[0]["target"]
    assert (target["name"], target["soc"], target["soc_assumed"]) == ("qnn-htp", 57, False)


def test_overrides_then_flags(workdir):
    config = """
dims: {a: 1, b: 1}
overrides:
  - paths: ["gpu/**", "*.gpu.onnx"]
    target: qnn-gpu
    dims: {b: 2, c: 2}
  - paths: gpu/old
    soc: 8-gen-2
    ep-options: {htp_performance_mode: burst}
"""
    others = [save(GOOD, path) for path in ("gpu/old/m.onnx", "deep/x.gpu.onnx", "not/gpu/m.onnx")]
    targets = [result["target"] for result in lint(config, *others, "--dim", "c=3").results]
    assert [(t["name"], t["soc"]) for t in targets] == [
        ("qnn-htp", 60),
        ("qnn-gpu", 43),
        ("qnn-gpu", 60),
        ("qnn-htp", 60),
    ]
    assert targets[1]["dims"] == {"a": 1, "b": 2, "c": 3}
    assert targets[1]["ep_options"] == {"htp_performance_mode": "burst"}


def test_exclude_and_no_config(workdir):
    assert lint("exclude: old/", model=ISLAND, path="old/m.onnx").results == []
    assert run_cli("old/m.onnx", "--no-config").code == 1


@pytest.mark.parametrize(
    ("ignore", "left"),
    [
        ("[unsupported-op]", set()),
        ("[{rule: unsupported-op, reason: known}]", set()),
        ("[{op-type: hardmax, reason: known}]", {"sign"}),
        ("[{node: '/a/*', reason: known}]", {"/b/Hardmax", "sign"}),
        ("[{node: sign, op-type: Hardmax, reason: known}]", {"/a/Hardmax", "/b/Hardmax", "sign"}),
        ("[{rule: dynamic-shape, node: '*', reason: known}]", {"/a/Hardmax", "/b/Hardmax", "sign"}),
    ],
)
def test_ignores(workdir, ignore, left):
    run = lint(f"ignore: {ignore}", model=TWO_ISLANDS)
    assert flagged(run) == left
    assert len(run.results[0]["placement"]["cpu_nodes"]) == 3


def test_selecting_a_rule_outranks_the_files_ignore(workdir):
    assert flagged(lint("ignore: [unsupported-op]", "--select", "unsupported-op", model=ISLAND)) == {"island"}


def test_option_values_stay_as_typed(workdir):
    run = lint("runtime-version: 2.10\nep-options: {enable_htp_shared_memory_allocator: true, soc_model: 69}")
    target = run.results[0]["target"]
    assert (target["runtime"], target["soc"]) == ("2.10.0", 69)
    assert target["ep_options"] == {"enable_htp_shared_memory_allocator": "true", "soc_model": "69"}


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbftarget: qnn-gpu\r\nsoc: 57\r\n",
        "target: qnn-gpu\r\nsoc: 57 # café\r\n".encode("utf-16"),
        "target: qnn-gpu\nsoc: 57\n".encode("utf-16-le"),
        "target: qnn-gpu\nsoc: 57 # café\n".encode("cp1252"),
        b'Target: QNN-GPU\nsoc_model: "57"\n',
        b"TARGET: [qnn_gpu]\nEP_Options:\n  soc_model: 57\nignore:\n",
        b"---\noverrides:\n- &base {paths: none, soc: sm8650}\n- {<<: *base, paths: '*', target: qnn-gpu}\n",
    ],
)
def test_as_people_save_it(workdir, content):
    target = lint(content).results[0]["target"]
    assert (target["name"], target["soc"]) == ("qnn-gpu", 57)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("soc: 60\ntraget: qnn-gpu", "2: unknown key 'traget'; did you mean 'target'?"),
        ("\nignore:\n  - dynamic-shape\n  - unsuported-op", "4: unknown rule 'unsuported-op' (see --list-rules); did"),
        (
            "overrides:\n  - paths: a\n    soc: x-elit",
            "3: unknown chip 'x-elit' (see --list-socs); did you mean 'x-elite'",
        ),
        ("overrides:\n  - soc: 60", "2: an override needs `paths`"),
        ("ignore:\n  - node: a", "2: an ignore needs a `reason`"),
        ("dims:\n  a: 1\n  b: many", "3: dimension 'b' must be a whole number"),
        ("soc: 60\nsoc: 69", "2: 'soc' is given twice"),
        ("dims: [a]", "1: expected `key: value` pairs"),
        ("soc: 60\n\ttarget: a", "2: not valid YAML"),
        ("version: 2\nnew-key: 1", "1: format version 2 is newer"),
        ("min-compute-share: 95", "1: a share is a number from 0 to 1"),
        ("a: &a [*a]", "1: values or YAML aliases are nested deeper"),
    ],
)
def test_mistakes_name_file_and_line(workdir, content, said):
    run = lint(content)
    assert (run.code, run.out) == (2, "")
    assert run.err.startswith(f"qnnlint: error: qnnlint.yaml:{said}")


def test_mistake_in_pyproject_names_its_line(workdir):
    content = """[tool.other]
target = "py311"
[tool.qnnlint]
target = "qnn-htp"
[[tool.qnnlint.overrides]]
paths = ["a"]
target = "qnn-gup"
"""
    assert "pyproject.toml:7: unknown target 'qnn-gup'" in lint(content, name="pyproject.toml").err


def test_schema_has_the_keys_that_are_read():
    schema = json.loads(run_cli("--schema", "config").out)
    jsonschema.Draft202012Validator.check_schema(schema)
    assert schema["$defs"]["choices"]["properties"].keys() == KEYS.keys()
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"overrides": [{"paths": "a", "traget": "qnn-gpu"}]}, schema)


def test_the_manuals_example_is_valid(workdir):
    manual = (ROOT / "docs/usage.md").read_text(encoding="utf-8")
    example = re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1]
    jsonschema.validate(YAML(typ="safe").load(example), json.loads(run_cli("--schema", "config").out))
    assert lint(example).code == 0


def test_punctuation_in_comments_and_prose_does_not_count_towards_the_limit(workdir, monkeypatch):
    monkeypatch.setattr(document, "MAX_VALUES", 8)
    noise = "a, [b], - c: d, " * 20
    config = f"# {noise}\nignore:\n  - node: '{noise}'\n    reason: {'slow, ' * 20}\n"
    assert lint(config).code == 0
    assert "qnnlint.yaml:5: more than the limit" in lint(config + "soc: 60").err
