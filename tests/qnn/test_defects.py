"""The examples of every declared defect are its tests, of the lint and on the real runtime."""

import re

import pytest

from qnnlint.qnn.catalogue import DEFECTS
from qnnlint.rewrites.catalogue import BY_ID
from qnnlint.rules.registry import own_rules
from qnnlint.target import MEASURED_RUNTIME
from tools import defects

each_defect = pytest.mark.parametrize("defect", DEFECTS.values(), ids=DEFECTS)


def reported(defect, example):
    release = (defect.since or "2.3.0") if defect.fixed_in else None
    result = defects.lint(example, defects.build(example)[0], release, defect.backends[0])
    assert not result.errors
    return [finding for finding in result.findings if finding.cause == defect.id]


@each_defect
def test_only_the_bad_example_is_reported(defect):
    (finding, *_) = reported(defect, defect.examples.bad)
    assert finding.rule == defect.rule
    assert (f"fixed in {defect.fixed_in}" in finding.help) == bool(defect.fixed_in)
    assert reported(defect, defect.examples.good) == []


@each_defect
def test_declaration(defect):
    assert re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)+", defect.id)
    assert defect.rule in own_rules()
    assert defect.condition.endswith(".")
    assert set(defect.rewrites) <= set(BY_ID)
    assert not defect.message.endswith(".")


@pytest.mark.compiler
@each_defect
def test_on_the_runtime(defect, simulator):
    assert defects.discrepancies(defect, MEASURED_RUNTIME, simulator) == []
