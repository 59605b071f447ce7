"""Finds the QNN provider that this interpreter has: a plugin package, a built-in one, Windows ML's, or a library."""

from __future__ import annotations

import os
import platform
import sys
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

NAME = "QNNExecutionProvider"
PLUGIN, BUILT_IN, WINDOWS_ML, LIBRARY = "plugin", "built-in", "windows-ml", "library"
_DISTRIBUTION = "onnxruntime-qnn"
_in_use: list[object] = []  # Windows ML's catalogue owns its providers, which must not outlive it


class UnavailableError(Exception):
    """The runtime or its backend cannot be had on this machine."""


class Provider(NamedTuple):
    kind: str
    library: Path | None  # to register; None when the provider is built into ONNX Runtime
    versions: dict[str, str]

    def beside(self, file: str) -> Path:
        """Where one of Qualcomm's libraries lies, which come in the same folder as the provider."""
        if self.library is not None:
            return self.library.with_name(file)
        import onnxruntime

        return Path(onnxruntime.__file__).with_name("capi") / file


def library_name(stem: str) -> str:
    return f"{stem}.dll" if sys.platform == "win32" else f"lib{stem}.so"


def is_x86() -> bool:
    """An x64 Python on a Snapdragon may report AMD64 as its machine, but Windows still names the real processor."""
    emulated = "ARM" in os.environ.get("PROCESSOR_IDENTIFIER", "")
    return platform.machine().lower() in ("x86_64", "amd64") and not emulated


def find_provider(wanted: dict[str, str | None]) -> Provider:
    """`wanted` gives a `library` or a `kind`. With neither, the first kind that is installed is taken."""
    if wanted["library"]:
        return _from_library(Path(wanted["library"]).expanduser(), LIBRARY, {})
    finders = {PLUGIN: _plugin, BUILT_IN: _built_in, WINDOWS_ML: _windows_ml}
    return finders[wanted["kind"] or _installed_kind()]()


def _installed_kind() -> str:
    if find_spec("onnxruntime_qnn"):
        return PLUGIN
    if _is_built_in() or _installed_version(_DISTRIBUTION).startswith("1."):
        return BUILT_IN
    return WINDOWS_ML if find_spec("windowsml") else PLUGIN


def _installed_version(distribution: str) -> str:
    return next((found.version for found in metadata.distributions(name=distribution)), "")


def _is_built_in() -> bool:
    import onnxruntime

    return NAME in onnxruntime.get_available_providers()


def _plugin() -> Provider:
    import onnxruntime_qnn

    return Provider(PLUGIN, Path(onnxruntime_qnn.get_library_path()), {_DISTRIBUTION: onnxruntime_qnn.__version__})


def _built_in() -> Provider:
    import onnxruntime

    if _is_built_in():
        return Provider(BUILT_IN, None, {_DISTRIBUTION: onnxruntime.__version__})
    complaint = f"the onnxruntime of {sys.executable} has no QNN provider built in"
    if (release := _installed_version(_DISTRIBUTION)).startswith("1."):
        complaint += (
            f", as another package has overwritten {_DISTRIBUTION} {release}; reinstall that in an environment"
            " without plain onnxruntime, and give its Python as --runtime-python"
        )
    raise UnavailableError(complaint)


def _windows_ml() -> Provider:
    import windowsml

    _in_use.append(catalogue := windowsml.EpCatalog())
    entry = next((each for each in catalogue.find_all_providers() if each.name == NAME), None)
    if entry is None:
        raise UnavailableError("Windows ML's catalogue has no QNN provider for this machine")
    # To make an absent provider ready is to download and install it, which a check must not do unasked.
    if entry.ready_state == windowsml.EpReadyState.NotPresent:
        raise UnavailableError("Windows ML has not downloaded its QNN provider yet; run the application once")
    if entry.ready_state != windowsml.EpReadyState.Ready:
        entry.ensure_ready()
    return _from_library(Path(entry.library_path), WINDOWS_ML, {"Windows ML's QNN provider": entry.version})


def _from_library(library: Path, kind: str, versions: dict[str, str]) -> Provider:
    if not library.is_file():
        raise UnavailableError(f"the provider library {library} does not exist")
    if sys.platform == "win32":
        _in_use.append(os.add_dll_directory(str(library.parent)))
    return Provider(kind, library, versions)
