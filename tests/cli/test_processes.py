"""One failure costs one model, and nothing outlives the run."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import GOOD, ISLAND, run_cli, save

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs forks, named pipes and signals")

KILLS_A_WORKER = """
import os, signal
from qnnlint.cli import workers
lint_targets = workers.lint_targets
workers.lint_targets = lambda path, *rest: (
    os.kill(os.getpid(), signal.SIGKILL) if "fatal" in path else lint_targets(path, *rest)
)"""
PAUSES_A_FIX = """
import time
from qnnlint.fix.loop import Fixer
Fixer.fix = lambda *_, **__: print("paused", flush=True) or time.sleep(300)"""


@contextlib.contextmanager
def started(*words, prelude=""):
    """The command in a process group of its own, which is ended whatever the test finds."""
    command = [sys.executable, "-c", f"{prelude}\nfrom qnnlint.cli import run\nrun()", *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def hidden():
    return list(Path().glob(".qnnlint-*"))


def test_a_killed_worker_costs_one_model(workdir):
    fatal = ["00-fatal.onnx", "01-fatal.onnx", "20-fatal.onnx", "39-fatal.onnx"]
    for name in [*fatal, *(f"{number:02}.onnx" for number in range(40))]:
        save(ISLAND, name)
    with started(".", "--jobs=2", "--format=json", prelude=KILLS_A_WORKER) as process:
        results = json.loads(process.communicate()[0])["results"]
    assert process.returncode == 2
    lost = {result["path"]: result["errors"][0]["message"] for result in results if result["errors"]}
    assert lost == dict.fromkeys(fatal, "the process that was linting it died of SIGKILL")
    assert sum(bool(result["findings"]) for result in results) == 40


@pytest.mark.parametrize(("name", "status"), [("SIGTERM", -15), ("SIGKILL", -9), ("SIGINT", 130)])
def test_workers_end_with_the_run(workdir, name, status):
    for model in "ab":
        os.mkfifo(model)
    prelude = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"  # a background job ignores it
    with started("a", "b", "--jobs=2", prelude=prelude) as process, Path("a").open("wb"), Path("b").open("wb"):
        process.send_signal(getattr(signal, name))  # each worker is now waiting for its model's bytes
        process.communicate(timeout=20)  # which ends only when no process holds standard output
    assert process.returncode == status


def test_a_terminated_fix_removes_its_drafts(workdir):
    with started(save(ISLAND), "--fix", prelude=PAUSES_A_FIX) as process:
        assert process.stdout.readline() == "paused\n"
        assert hidden()
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    assert not hidden()


def test_the_next_run_sweeps_a_killed_fix_and_nothing_else(workdir):
    own = save(GOOD, ".qnnlint-archived/draft-1.onnx").parent
    with started(save(ISLAND), "--fix", prelude=PAUSES_A_FIX) as process:
        assert process.stdout.readline() == "paused\n"
        assert run_cli(save(GOOD, "other.onnx"), "--fix").code == 0
        assert len(hidden()) == 2
        process.kill()
        process.wait()
    assert run_cli("model.onnx", "--fix").code == 0
    assert hidden() == [own]


def test_a_report_that_cannot_be_written_costs_no_other(workdir):
    run = run_cli(save(ISLAND), "--output=model.onnx/report.txt", "--report=json=report.json")
    assert run.code == 2
    assert "cannot write model.onnx/report.txt" in run.err
    assert json.loads(Path("report.json").read_text())["results"][0]["findings"]
