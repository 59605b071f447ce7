"""What the runtime check is asked to do."""

from __future__ import annotations

import math
import os
import re
import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from numbers import Real
from os import PathLike
from pathlib import Path

from qnnlint.errors import UsageError

PROFILE_LEVELS = ("basic", "detailed", "optrace")
PROVIDERS = ("plugin", "built-in", "windows-ml")
SEARCH_SECONDS = 180.0
_LONGEST_SECONDS = 1_000_000  # every system's timers take this
# Neither can be taken for an option, or mean anything to a shell.
_DESTINATION = r"(?!-)([\w.+@:/\\-]+@)?(?!-)[\w.:/%\[\]-]+"
_PLAIN_PATH = r"(?!-)[\w ./\\:~+@-]*\w"
_KINDS: dict[str, tuple[type | tuple[type, ...], str]] = {
    "float": (Real, "a number"),
    "int": (Real, "a number"),
    "str": (str, "a string"),
    "str | Path": ((str, PathLike), "a path"),
    "Mapping[str, tuple[float, float]]": (Mapping, "a dict of ranges"),
}


@dataclass(frozen=True)
class RuntimeSettings:
    """Options of the runtime check. Each field is the command-line flag of the same name."""

    timeout: float = 300.0  # seconds, for each phase
    run_anyway: bool = False  # even when a hang is predicted
    inputs: tuple[str | Path, ...] = ()  # .npz, .npy or a folder of samples, each perhaps after NAME=
    seed: int = 0
    # Bounds for generated inputs, by input name; the empty name stands for every float input.
    input_ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    reference: str | Path | None = None  # the float model that this one was quantised from
    min_cosine: float = 0.99
    runs: int = 50  # the most timed runs
    run_seconds: float = 3.0  # the most time spent on them
    latency_budget: float | None = None  # milliseconds, for the median run
    search_seconds: float | None = None  # for finding a culprit; 0 turns the search off
    save_repro: str | Path | None = None
    save_context: str | Path | None = None
    save_dlc: str | Path | None = None
    profile: str | None = None
    save_profile: str | Path | None = None
    overwrite: bool = False
    remote: str | None = None  # [user@]host
    remote_python: str | None = None  # by default python3, then python
    ssh_options: tuple[str, ...] = ()  # each as given to `ssh -o`
    state: Mapping[str, str] = field(default_factory=dict)  # outputs, each with the input that it feeds next
    sample_seconds: float = 60.0  # the most time spent on samples after the first
    runtime_python: str | Path | None = None  # another interpreter on this machine, or its environment's folder
    provider: str | None = None  # one of PROVIDERS; by default the first that the interpreter has
    provider_library: str | Path | None = None  # on the machine that runs the check

    def __post_init__(self) -> None:
        if isinstance(self.inputs, str | Path):
            object.__setattr__(self, "inputs", (self.inputs,))
        for each in fields(self):
            _check_type(each.name, str(each.type), getattr(self, each.name))
        _require(0 < self.timeout <= _LONGEST_SECONDS, f"--timeout must be above 0 and at most {_LONGEST_SECONDS:,}")
        _require(0 <= self.run_seconds < math.inf, "--run-seconds must be 0 or more")
        _require(0 <= self.search_budget < math.inf, "--search-seconds must be 0 or more")
        _require(0 <= self.sample_seconds < math.inf, "--sample-seconds must be 0 or more")
        _require(len(set(self.state.values())) == len(self.state), "--state feeds one input from two outputs")
        _require(self.runs >= 0, "--runs must be 0 or more")
        _require(self.seed >= 0, "--seed must be 0 or more")
        _require(-1 <= self.min_cosine <= 1, "--min-cosine must lie between -1 and 1")
        _require(self.profile in (None, *PROFILE_LEVELS), f"--profile must be one of {', '.join(PROFILE_LEVELS)}")
        _require(self.profile is not None or self.save_profile is None, "--save-profile needs --profile")
        if self.latency_budget is not None:
            _require(0 < self.latency_budget < math.inf, "--latency-budget must be above 0")
            _require(self.runs > 0, "--latency-budget needs at least one timed run, and --runs is 0")
        self._find_runtime()
        if self.remote is None:
            _require(self.remote_python is None, "--remote-python needs --remote")
            _require(not self.ssh_options, "--ssh-option needs --remote")
        else:
            _require(bool(re.fullmatch(_DESTINATION, self.remote)), f"--remote takes [user@]host, not {self.remote!r}")
            _require(
                self.remote_python is None or bool(re.fullmatch(_PLAIN_PATH, self.remote_python)),
                f"--remote-python takes a plain path, without arguments or shell syntax, not {self.remote_python!r}",
            )

    def _find_runtime(self) -> None:
        """Local paths become absolute, since the worker has another working directory."""
        _require(self.provider in (None, *PROVIDERS), f"--provider must be one of {', '.join(PROVIDERS)}")
        _require(None in (self.provider, self.provider_library), "give --provider or --provider-library, not both")
        if self.runtime_python is not None:
            _require(self.remote is None, "--runtime-python is for this machine; with --remote, give --remote-python")
            object.__setattr__(self, "runtime_python", _interpreter(os.fspath(self.runtime_python)))
        if self.provider_library is not None and self.remote is None:
            library = _absolute(self.provider_library)
            _require(os.path.isfile(library), f"--provider-library: {self.provider_library} is not a file")  # noqa: PTH113
            object.__setattr__(self, "provider_library", library)

    @property
    def search_budget(self) -> float:
        return SEARCH_SECONDS if self.search_seconds is None else self.search_seconds

    @property
    def searches_hangs(self) -> bool:
        """Each trial that hangs costs a whole deadline, so this search waits to be asked for."""
        return self.search_seconds is not None or self.save_repro is not None


def _absolute(path: str | Path) -> Path:
    """Links are kept, since a virtual environment's Python is a link to one that lacks its packages."""
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (Path.expanduser raises on an unknown user)


def _interpreter(given: str) -> Path:
    """A program on PATH, a path to one, or the folder of a virtual or conda environment."""
    path = _absolute(given)
    candidates = (path / "bin/python", path / "Scripts/python.exe", path / "python.exe", given, path)
    for candidate in candidates if given and "\0" not in given else ():
        if found := shutil.which(str(candidate)):
            return _absolute(found)
    raise UsageError(f"--runtime-python: {given!r} is neither a program nor the folder of a Python environment")


def _check_type(name: str, annotation: str, value: object) -> None:
    """A value of the wrong type is refused here, by name, and not by an internal error in the middle of the check."""
    if value is None and annotation.endswith(" | None"):
        return
    if listed := re.fullmatch(r"tuple\[(.*), \.\.\.\]", annotation):
        if not isinstance(value, Collection) or isinstance(value, str | Mapping):
            raise UsageError(f"{name} must be a list, not {type(value).__name__}")
        for item in value:
            _check_type(f"each of {name}", listed[1], item)
    elif kind := _KINDS.get(annotation.removesuffix(" | None")):
        _require(isinstance(value, kind[0]), f"{name} must be {kind[1]}, not {type(value).__name__}")


def _require(holds: bool, complaint: str) -> None:
    if not holds:
        raise UsageError(complaint)
