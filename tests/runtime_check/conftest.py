import getpass
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.runtime_check.support import FAKE_RUNTIME, eventually


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The temporary folder of the check's child processes."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture
def fake_runtime(tmp_path, monkeypatch):
    """Makes the worker import the fake, and returns the folder of its records."""
    if sys.platform != "linux":
        pytest.skip("looks for surviving processes in /proc")
    records = tmp_path / "records"
    records.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(FAKE_RUNTIME))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("FAKE_RUNTIME_RECORDS", str(records))
    return records


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def sshd(tmp_path):
    """A real sshd on loopback, with its own keys, port and temporary folder."""
    program = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    if not (program and shutil.which("ssh") and shutil.which("ssh-keygen")):
        pytest.skip("needs OpenSSH's server and client")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # sshd insists on it, and only its service makes it
    home, scratch = tmp_path / "sshd", tmp_path / "sshd" / "scratch"
    scratch.mkdir(parents=True)
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / key], check=True)
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
    (home / "known_hosts").write_text(f"[127.0.0.1]:{port} {(home / 'host.pub').read_text()}")
    (home / "config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {home}/host\nAuthorizedKeysFile {home}/user.pub\nPidFile none\n"
        f"StrictModes no\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
        f"SetEnv TMPDIR={scratch}\n"
    )
    server = subprocess.Popen([program, "-D", "-f", home / "config", "-E", home / "log"])
    try:
        assert eventually(lambda: _listens(port)), (home / "log").read_text()
        options = (f"Port={port}", f"IdentityFile={home}/user", f"UserKnownHostsFile={home}/known_hosts")
        options += (
            "IdentitiesOnly=yes",
            "IdentityAgent=none",
            "ControlPath=none",
            "ProxyCommand=none",
            "BatchMode=yes",
        )
        settings = {"remote": f"{getpass.getuser()}@127.0.0.1", "ssh_options": options, "remote_python": sys.executable}
        yield SimpleNamespace(settings=settings, scratch=scratch, home=home)
    finally:
        server.terminate()
        server.wait()
