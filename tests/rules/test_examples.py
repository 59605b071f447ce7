"""Every example in a rule's documentation is a test, run through the command line."""

import re
import shlex
from pathlib import Path

import pytest

from qnnlint.rules.causes import possible_causes
from qnnlint.rules.registry import own_rules
from tests.helpers import run_cli, save

RULES = [rule.info for rule in own_rules().values()]


def examples(kind):
    return [
        pytest.param(
            rule,
            example,
            id=f"{rule.id}: {example.title}",
            marks=[pytest.mark.compiler] if re.search("--runtime-check|--estimate", example.flags) else [],
        )
        for rule in RULES
        for example in getattr(rule, kind)
    ]


def all_findings(example, *flags):
    for name, content in example.files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        save(content, name) if name.endswith(".onnx") else Path(name).write_text(content)
    run = run_cli(save(example.model), *shlex.split(example.flags), *flags, "--format", "json")
    assert run.code != 2, run.err
    return [finding for result in run.results for finding in result["findings"]]


def findings(rule, example):
    return [finding for finding in all_findings(example, "--extend-select", rule.id) if finding["rule"] == rule.id]


@pytest.mark.parametrize(("rule", "example"), examples("bad"))
def test_bad_example_is_reported(workdir, rule, example):
    found = findings(rule, example)
    assert found
    for finding in found:
        assert finding["help"]
        assert finding["cause"] in possible_causes(rule)
        for text in (finding["message"], finding["help"]):
            assert not text.endswith(".")
            assert not re.match(r"(The|A|An|This|Use|Set) ", text)


@pytest.mark.parametrize(("rule", "example"), examples("good"))
def test_good_example_is_not(workdir, rule, example):
    assert findings(rule, example) == []


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.id)
def test_rule_is_documented(rule):
    assert re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)+", rule.id)
    assert all([rule.bad, rule.good, rule.what, rule.why, rule.remedy, rule.proof])
    assert not rule.summary.endswith(".")
