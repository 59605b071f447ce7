"""Runs `--fix`, and checks its flags."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from qnnlint.errors import UsageError
from qnnlint.wording import listing

if TYPE_CHECKING:
    from qnnlint.config.settings import Settings
    from qnnlint.finding import Result
    from qnnlint.target import Target

_NEEDED_MODULES = ("onnx_ir", "onnxscript")


def check_arguments(args: argparse.Namespace, model_count: int, target_count: int) -> None:
    if not args.fix:
        for flag, given in (("--unsafe-fixes", args.unsafe_fixes), ("--output-model", args.output_model)):
            if given:
                raise UsageError(f"{flag} needs --fix")
        return
    if target_count > 1:
        raise UsageError("--fix mends a model for one target and chip; give --target and --soc once each")
    if args.output_model is not None and model_count > 1:
        raise UsageError(f"--output-model names one file, but there are {model_count:,} models")
    if args.output_model is not None and args.output_model.name in ("", "-", ".."):
        raise UsageError(f"--output-model needs the name of a file, not '{args.output_model}'")
    needed = (*_NEEDED_MODULES, *(() if args.runtime_python else ("onnxruntime",)))
    if missing := [name for name in needed if find_spec(name) is None]:
        remedy = "install the extra qnnlint[fix] (in a checkout: pip install '.[fix]')"
        raise UsageError(f"--fix needs {listing(missing)}: {remedy}")


def output_for(path: Path, args: argparse.Namespace) -> Path:
    output: Path = args.output_model or path.with_suffix(".qnn.onnx")
    return output


def fix_model(
    path: Path, target: Target, settings: Settings, args: argparse.Namespace, progress: Callable[[str], None]
) -> Result:
    """The result of the new model, with `fixes` set."""
    from qnnlint.engine.repository import first_holding
    from qnnlint.fix import fix_file

    if path == Path("-") or (path.exists() and not path.is_file()):
        raise UsageError("--fix reads the model several times, so it needs a file rather than a pipe")
    output = output_for(path, args)
    if settings.root is not None and first_holding([settings.root], [output]) is None:
        settings = replace(settings, root=None)  # the report is about the output, which lies in another project
    choices = {"unsafe": args.unsafe_fixes, "overwrite": args.overwrite}
    return fix_file(path, output, target, settings, progress=progress, **choices)
