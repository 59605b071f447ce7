"""Causes are declared, reported, ignored and explained."""

import ast
import json
import re
from pathlib import Path

import pytest

import qnnlint
from qnnlint.analysis.speed.patterns import PATTERNS
from qnnlint.qnn.catalogue import DEFECTS
from qnnlint.rules.causes import causes_of
from qnnlint.rules.registry import own_rules
from tests.helpers import ROOT, run_cli, save

CAUSES = {rule_id: causes_of(rule.info) for rule_id, rule in own_rules().items()}
# Softsign has no builder, and the Transpose has too high a rank.
TWO_CAUSES = """
model (float[1,8] x, float[2,3,2,3,2,3] z) => (float[1,8] y, float[3,2,3,2,3,2] w) {
    [sign] y = Softsign(x)
    [turn] w = Transpose<perm = [5, 4, 3, 2, 1, 0]>(z)
}"""


def causes(*flags):
    run = run_cli(save(TWO_CAUSES), "--format=json", *flags)
    assert run.code != 2, run.err
    return sorted(finding["cause"] for finding in run.results[0]["findings"])


def configured(text):
    Path("qnnlint.yaml").write_text(text)
    return run_cli(save(TWO_CAUSES), "--format=json")


def test_ids_are_kebab_case_with_a_summary():
    for cause, summary in (pair for declared in CAUSES.values() for pair in declared.items()):
        assert re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", cause)
        assert summary
        assert summary.endswith(".") == (cause in DEFECTS or cause in PATTERNS)


def test_every_cause_in_the_source_is_declared():
    declared = {cause for of_rule in CAUSES.values() for cause in of_rule}
    written = set()
    for path in (ROOT / "qnnlint").rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_bytes())):
            name = getattr(call.func, "id", "") if isinstance(call, ast.Call) else ""
            if name in ("Diagnostic", "Flaw", "Refusal"):
                given = {keyword.arg: keyword.value for keyword in call.keywords}
                cause = given.get("defect") or given.get("cause") or (call.args[:1] if name == "Refusal" else [])
                for value in cause if isinstance(cause, list) else [cause]:
                    options = (value.body, value.orelse) if isinstance(value, ast.IfExp) else (value,)
                    written |= {option.value for option in options if isinstance(option, ast.Constant)}
    assert {"rank", "large-result", "unknown-key"} <= written
    assert written - declared == set(), "declare these in the rule's `causes`, or in rules/shared/refusal_causes.py"


@pytest.mark.parametrize("name", ["rank", "unsupported-op/rank", "Unsupported_Op/RANK", "dtype,rank"])
def test_ignoring_one_cause_keeps_the_others(workdir, name):
    assert causes() == ["no-builder", "rank"]
    assert causes("--ignore", name) == ["no-builder"]
    result = qnnlint.lint("model.onnx", ignore=name)
    assert ([finding.cause for finding in result.findings], result.ignored) == (["no-builder"], 1)


def test_a_cause_of_another_rule_hides_nothing(workdir):
    assert causes("--ignore=session-failure/rank") == ["no-builder", "rank"]


def test_a_bare_id_means_the_rule_where_there_is_one(workdir):
    assert "invalid-scale" in CAUSES["session-failure"]
    assert run_cli("--explain", "invalid-scale").out.count("\n# ") == 0
    assert run_cli("--explain", "invalid-scale").out.startswith("# invalid-scale\n")


@pytest.mark.parametrize(
    ("entry", "left"),
    [
        ("rank", ["no-builder"]),
        ("{cause: rank, reason: r}", ["no-builder"]),
        ("{rule: unsupported-op/rank, reason: r}", ["no-builder"]),
        ("{rule: unsupported-op, cause: [rank, no-builder], reason: r}", []),
        ("{cause: rank, node: turn, reason: r}", ["no-builder"]),
        ("{cause: rank, node: sign, reason: r}", ["no-builder", "rank"]),
        ("{rule: session-failure, cause: rank, reason: r}", ["no-builder", "rank"]),
    ],
)
def test_configuration(workdir, entry, left):
    assert sorted(finding["cause"] for finding in configured(f"ignore: [{entry}]").results[0]["findings"]) == left


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--ignore=no-bilder"], "did you mean 'no-builder'"),
        (["--ignore=unsuported-op/rank"], "did you mean 'unsupported-op/rank'"),
        (["--ignore=unsupported-op/rnak"], "has no cause 'rnak' (see --explain unsupported-op); did you mean 'rank'"),
        (["--ignore=fp16-underflow/large-result"], "did you mean 'fp16-overflow/large-result'"),
        (["--explain=large-reslt"], "did you mean 'large-result'"),
        (["--select=large-result"], "select fp16-overflow"),
    ],
)
def test_mistakes(workdir, flags, said):
    run = run_cli(save(TWO_CAUSES), *flags)
    assert run.code == 2
    assert said in run.err


def test_a_mistake_in_the_configuration_has_its_line(workdir):
    run = configured("ignore:\n  - rule: fp16-overflow\n    cause: rank\n    reason: r")
    assert "qnnlint.yaml:3: unknown cause 'rank' of fp16-overflow" in run.err


def test_every_cause_is_explained_and_listed():
    listed = json.loads(run_cli("--list-rules", "--format=json").out)
    assert {row["rule"]: row["causes"] for row in listed if row["rule"] in CAUSES} == CAUSES
    names = [f"{rule_id}/{cause}" for rule_id, declared in CAUSES.items() for cause in declared]
    manual = run_cli("--explain", ",".join(names)).out
    assert len(re.findall(r"^# \S+$", manual, re.MULTILINE)) == len(names)
    assert "An operand's rank is not accepted." in run_cli("--explain", "rank").out


def test_reports_show_the_cause(workdir):
    path = save(TWO_CAUSES)
    assert "cause: unsupported-op/rank" in run_cli(path).out
    assert "unsupported-op/rank" in run_cli(path, "--format=html").out
    [run] = json.loads(run_cli(path, "--format=sarif").out)["runs"]
    assert sorted(result["properties"]["cause"] for result in run["results"]) == ["no-builder", "rank"]


def test_fix_leaves_an_ignored_cause_alone(workdir):
    [result] = run_cli(save(TWO_CAUSES), "--fix", "--ignore=rank", "--format=json").results
    assert [node for fix in result["fixes"]["applied"] for node in fix["nodes"]] == ["sign"]


def test_every_defect_is_explained_whole_and_stands_in_its_rules_table():
    pages = run_cli("--explain", ",".join(f"{defect.rule}/{defect.id}" for defect in DEFECTS.values())).out
    for defect, page in zip(DEFECTS.values(), re.split(r"^# (?=\S+$)", pages, flags=re.MULTILINE)[1:], strict=True):
        held = (defect.condition, defect.chips.words, defect.since, defect.fixed_in, *defect.rewrites, *defect.op_types)
        assert all(part in page for part in (*held, str(defect.examples.bad), str(defect.examples.good)))
        assert "$" not in page
    tables = {rule: run_cli("--explain", rule).out for rule in {defect.rule for defect in DEFECTS.values()}}
    assert all(f"| `{defect.id}` |" in tables[defect.rule] for defect in DEFECTS.values())
