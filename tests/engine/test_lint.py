import dataclasses
import sys

import pytest

import qnnlint
from qnnlint.rules.registry import registry
from tests.helpers import GOOD, ISLAND, lint_text, parse, run_cli, save


def test_result_mirrors_the_json(workdir):
    result, (reported,) = qnnlint.lint(save(ISLAND)), run_cli("model.onnx", "--format", "json").results
    assert all(hasattr(result, key) for key in reported)
    assert all(hasattr(result.findings[0], key) for key in reported["findings"][0])
    assert result.findings[0].fingerprint == reported["findings"][0]["fingerprint"]
    assert result.placement.cpu_nodes[0].name == "island"
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.path = "other"


def test_model_in_memory_is_not_changed():
    model = parse(ISLAND.replace("[1,", "[batch,"))
    before = model.SerializeToString()
    assert qnnlint.lint(model, dims={"batch": 1}).placement.partitions == 2
    assert model.SerializeToString() == before


def test_unreadable_model_is_a_result_and_wrong_arguments_raise(workdir):
    assert qnnlint.lint("absent.onnx").errors[0].message == "no such file"
    with pytest.raises(qnnlint.UsageError, match="unknown target"):
        qnnlint.lint(parse(GOOD), "tpu")


def test_every_public_name_resolves():
    assert [name for name in qnnlint.__all__ if not getattr(qnnlint, name, None)] == []


def test_costliest_finding_comes_first():
    result = lint_text("""
        model (float[1,8] small, float[64,512] large) => (float[1,8] y, float[64,512] z) {
            y = Hardmax(small)
            a = Sigmoid(large)
            b = Softsign(a)
            z = Tanh(b)
        }""")
    assert [finding.message.split()[0] for finding in result.findings[:2]] == ["Softsign", "Hardmax"]
    assert result.findings[0].cost.crossing_bytes == 2 * 64 * 512 * 4


def test_layers_are_grouped():
    layers = "".join(f'["/enc/layer.{n}/attn/Hardmax"] h{n} = Hardmax(x{n}) x{n + 1} = Tanh(h{n})\n' for n in range(12))
    (finding,) = lint_text(f"m (float[1,8] x0) => (float[1,8] x12) {{ {layers} }}", select="unsupported-op").findings
    assert (finding.module, finding.occurrences, len(finding.nodes)) == ("enc.layer.*.attn", 12, 12)


PLUG_IN = """
from qnnlint import Rule, RuleInfo

def check(ctx):
    raise KeyError("oops")

RULE = Rule(RuleInfo("a-broken-rule", "note", "source", "s", "w", "w", "r", "p", (), ()), check)
"""


@pytest.fixture
def broken_plug_ins(workdir, monkeypatch):
    (workdir / "broken_rule.py").write_text(PLUG_IN)
    (workdir / "broken-1.dist-info").mkdir()
    (workdir / "broken-1.dist-info/METADATA").write_text("Name: broken\nVersion: 1\n")
    points = "[qnnlint.rules]\nraises = broken_rule:RULE\nmissing = no_such_module:RULE\n"
    (workdir / "broken-1.dist-info/entry_points.txt").write_text(points)
    monkeypatch.syspath_prepend(workdir)
    registry.cache_clear()
    yield
    registry.cache_clear()
    sys.modules.pop("broken_rule", None)


def test_a_broken_rule_is_reported_and_does_not_silence_the_others(broken_plug_ins):
    run = run_cli(save(ISLAND))
    assert run.code == 2
    assert "internal error in rule a-broken-rule: KeyError" in run.err
    assert "cannot load the rule plug-in 'missing'" in run.err
    assert "warning[unsupported-op]" in run.out
