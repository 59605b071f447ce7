"""The `op_affinity` file, which pins op types to a backend."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from qnnlint.errors import UsageError
from qnnlint.target import Target
from qnnlint.target.options.flaw import Flaw
from qnnlint.text_file import read_text

_KEY = "op_affinity"
_FORM = 'write the file as {"op_type": {"Relu": "cpu"}}'
_STRING_OR_COMMENT = r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/'


class Affinity(NamedTuple):
    pins: Mapping[str, str] = {}
    flaw: Flaw | None = None


def pinned_backend(op_type: str, target: Target) -> str | None:
    """`cpu`, `htp` or `gpu`."""
    return read_affinity(target).pins.get(op_type) if target.option(_KEY) else None


@lru_cache(maxsize=16)
def read_affinity(target: Target) -> Affinity:
    """Like the runtime, this takes a relative path from the working directory."""
    from qnnlint.target.options.table import read

    location = read(target, _KEY)
    if not location:
        return Affinity()
    path = Path(location)
    try:
        if not path.is_file():
            return Affinity(flaw=_absent(location, on_this_machine=path.parent.is_dir() and ":" not in path.name))
        text = re.sub(_STRING_OR_COMMENT, lambda match: match[1] or "", read_text(path), flags=re.DOTALL)
        return Affinity(_pins(json.loads(text), "gpu" if target.is_gpu else "htp"))
    except (UsageError, ValueError, OSError, RecursionError) as error:
        message = f"the op_affinity file '{location}' is refused ({error}), so session creation fails"
        return Affinity(flaw=Flaw("fatal-option", "fails", _KEY, message, _FORM, cause="affinity-file"))


def _absent(location: str, *, on_this_machine: bool) -> Flaw:
    if on_this_machine:
        message = f"the op_affinity file '{location}' does not exist, so session creation fails"
        return Flaw(
            "fatal-option", "fails", _KEY, message, "give its path from the working directory", cause="affinity-file"
        )
    message = f"the op_affinity file '{location}' is not on this machine, so the prediction leaves it out"
    return Flaw(
        "fatal-option",
        "advice",
        _KEY,
        message,
        "lint with a local copy; without the file the session fails",
        cause="affinity-file",
    )


def _pins(document: object, running: str) -> dict[str, str]:
    entries = document.get("op_type") if isinstance(document, dict) else None
    if not isinstance(entries, dict):
        raise ValueError('it has no "op_type" object')
    pins = {}
    for op_type, value in entries.items():
        backend = value[0] if isinstance(value, list) and len(value) == 1 else value
        if not isinstance(backend, str) or backend.lower() not in ("cpu", running):
            raise ValueError(f"{op_type} must be pinned to either cpu or {running}")
        pins[op_type] = backend.lower()
    return pins
