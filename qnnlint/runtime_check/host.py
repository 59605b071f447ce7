"""The machine that runs the sessions, this one or another: a supervisor at the end of a pipe."""

from __future__ import annotations

import contextlib
import io
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from collections.abc import Callable, Iterator, Sequence
from importlib import resources
from typing import IO, Any, TypeVar

from qnnlint.errors import QnnlintError
from qnnlint.runtime_check import far_side
from qnnlint.runtime_check.far_side.supervisor import CHUNK_BYTES, GREETING, WORKER, frame
from qnnlint.runtime_check.settings import RuntimeSettings

T = TypeVar("T")
_LEAST_PATIENCE, _MOST_PATIENCE = 5.0, 60.0  # seconds of silence from the network
_LOCAL_PATIENCE = 60.0
_KILL_SECONDS = 1.5  # the supervisor's time to end a worker and say so
_SSH_FAILED = 255
_NO_ROOM = re.compile("No space left on device|Disk quota exceeded|File too large|not enough space on the disk")
_PROBE_BYTES = 1 << 16


class HostError(QnnlintError):
    """The supervisor cannot be reached, has gone, or does not answer."""


def _worker_archive() -> bytes:
    """The far side's modules, as a zip application that needs no qnnlint where it runs."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("__main__.py", "from far_side.worker import main\nmain()\n")
        for module in resources.files(far_side).iterdir():
            if module.name.endswith(".py"):
                archive.writestr(f"far_side/{module.name}", module.read_bytes())
    return content.getvalue()


class Host:
    def __init__(self, command: Sequence[str], remote: str | None, patience: float) -> None:
        self.remote = remote
        self._program = command[0]
        self._patience = patience
        self._numbers = itertools.count(1)
        self._folder = ""
        self._silent = False
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as the process)
        # Room is set aside now, since the complaint may be that the disk is full.
        os.write(self._complaints.fileno(), b" " * 1024)
        os.lseek(self._complaints.fileno(), 0, os.SEEK_SET)
        # ssh stays in the terminal's session, where it can ask for a password.
        self._process = subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._complaints,
            start_new_session=remote is None,
        )
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        self._requests, self._replies = self._process.stdin, self._process.stdout

    @property
    def exit_code(self) -> int | None:
        return self._process.returncode

    def greet(self, supervisor: bytes) -> None:
        self._write(supervisor)
        self._within(self._patience, self._skip_to_greeting)
        self._folder = self._receive(self._patience)["folder"]
        self.put(WORKER, _worker_archive())

    def new_folder(self) -> str:
        """A name in the scratch folder that nothing uses yet."""
        return str(next(self._numbers))

    def path(self, name: str) -> str:
        """Where a name in the scratch folder lies, for the worker."""
        return f"{self._folder}/{name}"

    def put(self, name: str, content: bytes | IO[bytes]) -> str:
        """Store a file in the scratch folder, and return its path there."""
        source = io.BytesIO(content) if isinstance(content, bytes) else content
        size = source.seek(0, os.SEEK_END)
        source.seek(0)
        self._write(frame({"do": "put", "name": name, "size": size}))
        for start in range(0, size, CHUNK_BYTES):
            self._write(source.read(min(CHUNK_BYTES, size - start)))
        # Megabytes may still be on their way, in ssh's buffers.
        if error := self._receive(_MOST_PATIENCE if size > CHUNK_BYTES else self._patience)["error"]:
            self._refuse_if_full(error)
            raise HostError(f"cannot store a file on {self.remote or 'this machine'}: {error}")
        return self.path(name)

    def get(self, name: str, sink: IO[bytes]) -> None:
        self._write(frame({"do": "get", "name": name}))
        size = self._receive(self._patience)["size"]
        for start in range(0, size, CHUNK_BYTES):
            sink.write(self._read(min(CHUNK_BYTES, size - start), self._patience))

    def read(self, name: str) -> bytes:
        sink = io.BytesIO()
        self.get(name, sink)
        return sink.getvalue()

    def remove(self, folder: str) -> None:
        self._write(frame({"do": "remove", "name": folder}))

    def run(self, folder: str, job: dict[str, Any], timeout: float, limit: float | None) -> Iterator[dict[str, Any]]:
        """A worker's events; the last holds its `ending`. `timeout` is for each phase, `limit` for all together."""
        self._write(frame({"do": "run", "name": folder, "job": job, "timeout": timeout, "limit": limit}))
        event: dict[str, Any] = {}
        while "ending" not in event:
            event = self._receive(min(timeout, timeout if limit is None else limit) + self._patience)
            self._refuse_if_full(event.get("message", ""))
            if "ending" in event:
                # With no room a worker cannot even say what stopped it, and would be taken to have crashed.
                self.put("probe", os.urandom(_PROBE_BYTES))
            yield event

    def _refuse_if_full(self, complaint: str) -> None:
        """A full disk is the machine's fault, and must not become a finding about the model."""
        if found := _NO_ROOM.search(complaint):
            where = f"on {self.remote}" if self.remote else tempfile.gettempdir()
            raise HostError(f"no room in the temporary folder {where}: {found[0].lower()}; free it, or set TMPDIR")

    def close(self) -> None:
        """The end of its input tells the supervisor to kill its worker and remove its folder."""
        if self._silent:
            self._process.terminate()  # first, since Windows cannot close a pipe while a thread waits on it
        self._requests.close()
        self._replies.close()
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_KILL_SECONDS if self._silent else self._patience)
        finally:
            if self.remote:  # a local supervisor is left to finish cleaning up
                self._process.kill()
                self._process.wait()
            self._complaints.close()

    def _within(self, seconds: float, action: Callable[[], T]) -> T:
        """Do blocking input or output in a thread, since pipes have no portable timeout."""
        results: list[T] = []

        def attempt() -> None:
            with contextlib.suppress(OSError, EOFError, ValueError):
                results.append(action())

        thread = threading.Thread(target=attempt, daemon=True)
        thread.start()
        deadline = time.monotonic() + seconds
        while thread.is_alive():
            if time.monotonic() > deadline:
                self._silent = True
                raise HostError(f"no answer from {self.remote or 'the child process'} in {seconds:g} s")
            thread.join(0.1)  # in slices, for Ctrl-C on Windows
        if not results:
            raise HostError(self._last_words())
        return results[0]

    def _last_words(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_KILL_SECONDS)
        self._complaints.seek(0)
        lines = self._complaints.read().decode(errors="replace").strip().splitlines()
        self._refuse_if_full(" ".join(lines))
        said = "; ".join(line.strip() for line in lines[-2:]) or f"exit code {self.exit_code}"
        if not self.remote and not self._folder:
            return f"cannot start the check with {self._program}: {said}"
        verb = "lost" if self._folder else "cannot start the check on"
        return f"{verb} {self.remote}: {said}" if self.remote else f"the child process ended: {said}"

    def _take(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            chunk = self._replies.read(size - len(data))
            if not chunk:
                raise EOFError
            data += chunk
        return bytes(data)

    def _skip_to_greeting(self) -> None:
        seen = b""
        while seen != GREETING:
            seen = (seen + self._take(1))[-len(GREETING) :]

    def _read(self, size: int, seconds: float) -> bytes:
        return self._within(seconds, lambda: self._take(size))

    def _receive(self, seconds: float) -> dict[str, Any]:
        return self._within(seconds, lambda: dict(json.loads(self._take(int.from_bytes(self._take(4))))))

    def _write(self, data: bytes) -> None:
        def send() -> None:
            rest = memoryview(data)
            while rest:
                rest = rest[self._requests.write(rest) :]

        self._within(_MOST_PATIENCE if len(data) == CHUNK_BYTES else self._patience, send)


def _commands(settings: RuntimeSettings, supervisor_bytes: int) -> list[list[str]]:
    """Each way to start the supervisor, in the order to try them. It reads its own source from its input."""
    bootstrap = f"import sys;exec(sys.stdin.buffer.read({supervisor_bytes}))"
    if settings.remote is None:
        return [[str(settings.runtime_python or sys.executable), "-I", "-S", "-c", bootstrap]]
    options = [*settings.ssh_options, "ServerAliveInterval=15"]  # of two values for a key, ssh takes the first
    if not (os.isatty(0) and os.isatty(2)):
        options.append("BatchMode=yes")
    ssh = ["ssh", "-T", *(word for option in options for word in ("-o", option)), "--", settings.remote]
    # The only text that a shell sees. Double quotes mean the same to sh, cmd and PowerShell.
    pythons = [settings.remote_python] if settings.remote_python else ["python3", "python"]
    return [[*ssh, f'"{python}"' if " " in python else python, "-I", "-c", f'"{bootstrap}"'] for python in pythons]


@contextlib.contextmanager
def connect(settings: RuntimeSettings) -> Iterator[Host]:
    """Start a supervisor, here or through ssh. Leaving the block ends its processes and removes its files."""
    supervisor = resources.files(far_side).joinpath("supervisor.py").read_bytes()
    patience = min(max(settings.timeout, _LEAST_PATIENCE), _MOST_PATIENCE) if settings.remote else _LOCAL_PATIENCE
    commands = _commands(settings, len(supervisor))
    for command in commands:
        try:
            host = Host(command, settings.remote, patience)
        except OSError as error:
            raise HostError(f"cannot start {command[0]}: {error.strerror}") from error
        with contextlib.closing(host):
            try:
                host.greet(supervisor)
            except HostError:
                if command is commands[-1] or host.exit_code in (None, _SSH_FAILED):
                    raise
                continue
            yield host
            return
