import copy
import json
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ISLAND, ROOT, save
from tools.equivalence.corpus import save_jobs
from tools.equivalence.differences import between

FINDINGS = [{"rule": "a-rule", "fingerprint": name, "message": name, "nodes": ["x", "y"]} for name in ("one", "two")]
ANSWER = {
    "exit": 1,
    "report": {"results": [{"ignored": 0, "findings": FINDINGS}]},
    "files": {"fixed.onnx": {"sha256": "0", "nodes": ["y = Relu(x)"]}},
}


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda answer, result: result["findings"].reverse(), "order of findings"),
        (lambda answer, result: result["findings"].pop(), "fingerprint lost: a-rule"),
        (lambda answer, result: result["findings"][0].update(message=""), "results.findings.message of a-rule"),
        (
            lambda answer, result: result["findings"][0]["nodes"].reverse(),
            "results.findings.nodes of a-rule: order only",
        ),
        (lambda answer, result: result.pop("ignored"), "results.ignored: key lost"),
        (lambda answer, result: answer.update(exit=0), "exit code"),
        (lambda answer, result: answer.pop("files"), "files written"),
        (lambda answer, result: answer["files"]["fixed.onnx"]["nodes"].clear(), "fixed model: nodes"),
        (
            lambda answer, result: answer["files"]["fixed.onnx"].update(sha256="1"),
            "fixed model: same nodes, other bytes",
        ),
    ],
)
def test_each_change_is_one_kind_of_difference(change, kind):
    changed = copy.deepcopy(ANSWER)
    change(changed, changed["report"]["results"][0])
    assert [(found.kind, found.is_new_key) for found in between(ANSWER, changed)] == [(kind, False)]


def test_two_checkouts(workdir):
    """The other checkout words one message differently, and writes one more key."""
    shutil.copytree(ROOT / "qnnlint", workdir / "other/qnnlint", ignore=shutil.ignore_patterns("__pycache__"))
    edits = (
        ("rules/unsupported_op.py", "falls back to the CPU", "stays"),
        ("report/json.py", '"tool":', '"x": 0, "tool":'),
    )
    for name, old, new in edits:
        path = workdir / "other/qnnlint" / name
        path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    save(ISLAND, "corpus/island.onnx")
    save_jobs(workdir / "corpus", [["island.onnx"], ["island.onnx", "--fix"]])
    command = [sys.executable, "-m", "tools.equivalence", "compare", workdir / "corpus", ROOT]
    run = subprocess.run([*command, "--candidate", workdir / "other"], cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 1, run.stderr
    assert run.stdout.startswith("results.findings.message of unsupported-op: 1\n")
    assert run.stdout.endswith("new keys: x\n1 of 2 runs agree (1 models; 1 runs of --fix)\n")
    [cache] = (workdir / "corpus").glob("answers-*")
    fixed = json.loads(cache.read_text(encoding="utf-8").splitlines()[1].split("\t")[1])
    assert fixed["report"]["results"][0]["fixes"]["applied"]
