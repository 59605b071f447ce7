"""From the arguments of `lint()` or `fix_model()` to a target and its settings."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from qnnlint.baseline import Baseline
from qnnlint.config.choices import Choices
from qnnlint.config.config_file import Config, read_config
from qnnlint.config.settings import Settings
from qnnlint.engine import arguments
from qnnlint.engine.baseline_file import BaselineFile, baseline_root
from qnnlint.engine.dependencies import protect_dependencies
from qnnlint.engine.repository import is_model_file, project_root
from qnnlint.errors import UsageError
from qnnlint.files.guard import is_same_file
from qnnlint.finding import Result
from qnnlint.rules.registry import registry
from qnnlint.runtime_check.settings import RuntimeSettings
from qnnlint.target import Target

T = TypeVar("T")


class Call(NamedTuple):
    choices: Choices
    config: Path | None
    runtime: RuntimeSettings | None
    on_target: bool


class PreparedCall(NamedTuple):
    target: Target
    settings: Settings
    baseline: BaselineFile | None

    def finish(self, result: Result) -> Result:
        return result if self.baseline is None else self.baseline.apply(result, registry().run_by(self.settings))


def read_call(given: Mapping[str, object], *, fixing: bool = False) -> Call:
    """`given` holds the arguments by name. Raises `UsageError` for a wrong one."""

    def argument(name: str, parse: Callable[[Any], T]) -> T | None:
        return arguments.read(name, given.get(name), parse)

    runtime = argument("runtime_check", arguments.runtime_settings)
    on_target = runtime is not None
    data: dict[str, Any] = {
        "inputs": argument("inputs", arguments.paths),
        "state": argument("state", arguments.options),
        "reference": argument("reference", arguments.path),
        "min_cosine": argument("min_cosine", arguments.number),
    }
    if data := {name: value for name, value in data.items() if value is not None}:
        if runtime is None and "reference" not in data and not fixing:
            raise UsageError(f"{next(iter(data))}: needs runtime_check or reference")
        runtime = replace(runtime or RuntimeSettings(), **data)
    estimating = argument("estimate", arguments.switch)
    limits: dict[str, Any] = {
        "latency_budget": argument("latency_budget", arguments.milliseconds),
        "timeout": argument("timeout", arguments.number),
    }
    if limits := {name: value for name, value in limits.items() if value is not None}:
        if not (on_target or estimating):
            raise UsageError(f"{next(iter(limits))}: needs runtime_check or estimate")
        runtime = replace(runtime or RuntimeSettings(), **limits)
    if given.get("max_latency_growth") is not None and (not estimating or given.get("compare") is None):
        raise UsageError("max_latency_growth: needs estimate and compare")
    config = argument("config", arguments.path)
    choices = Choices(
        targets=argument("target", arguments.target),
        socs=argument("soc", arguments.soc),
        runtime_version=argument("runtime_version", arguments.release),
        ep_options=argument("ep_options", arguments.options) or {},
        session_options=argument("session_options", arguments.options) or {},
        run_options=argument("run_options", arguments.options) or {},
        dims=argument("dims", arguments.dims) or {},
        shapes=argument("shapes", arguments.shapes) or {},
        consts=argument("consts", arguments.consts) or {},
        cut_at=argument("cut_at", arguments.names),
        select=argument("select", arguments.rules),
        extend_select=argument("extend_select", arguments.rules) or (),
        skip=argument("ignore", arguments.rules_or_causes) or (),
        input_ranges=argument("input_ranges", arguments.ranges) or {},
        max_memory=argument("max_memory", arguments.byte_count),
        estimate=estimating,
        latency_budget=limits.get("latency_budget"),
        max_latency_growth=argument("max_latency_growth", arguments.growth),
        scan_weights=argument("scan_weights", arguments.switch),
        baseline=argument("baseline", arguments.path),
    )
    return Call(choices, config, runtime, on_target)


def prepare(path: Path | None, call: Call, older: str | None = None) -> PreparedCall:
    """Reads the configuration and the baseline, and keeps outputs off the other files that the call names."""
    configured = Config() if call.config is None else read_config(call.config, registry().names)
    choices = configured.choices_for(path).then(call.choices)
    targets = choices.make_targets(path)
    if len(targets) > 1:
        raise UsageError(f"{call.config} names several targets or chips; choose one with target= and soc=")
    settings = choices.make_settings(call.runtime, on_target=call.on_target)
    settings = replace(settings, asked_dims=tuple(call.choices.dims))
    if call.runtime is not None:
        protect_dependencies([older, call.runtime.reference], call.runtime.inputs)
    return PreparedCall(targets[0], *in_project(path, configured, choices, settings))


def in_project(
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
