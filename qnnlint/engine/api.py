"""`qnnlint.lint()` and `qnnlint.lint_bundle()`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import onnx
from numpy.typing import ArrayLike

from qnnlint.config.choices import Choices
from qnnlint.config.config_file import Config, read_config
from qnnlint.engine import arguments
from qnnlint.engine.arguments import read
from qnnlint.engine.calls import in_project, prepare, read_call
from qnnlint.engine.repository import config_at
from qnnlint.engine.results import lint_targets
from qnnlint.errors import UsageError
from qnnlint.files.guard import guarding
from qnnlint.finding import Result
from qnnlint.requirements import require_onnx
from qnnlint.rules.registry import registry
from qnnlint.runtime_check.settings import RuntimeSettings

_Path = str | os.PathLike[str]


def lint(
    model: _Path | onnx.ModelProto,
    target: str | Sequence[str] | None = "qnn-htp",
    *,
    soc: str | int | None = None,
    runtime_version: str | float | Sequence[int] | None = None,
    ep_options: Mapping[str, object] | None = None,
    session_options: Mapping[str, object] | None = None,
    run_options: Mapping[str, object] | None = None,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    consts: Mapping[str, ArrayLike] | None = None,
    cut_at: str | Iterable[str] | None = None,
    select: str | Iterable[str] | None = None,
    extend_select: str | Iterable[str] | None = (),
    ignore: str | Iterable[str] | None = (),
    input_ranges: Mapping[str, Sequence[float]] | Sequence[float] | None = None,
    scan_weights: bool | None = None,
    config: _Path | None = None,
    baseline: _Path | None = None,
    compare: _Path | onnx.ModelProto | None = None,
    runtime_check: bool | RuntimeSettings | Mapping[str, object] | None = False,
    inputs: _Path | Sequence[_Path] | None = None,
    state: Mapping[str, str] | None = None,
    reference: _Path | None = None,
    min_cosine: float | None = None,
    max_memory: int | str | None = None,
    estimate: bool = False,
    latency_budget: float | None = None,
    max_latency_growth: float | str | None = None,
    timeout: float | None = None,
) -> Result:
    """Lint one model for one target. The arguments mean what the flags of the same names do.

    No configuration file is read unless `config` names one; `target=None` then takes the target from it.
    A model that cannot be read gives a result with `errors`. A wrong argument raises `UsageError`.
    """
    call = read_call(locals())
    require_onnx()
    source = read("model", model, arguments.model)
    if source is None:
        raise UsageError("model: expected a path or an onnx.ModelProto, not None")
    older = read("compare", compare, arguments.model)
    with guarding() if call.on_target else nullcontext():  # only the runtime check writes files
        job = prepare(
            Path(source) if isinstance(source, str) else None, call, older if isinstance(older, str) else None
        )
        return job.finish(next(lint_targets(source, [job.target], job.settings, compare_with=older)))


def lint_bundle(
    bundle: _Path,
    target: str | None = None,
    *,
    soc: str | int | None = None,
    runtime_version: str | float | Sequence[int] | None = None,
    ep_options: Mapping[str, object] | None = None,
    session_options: Mapping[str, object] | None = None,
    select: str | Iterable[str] | None = None,
    extend_select: str | Iterable[str] | None = (),
    ignore: str | Iterable[str] | None = (),
    config: _Path | None = None,
    baseline: _Path | None = None,
    runtime_check: bool | RuntimeSettings | Mapping[str, object] | None = False,
    reference: _Path | None = None,
) -> tuple[Result, ...]:
    """Lint a `genai_config.json`, or the folder that holds one: a result for each stage, and last the config's own.

    Each stage has the backend, chip and options that the bundle gives it, unless an argument overrules them.
    """
    from qnnlint.engine.bundles import lint_bundle_at

    require_onnx()
    given_path = read("bundle", bundle, arguments.path)
    if given_path is None:
        raise UsageError("bundle: expected a path, not None")
    runtime = read("runtime_check", runtime_check, arguments.runtime_settings)
    if reference is not None:
        if runtime is None:
            raise UsageError("reference: needs runtime_check")
        runtime = replace(runtime, reference=read("reference", reference, arguments.path))
    given = Choices(
        targets=read("target", target, arguments.target),
        socs=read("soc", soc, arguments.soc),
        runtime_version=read("runtime_version", runtime_version, arguments.release),
        ep_options=read("ep_options", ep_options, arguments.options) or {},
        session_options=read("session_options", session_options, arguments.options) or {},
        select=read("select", select, arguments.rules),
        extend_select=read("extend_select", extend_select, arguments.rules) or (),
        skip=read("ignore", ignore, arguments.rules_or_causes) or (),
        baseline=read("baseline", baseline, arguments.path),
    )
    path, config = config_at(given_path), read("config", config, arguments.path)
    configured = Config() if config is None else read_config(config, registry().names)
    choices = configured.choices_for(path).then(given)
    settings, known = in_project(path, configured, choices, choices.make_settings(runtime))
    results = lint_bundle_at(str(path), lambda model: configured.choices_for(model).then(given), settings)
    return tuple(each if known is None else known.apply(each, registry().run_by(settings)) for each in results)
