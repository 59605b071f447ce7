"""Which backend the options select, and what does not belong on it."""

import re
from collections.abc import Iterator

from qnnlint.target.options.flaw import Flaw
from qnnlint.target.options.table import OPTIONS, is_on, options_in_force, read
from qnnlint.target.target import Target
from qnnlint.wording import did_you_mean

_LIBRARIES = {"htp": "QnnHtp", "gpu": "QnnGpu", "cpu": "QnnCpu", "saver": "QnnSaver", "ir": "QnnIr", "genie": "Genie"}


def selected_backend(target: Target) -> str | None:
    """A `backend_type` value, or None for a library that is no backend. With no option, the device decides."""
    if name := read(target, "backend_type"):
        return name if name in _LIBRARIES else "htp"
    if library := _library(target):
        for name, stem in _LIBRARIES.items():
            if library == f"lib{stem}.so" or library.lower() in (f"{stem.lower()}.dll", stem.lower()):
                return name
        return None
    return _own_backend(target)


def review(target: Target) -> Iterator[Flaw]:
    yield from _selection(target)
    yield from _foreign_options(target)
    yield from _recorders(target)
    yield from _profiling(target)


def _own_backend(target: Target) -> str:
    return "gpu" if target.is_gpu else "htp"


def _library(target: Target) -> str:
    return re.split(r"[\\/]", read(target, "backend_path"))[-1]


def _selector(target: Target) -> tuple[str, str]:
    """The key that selects the backend, and the option as it was given."""
    key = "backend_type" if read(target, "backend_type") else "backend_path"
    return key, f"{key}={read(target, key)}"


def _selection(target: Target) -> Iterator[Flaw]:
    backend, own = selected_backend(target), _own_backend(target)
    key, given = _selector(target)
    remedy = f"set backend_type={own}" + (" instead" if key == "backend_path" else "")
    if backend is None:
        names = [name for stem in _LIBRARIES.values() for name in (f"lib{stem}.so", f"{stem}.dll")]
        message = f"{given} is no QNN backend, so every node runs on the CPU{did_you_mean(_library(target), names)}"
        yield Flaw("disabled-backend", "all-cpu", key, message, remedy, cause="invalid-value")
    elif backend == "cpu":
        message = f"{given} selects QNN's CPU backend, which the wheels do not ship, so every node runs on the CPU"
        yield Flaw("disabled-backend", "all-cpu", key, message, remedy, cause="invalid-value")
    elif backend in ("htp", "gpu") and backend != own:
        message = f"{given} selects the {backend.upper()} backend, but the target is {target.name}"
        yield Flaw(
            "mismatched-option",
            "defeated",
            key,
            message,
            f"{remedy}, or lint with --target qnn-{backend}",
            cause="option-for-other-backend",
        )


def _foreign_options(target: Target) -> Iterator[Flaw]:
    backends = (_own_backend(target), selected_backend(target))
    for given, option in options_in_force(target):
        if option.backend and option.backend not in backends and given.active:
            message = f"{given.key} is for the {option.backend.upper()} backend, and does nothing on {target.name}"
            yield Flaw(
                "mismatched-option",
                "defeated",
                given.key,
                message,
                "remove it for this target",
                "source",
                cause="option-for-other-backend",
            )


def _recorders(target: Target) -> Iterator[Flaw]:
    """Backends that write the graph down in place of running it. The Saver outranks the DLC dump."""
    backend = selected_backend(target)
    key, given = _selector(target)
    shipping = f"use it only to debug; ship with backend_type={_own_backend(target)} and without it"
    if read(target, "qnn_saver_path") or backend == "saver":
        key, given = (key, given) if backend == "saver" else ("qnn_saver_path", "qnn_saver_path")
        message = f"{given} records QNN calls without executing them, so every run succeeds and returns garbage"
        yield Flaw("diagnostic-option", "harmful", key, message, shipping, cause="recording-backend")
    elif is_on(target, "dump_qnn_ir_dlc") and not read(target, "dump_qnn_ir_dlc_dir"):
        message = "dump_qnn_ir_dlc=1 without dump_qnn_ir_dlc_dir aborts the process"
        yield Flaw(
            "fatal-option",
            "crashes",
            "dump_qnn_ir_dlc",
            message,
            "set dump_qnn_ir_dlc_dir to a folder",
            cause="incomplete-options",
        )
    elif is_on(target, "dump_qnn_ir_dlc") or backend == "ir":
        key, given = (key, given) if backend == "ir" else ("dump_qnn_ir_dlc", "dump_qnn_ir_dlc=1")
        message = f"{given} writes DLC files in place of compiling, so the session cannot run"
        yield Flaw("diagnostic-option", "defeated", key, message, shipping, cause="recording-backend")


def _profiling(target: Target) -> Iterator[Flaw]:
    level, path = read(target, "profiling_level").lower(), read(target, "profiling_file_path")
    if level in ("", "off"):
        if path:
            message = "profiling_file_path does nothing while profiling_level is off"
            remedy = "set profiling_level to basic, detailed or optrace, or remove the path"
            yield Flaw(
                "ignored-option",
                "defeated" if not level else "advice",
                "profiling_file_path",
                message,
                remedy,
                cause="incomplete-options",
            )
    elif level in OPTIONS["provider"]["profiling_level"].choices:
        if path:
            message = f"profiling_level={level} collects and writes events on every run"
            yield Flaw(
                "diagnostic-option",
                "advice",
                "profiling_level",
                message,
                "turn it off in what you ship",
                cause="profiling-on",
            )
        else:
            message = f"profiling_level={level} is set without profiling_file_path, so session creation fails"
            remedy = "set profiling_file_path to a .csv file; only an active ETW trace on Windows does without one"
            yield Flaw("fatal-option", "fails", "profiling_level", message, remedy, cause="incomplete-options")
