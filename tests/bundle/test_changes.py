"""Each change to a compiled bundle, against the plain lint and against the real GenAI."""

from pathlib import Path

import numpy as np
import pytest

import qnnlint
from tests.bundle import build
from tests.bundle.changes import CASES, CHANGES, DIFFERS, FAILS, SAME, setting

pytestmark = pytest.mark.compiler


def loud(results):
    return [finding.cause for result in results for finding in result.findings if finding.severity != "note"]


@pytest.mark.parametrize(("name", "family"), CASES)
def test_the_lint_names_the_cause(copy_of, name, family):
    change = CHANGES[name]
    change.apply(Path(copy_of(family)), family == "npu")
    results = qnnlint.lint_bundle("llm")
    assert [result.errors for result in results if result.errors] == []
    assert change.cause in loud(results) if change.cause else loud(results) == []


@pytest.mark.parametrize("name", CHANGES)
def test_genai_confirms_the_label(copy_of, built, name):
    change = CHANGES[name]
    family = change.families[-1]
    change.apply(Path(copy_of(family)), family == "npu")
    reference = None if change.genai == FAILS else built("source")
    config = qnnlint.lint_bundle("llm", runtime_check=True, reference=reference, select="failed-generation")[-1]
    assert not config.errors
    assert loud([config]) == {FAILS: ["generation-stops"], DIFFERS: ["generation-differs"], SAME: []}[change.genai]
    assert len(config.runtime["outputs"]) == (0 if change.genai == FAILS else 5)


def test_a_text_beyond_the_fixed_cache_goes_wrong(copy_of):
    setting("model/context_length", 64, "search/max_length", 64)(copy_of("npu"))
    build.build(Path("reference"), rotary=64)
    setting("model/context_length", 64, "search/max_length", 64)("reference")
    np.save("long.npy", np.arange(1, 45)[None])
    results = qnnlint.lint_bundle("llm", runtime_check={"inputs": "long.npy"}, reference="reference")
    assert loud(results[:-1]) == []
    assert sorted(loud(results)) in (["cache-length", "generation-stops"], ["cache-length", "generation-differs"])


def test_a_short_rotary_table_inside_a_binary_shows_only_when_it_runs(copy_of):
    CHANGES["short-rotary"].apply(Path(copy_of("npu")), True)
    assert loud(qnnlint.lint_bundle("llm", runtime_check=True)) == ["generation-stops"]
