import socket
import sys
import time
from pathlib import Path

import pytest

from tests.helpers import GOOD
from tests.runtime_check.support import FAKE_RUNTIME, HANGS, check, conv, save_with_external_data, survivors


def python_with(folder, prelude):
    """A stand-in for the far side's Python, with a space in its path."""
    script = folder / "far python"
    script.write_text(f'#!/bin/sh\n{prelude}\nexec "{sys.executable}" "$@"\n')
    script.chmod(0o755)
    return str(script)


@pytest.mark.compiler
def test_a_model_with_external_data_is_checked_over_ssh(sshd, workdir):
    path = save_with_external_data(conv(), workdir / "a b" / "it's $(touch x); `y`.onnx")
    (sshd.home / "sitecustomize.py").write_text("import sys; sys.modules.update(onnx=None, qnnlint=None)")
    python = python_with(sshd.home, f"echo Welcome; export PYTHONPATH={sshd.home}")
    result = check(path, **sshd.settings | {"remote_python": python}, save_context="ctx.onnx")
    assert (result.runtime["outcome"], result.runtime["host"], result.errors) == ("ok", sshd.settings["remote"], ())
    assert result.runtime["outputs"][0]["cosine"] > 0.999
    assert [Path(artefact["path"]).is_file() for artefact in result.runtime["artefacts"]] == [True, True]
    assert list(sshd.scratch.iterdir()) == []


def test_the_deadline_holds_over_ssh(sshd, fake_runtime):
    prelude = f"export PYTHONPATH={FAKE_RUNTIME} FAKE_RUNTIME_RECORDS={fake_runtime} PYTHONDONTWRITEBYTECODE=1"
    result = check(HANGS, **sshd.settings | {"remote_python": python_with(sshd.home, prelude)}, timeout=3)
    assert (result.runtime["outcome"], result.runtime["phase"]) == ("timeout", "create")
    assert time.time() - (fake_runtime / "pids.json").stat().st_mtime < 3 + 2
    assert survivors(fake_runtime) == []
    assert list(sshd.scratch.iterdir()) == []


def test_a_refused_login_and_a_missing_python_are_named(sshd):
    no_python = check(GOOD, **sshd.settings | {"remote_python": "/no/such/python"})
    (sshd.home / "user.pub").write_text("")
    refused = check(GOOD, **sshd.settings)
    assert no_python.runtime["outcome"] == refused.runtime["outcome"] == "unavailable"
    assert "/no/such/python" in no_python.errors[0].message
    assert "Permission denied" in refused.errors[0].message


def test_a_silent_server_is_given_up_on(sshd):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        options = (f"Port={silent.getsockname()[1]}", *sshd.settings["ssh_options"])
        result = check(GOOD, **sshd.settings | {"ssh_options": options}, timeout=1)
    assert result.runtime["outcome"] == "unavailable"
    assert "no answer from" in result.errors[0].message


@pytest.mark.compiler
@pytest.mark.network
@pytest.mark.parametrize("over_ssh", [False, True])
@pytest.mark.slow
def test_static_minilm_passes(request, minilm, over_ssh):
    settings = request.getfixturevalue("sshd").settings if over_ssh else {}
    result = check(minilm, {"dims": {"batch_size": 1, "sequence_length": 16}}, runs=1, **settings)
    runtime = result.runtime
    assert (runtime["outcome"], result.errors) == ("ok", ())
    assert (runtime["placement"]["partitions"], runtime["placement"]["cpu_nodes"]) == (1, [])
    assert runtime["timings"]["p50_ms"] > 0
    assert runtime["outputs"][0]["cosine"] > 0.999
