"""Runs `--fix`, and checks its flags."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from qnnlint.errors import UsageError

if TYPE_CHECKING:
    from qnnlint.config.settings import Settings
    from qnnlint.engine.analysis import Progress
    from qnnlint.finding import Result
    from qnnlint.target import Target


def check_arguments(args: argparse.Namespace, model_count: int, target_count: int) -> None:
    if not args.fix:
        for flag, given in (("--unsafe-fixes", args.unsafe_fixes), ("--output-model", args.output_model)):
            if given:
                raise UsageError(f"{flag} needs --fix")
        return
    from qnnlint.fix_api import output_for, require_fix_extra

    if target_count > 1:
        raise UsageError("--fix mends a model for one target and chip; give --target and --soc once each")
    if args.output_model is not None and model_count > 1:
        raise UsageError(f"--output-model names one file, but there are {model_count:,} models")
    output_for(Path("model"), args.output_model)
    require_fix_extra(own_runtime=not args.runtime_python)


def fix_model(path: Path, target: Target, settings: Settings, args: argparse.Namespace, progress: Progress) -> Result:
    from qnnlint.fix_api import fix_path, output_for

    output, unsafe = output_for(path, args.output_model), args.unsafe_fixes
    return fix_path(path, output, target, settings, unsafe=unsafe, overwrite=args.overwrite, progress=progress)
