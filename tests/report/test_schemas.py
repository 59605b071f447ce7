import dataclasses
import json
import subprocess
import sys
import typing
from collections.abc import Mapping

import jsonschema
import pytest

import qnnlint
from qnnlint.placement.placement import Session
from tests.helpers import GOOD, ISLAND, ROOT, run_cli, save
from tools.generate_docs import GENERATED
from tools.schemas import report_schema

RELEASED = ROOT / "tests/data/reports"
STRICT = jsonschema.Draft202012Validator(report_schema(strict=True))
OPEN_BATCH = ISLAND.replace("[1,", "[n,")


def published():
    return jsonschema.Draft202012Validator(json.loads(run_cli("--schema", "report").out))


def checked(*arguments):
    report = json.loads(run_cli(*arguments, "--format=json").out)
    STRICT.validate(report)
    published().validate(report)
    return report


@pytest.mark.parametrize("name", [name for name in GENERATED if name.endswith(".json")])
def test_schema_is_up_to_date(name):
    text = (ROOT / name).read_text(encoding="utf-8")
    assert text == GENERATED[name](), "run python -m tools.generate_docs"
    jsonschema.Draft202012Validator.check_schema(json.loads(text))


def test_lint_writes_exactly_the_keys_of_the_schema(workdir):
    results = checked(save(ISLAND), "missing.onnx", "--target=qnn-htp", "--target=qnn-gpu")["results"]
    assert any(result["errors"] for result in results)
    assert any(finding["cost"] for result in results for finding in result["findings"])


def test_comparison_and_baseline(workdir):
    run_cli(save(OPEN_BATCH, "new.onnx"), "--write-baseline=accepted.json")
    [result] = checked(save(ISLAND, "new.onnx"), "--compare", save(GOOD), "--baseline=accepted.json")["results"]
    assert result["stale_baseline"]
    assert result["comparison"]["moved_to_cpu"]
    assert result["comparison"]["new_findings"]


@pytest.mark.compiler
def test_fix_with_the_runtime_check(workdir):
    flags = ("--dim=n=1", "--fix", "--runtime-check", "--runs=2", "--save-context=compiled", "--profile=detailed")
    [result] = checked(save(OPEN_BATCH), *flags, "--reference", save(ISLAND, "float.onnx"))["results"]
    fixes, runtime = result["fixes"], result["runtime"]
    assert all((fixes["applied"], fixes["verified"]["target_error"], fixes["before"]))
    assert all((runtime["timings"], runtime["outputs"][0]["total"], runtime["profile"], runtime["artefacts"]))


def test_every_record_of_the_runtime_check_has_its_keys_in_the_schema():
    """Some are written only when the runtime misbehaves."""
    from qnnlint.runtime_check import observations

    records = {
        observations.Culprit: qnnlint.CulpritNodes,
        observations.Difference: qnnlint.Misprediction,
        observations.Divergence: qnnlint.FirstWrongNode,
        observations.NodeCost: qnnlint.ProfiledOp,
    }
    for record, described in records.items():
        assert set(record._fields) == set(described.__annotations__)


def test_a_new_key_or_word_passes_only_the_published_schema(workdir):
    for key in ("novel", "severity"):
        report = checked(save(ISLAND))
        report["results"][0]["findings"][0][key] = "novel"
        assert published().is_valid(report)
        assert not STRICT.is_valid(report)
    del report["results"][0]["findings"][0]["rule"]
    assert not published().is_valid(report)


def test_reports_of_earlier_releases_stay_valid():
    reports = sorted(RELEASED.glob("*.json"))
    assert reports
    for path in reports:
        published().validate(json.loads(path.read_text(encoding="utf-8")))


def test_typed_objects_are_plain_mappings(workdir):
    comparison = qnnlint.lint(save(ISLAND, "new.onnx"), compare=save(GOOD)).comparison
    assert isinstance(comparison, Mapping)
    assert json.loads(json.dumps(comparison))["after"]["cpu_nodes"] == comparison["after"]["cpu_nodes"] == 1


def test_every_type_in_a_result_is_exported():
    names = {name: getattr(qnnlint, name) for name in qnnlint.__all__} | {"Session": Session}
    seen, pending = set(), [qnnlint.Result]
    while pending:
        hint = pending.pop()
        pending += typing.get_args(hint)
        if isinstance(hint, type) and hint.__module__.startswith("qnnlint") and hint not in seen:
            seen.add(hint)
            if hint is not qnnlint.Placement and (dataclasses.is_dataclass(hint) or issubclass(hint, dict)):
                pending += typing.get_type_hints(hint, {**names, **vars(sys.modules[hint.__module__])}).values()
    assert qnnlint.ProfiledOp in seen
    assert [hint for hint in seen if getattr(qnnlint, hint.__name__, None) is not hint] == []


def test_the_plain_lint_imports_no_schema(workdir):
    script = "import sys, qnnlint.cli; qnnlint.cli.main(sys.argv[1:]); print(*sys.modules, file=sys.stderr)"
    run = subprocess.run([sys.executable, "-c", script, save(ISLAND), "--format=json"], capture_output=True, text=True)
    assert "qnnlint.report.json" in run.stderr.split()
    assert not {"pydantic", "jsonschema", "qnnlint.schemas"} & set(run.stderr.split())
