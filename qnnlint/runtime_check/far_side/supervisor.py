"""Owns a scratch folder, runs one worker at a time under deadlines, and cleans up when its input closes.

It needs only the standard library, and is the same locally and behind ssh. Whatever ends qnnlint, even SIGKILL,
closes the pipe, so nothing outlives the check.

Each message is a 4-byte length and that much JSON. One with a `size` is followed by that many raw bytes.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import queue
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any, BinaryIO

GREETING = b"\0qnnlint-supervisor-1\0"  # whatever a login script prints comes before it
CHUNK_BYTES = 1 << 18
WORKER = "worker.pyz"
_POLL_SECONDS = 0.02
_IDLE_SECONDS = 900  # a lost network closes no pipe
_LOG_BYTES = 1 << 18
_PR_SET_CHILD_SUBREAPER = 36
# On Windows ONNX Runtime logs in UTF-16, between the narrow lines of other libraries.
_WIDE_LINE = re.compile(rb"((?=[\t-~]\0)(?:..)*?(?:\n\0|.?\Z))", re.DOTALL)


def frame(message: dict[str, Any]) -> bytes:
    body = json.dumps(message).encode()
    return len(body).to_bytes(4, "big") + body


if sys.platform == "win32":

    class ProcessTree:
        """A job object, which Windows empties when its last handle closes."""

        def __init__(self, process: subprocess.Popen[bytes]) -> None:
            self._process = process
            self._kernel = ctypes.WinDLL("kernel32")
            self._kernel.CreateJobObjectW.restype = ctypes.c_void_p
            self._job = ctypes.c_void_p(self._kernel.CreateJobObjectW(None, None))
            limits = (ctypes.c_uint32 * 36)()  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, on a 64-bit system
            limits[4] = 0x2000 | 0x400  # KILL_ON_JOB_CLOSE, and DIE_ON_UNHANDLED_EXCEPTION for no crash dialog
            self._kernel.SetInformationJobObject(self._job, 9, limits, ctypes.sizeof(limits))
            self._kernel.AssignProcessToJobObject(self._job, ctypes.c_void_p(int(vars(process)["_handle"])))

        def end(self) -> None:
            if self._process.poll() is None:
                # A virtual environment's launcher may have started the real Python before it joined the job.
                subprocess.run(["taskkill", "/F", "/T", "/PID", str(self._process.pid)], capture_output=True)
            self._kernel.CloseHandle(self._job)
            self._process.kill()
            self._process.wait()

else:

    class ProcessTree:
        """A process group and, on Linux, whatever left it."""

        def __init__(self, process: subprocess.Popen[bytes]) -> None:
            self._process = process

        def end(self) -> None:
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
            # A process that is stuck in a driver cannot die, and must not hold up the answer.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
                while orphans := list(_children()):
                    for orphan in orphans:
                        os.kill(orphan, signal.SIGKILL)
                        os.waitpid(orphan, 0)


def runtime_spelling(folder: Path) -> Path:
    """On Windows the provider crashes in a folder that the code page cannot spell. Its short name is in ASCII."""
    if sys.platform == "win32" and not str(folder).isascii():
        short = ctypes.create_unicode_buffer(1 << 15)
        if ctypes.windll.kernel32.GetShortPathNameW(str(folder), short, len(short)):
            return Path(short.value)
    return folder


def _children() -> Iterator[int]:
    """This process is a subreaper, so the worker's orphans become its own children."""
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                yield int(stat.parent.name)


def _log_text(path: Path) -> str:
    """The start and the end of a log of any size."""
    with path.open("rb") as log:
        head = log.read(_LOG_BYTES)
        log.seek(max(log.tell(), path.stat().st_size - _LOG_BYTES))
        pieces = [piece for part in (head, log.read(_LOG_BYTES)) for piece in enumerate(_WIDE_LINE.split(part))]
    text = "".join(piece.decode("utf-16-le" if place % 2 else "utf-8", "replace") for place, piece in pieces)
    return text.replace("\0", "")


class Supervisor:
    def __init__(self, folder: Path, requests: BinaryIO, replies: BinaryIO) -> None:
        self._folder = folder
        self._requests = requests
        self._replies = replies
        self._pending: queue.Queue[dict[str, Any]] = queue.Queue()
        self._heard = time.monotonic()
        self._closed = threading.Event()

    def serve(self) -> None:
        self._replies.write(GREETING)
        self._send({"folder": str(self._folder)})
        threading.Thread(target=self._listen, daemon=True).start()
        actions = {"put": self._send, "get": self._get, "run": self._run, "remove": self._remove}
        while not self._closed.is_set() and time.monotonic() - self._heard < _IDLE_SECONDS:
            with contextlib.suppress(queue.Empty):
                request = self._pending.get(timeout=0.2)
                if request:
                    actions[request["do"]](request)
                self._heard = time.monotonic()

    def _send(self, message: dict[str, Any]) -> None:
        self._replies.write(frame(message))
        self._replies.flush()

    def _path(self, name: str) -> Path:
        if PurePath(name).anchor or ".." in PurePath(name).parts:
            raise OSError(f"'{name}' lies outside the scratch folder")
        return self._folder / name

    def _listen(self) -> None:
        try:
            while length := int.from_bytes(self._requests.read(4), "big"):
                request = json.loads(self._requests.read(length))
                if request["do"] == "put":
                    request["error"] = self._store(request["name"], request.pop("size"))
                self._pending.put(request)
        finally:
            self._closed.set()
            self._pending.put({})

    def _incoming(self, size: int) -> Iterator[bytes]:
        while size and (chunk := self._requests.read(min(size, CHUNK_BYTES))):
            size -= len(chunk)
            self._heard = time.monotonic()
            yield chunk

    def _store(self, name: str, size: int) -> str:
        chunks = self._incoming(size)
        try:
            self._path(name).parent.mkdir(parents=True, exist_ok=True)
            with self._path(name).open("wb") as file:
                file.writelines(chunks)
        except (OSError, ValueError) as error:
            for _ in chunks:  # the sender listens only once it has sent everything
                pass
            return str(error)
        return ""

    def _get(self, request: dict[str, Any]) -> None:
        path = self._path(request["name"])
        with path.open("rb") as file:
            self._send({"size": path.stat().st_size})
            shutil.copyfileobj(file, self._replies)
        self._replies.flush()

    def _remove(self, request: dict[str, Any]) -> None:
        shutil.rmtree(self._path(request["name"]), ignore_errors=True)

    def _run(self, request: dict[str, Any]) -> None:
        job = self._path(request["name"])
        work = job / "work"
        work.mkdir(parents=True)
        (job / "job.json").write_text(json.dumps(request["job"]))
        (job / "events").touch()
        environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "1", **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(job))}
        with (job / "log").open("wb") as log:
            process = subprocess.Popen(
                [sys.executable, str(self._folder / WORKER), str(job)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment,
                start_new_session=True,
            )
        tree = ProcessTree(process)
        try:
            expired = self._watch(process, job / "events", request["timeout"], request["limit"])
        finally:
            tree.end()
        files = {path.relative_to(work).as_posix(): path.stat().st_size for path in work.rglob("*") if path.is_file()}
        code = process.returncode or 0
        names = {-int(number): number.name for number in signal.Signals}
        ending = {"expired": expired, "code": code, "signal": names.get(code), "log": _log_text(job / "log")}
        self._send({"ending": ending, "files": files})

    def _watch(self, process: subprocess.Popen[bytes], events: Path, timeout: float, limit: float | None) -> str:
        """Pass the worker's events on until it exits. Returns which deadline ran out, if one did."""
        started = phase_started = time.monotonic()
        unfinished = b""
        with events.open("rb", buffering=0) as stream:
            while not self._closed.wait(_POLL_SECONDS):
                exited = process.poll() is not None
                *lines, unfinished = (unfinished + stream.read()).split(b"\n")
                for event in map(json.loads, lines):
                    if "phase" in event:
                        phase_started = time.monotonic()
                    self._send(event)
                if exited:
                    break
                if time.monotonic() - phase_started > timeout:
                    return "phase"
                if limit is not None and time.monotonic() - started > limit:
                    return "limit"
        return ""


def _remove_folder(folder: Path) -> None:
    for _ in range(20):  # Windows releases a dead process's files a moment later
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return
        time.sleep(0.05)


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 (this is not the interpreter that qnnlint is installed in)
        sys.exit(f"it needs Python 3.11 or later, not {sys.version.split()[0]}")
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    folder = runtime_spelling(Path(tempfile.mkdtemp(prefix="qnnlint-")).resolve())
    try:
        supervisor = Supervisor(folder, sys.stdin.buffer, sys.stdout.buffer)
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), lambda *_: sys.exit())
        supervisor.serve()
    except Exception as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
    finally:
        _remove_folder(folder)
        os._exit(0)  # the listener may be blocked in a read


if __name__ == "__main__":
    main()
