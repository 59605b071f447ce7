"""A rule's module is imported only when it could speak."""

import subprocess
import sys

import pytest

from qnnlint.engine import analysis
from qnnlint.rules.prerequisites import PREREQUISITES
from qnnlint.rules.registry import own_rules
from tests.helpers import GOOD, save
from tests.rules.test_examples import RULES, all_findings

STATIC = [
    example
    for rule in RULES
    for example in (*rule.bad, *rule.good)
    if not any(flag in example.flags for flag in ("--runtime-check", "--estimate", "--reference"))
]


def test_each_module_is_named_after_its_rule():
    assert all(rule.info.id == rule_id for rule_id, rule in own_rules().items())
    assert PREREQUISITES.keys() <= own_rules().keys()


@pytest.mark.slow
@pytest.mark.parametrize("example", STATIC, ids=lambda example: example.title)
def test_no_prerequisite_hides_a_finding(workdir, monkeypatch, example):
    found = all_findings(example)
    monkeypatch.setattr(analysis, "PREREQUISITES", {})
    assert all_findings(example) == found


def test_a_plain_lint_imports_nothing_that_was_not_asked_for(workdir):
    script = "import sys; from qnnlint.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, save(GOOD)], capture_output=True, text=True, check=True)
    unasked = ("hashlib", "qnnlint.baseline", "qnnlint.rewrites", "qnnlint.rules.wrong_output", "qnnlint.schemas")
    assert set(unasked).isdisjoint(done.stdout.split())
