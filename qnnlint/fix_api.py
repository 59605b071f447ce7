"""`qnnlint.fix_model()`. It lies outside `qnnlint.fix`, so that it can be imported without the `fix` extra."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TypedDict, Unpack

from numpy.typing import ArrayLike

from qnnlint.config.settings import Settings
from qnnlint.engine import arguments
from qnnlint.engine.analysis import Progress, no_progress
from qnnlint.engine.arguments import read
from qnnlint.engine.calls import prepare, read_call
from qnnlint.engine.repository import config_at, first_holding, is_bundle_config
from qnnlint.errors import UsageError
from qnnlint.files.guard import guarding
from qnnlint.finding import Result
from qnnlint.requirements import require_onnx
from qnnlint.runtime_check.settings import RuntimeSettings
from qnnlint.target import Target
from qnnlint.wording import did_you_mean, listing

_Path = str | os.PathLike[str]


class FixOptions(TypedDict, total=False):
    """The arguments of `lint()` that `fix_model()` takes as well."""

    soc: str | int | None
    runtime_version: str | float | Sequence[int] | None
    ep_options: Mapping[str, object] | None
    session_options: Mapping[str, object] | None
    run_options: Mapping[str, object] | None
    dims: Mapping[str, int] | None
    shapes: Mapping[str, Sequence[int]] | None
    consts: Mapping[str, ArrayLike] | None
    cut_at: str | Iterable[str] | None
    select: str | Iterable[str] | None
    extend_select: str | Iterable[str] | None
    ignore: str | Iterable[str] | None
    input_ranges: Mapping[str, Sequence[float]] | Sequence[float] | None
    scan_weights: bool | None
    config: _Path | None
    baseline: _Path | None
    runtime_check: bool | RuntimeSettings | Mapping[str, object] | None
    inputs: _Path | Sequence[_Path] | None
    state: Mapping[str, str] | None
    reference: _Path | None
    min_cosine: float | None
    max_memory: int | str | None
    estimate: bool
    latency_budget: float | None
    timeout: float | None


def fix_model(
    model: _Path,
    target: str | Sequence[str] | None = "qnn-htp",
    *,
    output_model: _Path | None = None,
    unsafe_fixes: bool = False,
    overwrite: bool = False,
    **options: Unpack[FixOptions],
) -> Result:
    """Write a mended copy of a model's file, verify it, and lint it, as `--fix` does.

    The result is the new model's, and its `fixes` says what was done. If nothing could be written, it is the
    original's, with `errors` and no `fixes`. A wrong argument raises `UsageError`.
    """
    require_onnx()
    for name in options.keys() - FixOptions.__annotations__.keys():
        raise UsageError(f"fix_model() takes no '{name}'{did_you_mean(name, FixOptions.__annotations__)}")
    path = read("model", model, arguments.path)
    if path is None:
        raise UsageError("model: expected a path, not None")
    if is_bundle_config(str(config_at(path))):
        raise UsageError(f"model: {path} is a bundle; building bundles is Olive's job")
    output = output_for(path, read("output_model", output_model, arguments.path))
    unsafe = bool(read("unsafe_fixes", unsafe_fixes, arguments.switch))
    replaces = bool(read("overwrite", overwrite, arguments.switch))
    call = read_call({**options, "target": target}, fixing=True)
    if call.runtime is not None and replaces:
        call = call._replace(runtime=replace(call.runtime, overwrite=True))
    with guarding():
        job = prepare(path, call)
        require_fix_extra(own_runtime=not job.settings.data.runtime_python)
        return job.finish(fix_path(path, output, job.target, job.settings, unsafe=unsafe, overwrite=replaces))


def output_for(path: Path, chosen: Path | None) -> Path:
    if chosen is not None and chosen.name in ("", "-", ".."):
        raise UsageError(f"--output-model needs the name of a file, not '{chosen}'")
    return chosen or path.parent / f"{path.stem}.qnn.onnx"


def require_fix_extra(*, own_runtime: bool) -> None:
    needed = ("onnx_ir", "onnxscript", *["onnxruntime"] * own_runtime)
    if missing := [name for name in needed if find_spec(name) is None]:
        remedy = 'install the extra qnnlint[fix] (in a checkout: pip install ".[fix]")'
        raise UsageError(f"--fix needs {listing(missing)}: {remedy}")


def fix_path(
    path: Path,
    output: Path,
    target: Target,
    settings: Settings,
    *,
    unsafe: bool,
    overwrite: bool,
    progress: Progress = no_progress,
) -> Result:
    """The result of the new model, with `fixes` set."""
    from qnnlint.fix import fix_file

    if path == Path("-") or (path.exists() and not path.is_file()):
        raise UsageError("--fix reads the model several times, so it needs a file rather than a pipe")
    if settings.root is not None and first_holding([settings.root], [output]) is None:
        settings = replace(settings, root=None)  # the report is about the output, which lies in another project
    return fix_file(path, output, target, settings, unsafe=unsafe, overwrite=overwrite, progress=progress)
