"""Turns the flags of the runtime check into its settings."""

import argparse
import os
from dataclasses import fields

from qnnlint.cli.flag_choices import pairs
from qnnlint.errors import UsageError
from qnnlint.runtime_check.settings import RuntimeSettings

# Fields whose flags other commands share.
_SHARED = ("overwrite", "input_ranges")
_FOR_FIX = ("inputs", "state", "seed", "sample_seconds", "search_seconds", "min_cosine", "runtime_python")
_FOR_REFERENCE = (*_FOR_FIX, "reference")
_FOR_ESTIMATE = ("timeout", "latency_budget", "runtime_python", "provider", "provider_library")


def settings_from(args: argparse.Namespace) -> RuntimeSettings | None:
    """None when nothing is to be run."""
    names = [field.name for field in fields(RuntimeSettings) if field.name not in _SHARED]
    given = {name: value for name in names if (value := getattr(args, name)) is not None}
    if not args.runtime_check:
        allowed = (*_FOR_ESTIMATE * args.estimate, *_FOR_FIX * args.fix, *_FOR_REFERENCE * (args.reference is not None))
        for name in (name for name in given if name not in allowed):
            needs = "--runtime-check" + " or --reference" * (name in _FOR_REFERENCE) + " or --fix" * (name in _FOR_FIX)
            needs += " or --estimate" * (name in _FOR_ESTIMATE)
            raise UsageError(f"--{name.replace('ssh_options', 'ssh_option').replace('_', '-')} needs {needs}")
        if not given:
            return None
    if "state" in given:
        given["state"] = dict(pairs(given["state"], "--state", "OUTPUT=INPUT"))
    several = any(len(values or ()) > 1 for values in (args.paths, args.target, args.soc))
    for name in ("save_repro", "save_context"):
        if given.get(name, "").lower().endswith(".onnx") and (several or any(map(os.path.isdir, args.paths))):
            raise UsageError(f"--{name.replace('_', '-')} names one file for several models or chips; give a folder")
    given.update({name: tuple(value) for name, value in given.items() if isinstance(value, list)})
    return RuntimeSettings(**given, overwrite=getattr(args, "overwrite", False))
