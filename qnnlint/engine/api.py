"""`qnnlint.lint()` and `qnnlint.lint_bundle()`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import ArrayLike

from qnnlint.baseline import Baseline
from qnnlint.config.choices import Choices
from qnnlint.config.config_file import Config, read_config
from qnnlint.config.settings import Settings
from qnnlint.engine import arguments
from qnnlint.engine.arguments import read
from qnnlint.engine.baseline_file import BaselineFile, baseline_root
from qnnlint.engine.dependencies import protect_dependencies
from qnnlint.engine.repository import config_at, is_model_file, project_root
from qnnlint.engine.results import lint_targets
from qnnlint.errors import UsageError
from qnnlint.files.guard import guarding, is_same_file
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
    require_onnx()
    source = read("model", model, arguments.model)
    if source is None:
        raise UsageError("model: expected a path or an onnx.ModelProto, not None")
    older = read("compare", compare, arguments.model)
    runtime = read("runtime_check", runtime_check, arguments.runtime_settings)
    on_target = runtime is not None
    data: dict[str, Any] = {
        "inputs": read("inputs", inputs, arguments.paths),
        "state": read("state", state, arguments.options),
        "reference": read("reference", reference, arguments.path),
        "min_cosine": read("min_cosine", min_cosine, arguments.number),
    }
    if data := {name: value for name, value in data.items() if value is not None}:
        if runtime is None and reference is None:
            raise UsageError(f"{next(iter(data))}: needs runtime_check or reference")
        runtime = replace(runtime or RuntimeSettings(), **data)
    estimating = read("estimate", estimate, arguments.switch)
    limits: dict[str, Any] = {
        "latency_budget": read("latency_budget", latency_budget, arguments.milliseconds),
        "timeout": read("timeout", timeout, arguments.number),
    }
    if limits := {name: value for name, value in limits.items() if value is not None}:
        if not (on_target or estimating):
            raise UsageError(f"{next(iter(limits))}: needs runtime_check or estimate")
        runtime = replace(runtime or RuntimeSettings(), **limits)
    if max_latency_growth is not None and (not estimating or older is None):
        raise UsageError("max_latency_growth: needs estimate and compare")
    config = read("config", config, arguments.path)
    given = Choices(
        targets=read("target", target, arguments.target),
        socs=read("soc", soc, arguments.soc),
        runtime_version=read("runtime_version", runtime_version, arguments.release),
        ep_options=read("ep_options", ep_options, arguments.options) or {},
        session_options=read("session_options", session_options, arguments.options) or {},
        run_options=read("run_options", run_options, arguments.options) or {},
        dims=read("dims", dims, arguments.dims) or {},
        shapes=read("shapes", shapes, arguments.shapes) or {},
        consts=read("consts", consts, arguments.consts) or {},
        cut_at=read("cut_at", cut_at, arguments.names),
        select=read("select", select, arguments.rules),
        extend_select=read("extend_select", extend_select, arguments.rules) or (),
        skip=read("ignore", ignore, arguments.rules_or_causes) or (),
        input_ranges=read("input_ranges", input_ranges, arguments.ranges) or {},
        max_memory=read("max_memory", max_memory, arguments.byte_count),
        estimate=estimating,
        latency_budget=limits.get("latency_budget"),
        max_latency_growth=read("max_latency_growth", max_latency_growth, arguments.growth),
        scan_weights=read("scan_weights", scan_weights, arguments.switch),
        baseline=read("baseline", baseline, arguments.path),
    )
    with nullcontext() if not on_target else guarding():  # only the runtime check writes files
        return _lint(source, given, config, older, runtime, on_target=on_target)


def _lint(
    model: str | onnx.ModelProto,
    given: Choices,
    config: Path | None,
    older: str | onnx.ModelProto | None,
    runtime: RuntimeSettings | None,
    *,
    on_target: bool,
) -> Result:
    path = Path(model) if isinstance(model, str) else None
    configured = Config() if config is None else read_config(config, registry().names)
    choices = configured.choices_for(path).then(given)
    targets = choices.make_targets(path)
    if len(targets) > 1:
        raise UsageError(f"{config} names several targets or chips; choose one with target= and soc=")
    settings, baseline = _in_project(path, configured, choices, choices.make_settings(runtime, on_target=on_target))
    if runtime is not None:
        protect_dependencies([older if isinstance(older, str) else None, runtime.reference], runtime.inputs)
    result = next(lint_targets(model, targets, settings, compare_with=older))
    return result if baseline is None else baseline.apply(result, registry().run_by(settings))


def _in_project(
    path: Path | None, configured: Config, choices: Choices, settings: Settings
) -> tuple[Settings, BaselineFile | None]:
    """The settings with the project's root, and the baseline."""
    files = [path] if path is not None and is_model_file(str(path)) else []
    config_folders = [] if configured.folder is None else [configured.folder]
    root = project_root(files, config_folders)
    baseline = None
    if choices.baseline is not None:
        naming = config_folders if is_same_file(choices.baseline, configured.choices_for(path).baseline) else []
        baseline = BaselineFile(Baseline.read(choices.baseline), baseline_root(choices.baseline, naming, files, root))
    return replace(settings, root=root), baseline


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
    settings, known = _in_project(path, configured, choices, choices.make_settings(runtime))
    results = lint_bundle_at(str(path), lambda model: configured.choices_for(model).then(given), settings)
    return tuple(each if known is None else known.apply(each, registry().run_by(settings)) for each in results)
