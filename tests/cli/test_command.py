import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from qnnlint.rules.registry import registry
from qnnlint.target import CHIPS
from tests.helpers import GOOD, ISLAND, run_cli, save

QNNLINT = [sys.executable, "-m", "qnnlint"]
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs a POSIX system")


@pytest.mark.parametrize("output_format", ["text", "JSON", "sarif", "github", "gitlab", "markdown", "html"])
def test_exit_codes_are_the_same_in_every_format(workdir, output_format):
    good, bad = save(GOOD, "good.onnx"), save(ISLAND, "bad.onnx")
    runs = [[good], [good, bad], [bad, "--fail-on", "error"], [bad, "absent.onnx", "--fail-on", "never"]]
    assert [run_cli(*words, "--format", output_format).code for words in runs] == [0, 1, 0, 2]


def test_rule_selection(workdir):
    save(ISLAND)
    assert run_cli("model.onnx", "--ignore", "Unsupported-Op").code == 0
    assert run_cli("model.onnx", "--select", "dynamic-shape,qdq-on-gpu").code == 0
    assert run_cli("model.onnx", "--select", "all").code == 1


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--traget", "qnn-gpu"], "did you mean '--target'?"),
        (["--target", "qnn-gup"], "did you mean 'qnn-gpu'?"),
        (["--soc", "SM8651"], "unknown chip"),
        (["--select", "dynamic-shapes"], "did you mean 'dynamic-shape'?"),
        (["--select", ""], "at least one rule"),
        (["--dim", "batch"], "NAME=N"),
        (["--dim", "batch=-1"], "whole number"),
        (["--ep-option", "burst"], "KEY=VALUE"),
        (["--runtime-version", "latest"], "X.Y.Z"),
        (["--input-range", "5:1"], "LOW:HIGH"),
        (["--report", "pdf=a"], "unknown format"),
        (["--jobs", "0"], "1 or more"),
        (["--config", "absent.yaml"], "no such file"),
        (["--output", "model.onnx"], "will not write"),
        (["--write-baseline", "model.onnx"], "will not write"),
        (["--output", "a", "--report", "json=a"], "will not write"),
    ],
)
def test_wrong_usage(workdir, flags, said):
    before = save(GOOD).read_bytes()
    run = run_cli("model.onnx", *flags)
    assert (run.code, run.out, len(run.err.splitlines())) == (2, "", 1)
    assert said in run.err
    assert Path("model.onnx").read_bytes() == before


def test_several_reports_from_one_run(workdir):
    run = run_cli(save(ISLAND), "--report", "json=out/a.json", "--report", "sarif=b.sarif")
    assert "warning[unsupported-op]" in run.out
    fingerprint = json.loads(Path("out/a.json").read_text())["results"][0]["findings"][0]["fingerprint"]
    assert fingerprint in Path("b.sarif").read_text()


def test_one_result_for_each_target_and_chip(workdir):
    run = run_cli(
        save(GOOD), "--target=qnn-npu", "--target=qnn-gpu", "--soc=X-Elite", "--soc=60", "--soc=57", "--format=json"
    )
    pairs = [(result["target"]["name"], result["target"]["soc"]) for result in run.results]
    assert pairs == [("qnn-htp", 60), ("qnn-htp", 57), ("qnn-gpu", 60), ("qnn-gpu", 57)]


def test_folder_gives_the_same_output_however_many_jobs(workdir):
    for number in range(40):
        save(ISLAND if number % 3 else GOOD, f"models/{number % 4}/m{number}.{'ONNX' if number == 7 else 'onnx'}")
    Path("models/1/wrong.onnx").touch()
    Path("models/config.json").write_text("{}")
    save(ISLAND, "models/.venv/hidden.onnx")
    one, three = (
        subprocess.run([*QNNLINT, "models", "--jobs", jobs], capture_output=True, text=True, check=False)
        for jobs in "13"
    )
    assert (one.returncode, one.stdout, one.stderr) == (three.returncode, three.stdout, three.stderr)
    assert one.stdout.splitlines()[-1] == "41 models: 26 warnings, 1 not checked"


def test_folder_without_models(workdir):
    run = run_cli(".")
    assert run.code == 2
    assert "holds no ONNX model" in run.err


def imported_by(*arguments):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", *QNNLINT[1:], *arguments], capture_output=True, check=True
    )
    return {line.rpartition("|")[2].strip() for line in run.stderr.decode().splitlines()}


@pytest.mark.parametrize("flag", ["--version", "--help"])
def test_help_and_version_do_not_import_onnx(flag):
    imported = imported_by(flag)
    assert "argparse" in imported
    assert not imported & {"onnx", "numpy", "rich"}


def test_a_plain_lint_imports_nothing_it_does_not_need(workdir):
    assert not imported_by(save(GOOD)) & {"onnxruntime", "onnx_ir", "onnx.reference", "rich", "ruamel.yaml", "sarif_om"}


def test_linting_writes_nothing_and_opens_no_socket(workdir):
    audited = """
import os, sys
def audit(event, details):
    if event.startswith(("socket.", "subprocess.")) or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)):
        os._exit(99)
sys.addaudithook(audit)
from qnnlint.cli import run
run()"""
    command = [sys.executable, "-B", "-c", audited, save(ISLAND), "--scan-weights", "--select=all", "--format=sarif"]
    assert subprocess.run(command, capture_output=True, check=False).returncode == 1
    assert subprocess.run([*command, "--output=x"], capture_output=True, check=False).returncode == 99


@pytest.mark.parametrize("colour", ["never", "always"])
def test_closed_pipe_is_quiet_and_keeps_the_status(workdir, colour):
    reader, writer = os.pipe()
    os.close(reader)
    run = subprocess.run([*QNNLINT, save(GOOD), "--color", colour], stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (run.returncode, run.stderr) == (0, b"")


def test_narrow_output_encoding(workdir):
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    run = subprocess.run([*QNNLINT, save(GOOD, "模型.onnx")], capture_output=True, env=environment, check=True)
    assert run.stdout.splitlines()[-1].startswith(rb"\u6a21\u578b.onnx on qnn-htp")


@posix_only
def test_progress_and_colour_on_a_terminal(workdir):
    import pty

    for name in "ab":
        save(ISLAND, f"{name}.onnx")
    ours, theirs = pty.openpty()
    subprocess.run([*QNNLINT, "."], stdout=theirs, stderr=theirs, env={**os.environ, "TERM": "xterm"}, check=False)
    shown = os.read(ours, 65536).decode()
    os.close(ours)
    os.close(theirs)
    assert "linted 1 of 2 models" in shown
    assert "\x1b[1;33mwarning[unsupported-op]" in shown


def test_no_color(workdir, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[" in run_cli(save(ISLAND)).out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in run_cli("model.onnx").out


def test_listings():
    assert [line.split()[0] for line in run_cli("--list-rules").out.splitlines()[1:]] == list(registry().rules)
    assert [row["soc"] for row in json.loads(run_cli("--list-socs", "--format", "json").out)] == sorted(CHIPS)
    assert "## Evidence" in run_cli("--explain", "QDQ-on-GPU").out
    assert "did you mean 'qdq-on-gpu'" in run_cli("--explain", "qdq-gpu").err


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(("typed", "offered"), [("--runtime-v", "--runtime-version"), ("--soc x-e", "x-elite")])
def test_completion_in_bash(workdir, typed, offered):
    Path("completion").write_text(run_cli("--completion", "bash").out)
    script = f"""source completion; COMP_WORDS=(qnnlint {typed}); COMP_CWORD={len(typed.split())}
        $(complete -p qnnlint | sed -E 's/.*-F (\\S+).*/\\1/'); echo "${{COMPREPLY[@]}}" """
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True).stdout.split() == [
        offered
    ]
