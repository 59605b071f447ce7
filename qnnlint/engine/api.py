"""`qnnlint.lint()`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import onnx

from qnnlint.baseline import Baseline
from qnnlint.config import values
from qnnlint.config.choices import Choices
from qnnlint.config.config_file import Config, read_config
from qnnlint.engine.results import lint_targets
from qnnlint.errors import UsageError
from qnnlint.finding import Result
from qnnlint.rules.registry import registry
from qnnlint.runtime_check.settings import RuntimeSettings

_Path = str | os.PathLike[str]


def lint(
    model: _Path | onnx.ModelProto,
    target: str | None = "qnn-htp",
    *,
    soc: str | int | None = None,
    runtime_version: str | None = None,
    ep_options: Mapping[str, object] | None = None,
    session_options: Mapping[str, object] | None = None,
    run_options: Mapping[str, object] | None = None,
    dims: Mapping[str, int] | None = None,
    select: str | Iterable[str] | None = None,
    extend_select: str | Iterable[str] = (),
    ignore: str | Iterable[str] = (),
    input_ranges: Mapping[str, tuple[float, float]] | None = None,
    scan_weights: bool | None = None,
    config: _Path | None = None,
    baseline: _Path | None = None,
    compare: _Path | onnx.ModelProto | None = None,
    runtime_check: bool | RuntimeSettings = False,
) -> Result:
    """Lint one model for one target. The arguments mean what the flags of the same names do.

    No configuration file is read unless `config` names one; `target=None` then takes the target from it.
    A model that cannot be read gives a result with `errors`. A wrong argument raises `UsageError`.
    """
    if not isinstance(model, str | os.PathLike | onnx.ModelProto):
        raise UsageError(f"model must be a path or an onnx.ModelProto, not {type(model).__name__}")
    given = Choices(
        targets=None if target is None else (target,),
        socs=None if soc is None else (str(soc),),
        runtime_version=runtime_version,
        ep_options=_texts(ep_options),
        session_options=_texts(session_options),
        run_options=_texts(run_options),
        dims={name: values.dim_size(name, size) for name, size in _texts(dims).items()},
        select=None if select is None else _rules(select),
        extend_select=_rules(extend_select),
        skip=_rules(ignore),
        input_ranges={name: values.value_range(f"{low}:{high}") for name, (low, high) in (input_ranges or {}).items()},
        scan_weights=scan_weights,
        baseline=None if baseline is None else Path(baseline),
    )
    path = None if isinstance(model, onnx.ModelProto) else Path(model)
    configured = Config() if config is None else read_config(Path(config), registry().rules)
    choices = configured.choices_for(path).then(given)
    targets = choices.make_targets(path)
    if len(targets) > 1:
        raise UsageError(f"{config} names several targets or chips; choose one with target= and soc=")
    settings = choices.make_settings(RuntimeSettings() if runtime_check is True else runtime_check or None)
    result = next(lint_targets(model, targets, settings, compare_with=compare))
    if choices.baseline is None:
        return result
    return Baseline.read(choices.baseline).apply(result, registry().run_by(settings))


def _texts(options: Mapping[str, object] | None) -> dict[str, str]:
    return {key: str(value) for key, value in (options or {}).items()}


def _rules(ids: str | Iterable[str]) -> tuple[str, ...]:
    return values.rule_ids([ids] if isinstance(ids, str) else ids, registry().rules)
