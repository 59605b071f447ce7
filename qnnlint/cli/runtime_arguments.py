"""The flags of the runtime check."""

import argparse
import os
from dataclasses import fields

from qnnlint.cli.flag_choices import pairs
from qnnlint.errors import UsageError
from qnnlint.runtime_check.settings import PROFILE_LEVELS, RuntimeSettings

# Fields whose flags other commands share.
_SHARED = ("overwrite", "input_ranges")
_FOR_FIX = ("inputs", "state", "seed", "sample_seconds", "min_cosine")
_FOR_REFERENCE = (*_FOR_FIX, "reference", "search_seconds")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    usual = RuntimeSettings()
    add = parser.add_argument_group("runtime check", "Ask the real runtime. Needs the `runtime` extra.").add_argument
    add("--runtime-check", action="store_true", help="create the session, run it, time it and compare it with the CPU")
    add("--timeout", type=float, metavar="SECONDS", help=f"deadline for each phase (default: {usual.timeout:g})")
    add("--run-anyway", action="store_true", default=None, help="try a model that is known to hang")
    add(
        "--inputs",
        action="append",
        metavar="PATH",
        help="samples: .npz, .npy, a folder of them or of ONNX test data, or NAME=PATH; other inputs are generated",
    )
    add("--state", action="append", metavar="OUTPUT=INPUT", help="feed an output back, over the samples in order")
    add(
        "--sample-seconds",
        type=float,
        metavar="SECONDS",
        help=f"time for running the samples; the first always runs (default: {usual.sample_seconds:g})",
    )
    add("--seed", type=int, metavar="N", help=f"of the generated inputs (default: {usual.seed})")
    add("--reference", metavar="FILE", help="the float model, to measure quantisation loss; works on the CPU alone")
    add("--min-cosine", type=float, metavar="X", help=f"least similarity of an output (default: {usual.min_cosine})")
    add("--runs", type=int, metavar="N", help=f"the most timed runs (default: {usual.runs})")
    add("--run-seconds", type=float, metavar="SECONDS", help=f"the most time on them (default: {usual.run_seconds:g})")
    add("--latency-budget", type=float, metavar="MS", help="report a median run on a device that takes longer")
    add(
        "--search-seconds",
        type=float,
        metavar="SECONDS",
        help=f"time for finding the nodes at fault; 0 turns it off (default: {usual.search_budget:g})",
    )
    add(
        "--save-repro",
        metavar="PATH",
        help="write the smallest failing model and its inputs to this .onnx file or folder",
    )
    add("--save-context", metavar="PATH", help="compile for --soc to an EPContext model, in this .onnx file or folder")
    add("--save-dlc", metavar="FOLDER", help="write each partition as a DLC file")
    add("--profile", type=str.lower, choices=PROFILE_LEVELS, help="profile a run and show the costliest nodes")
    add("--save-profile", metavar="FOLDER", help="keep the profiler's files")
    add("--remote", metavar="[USER@]HOST", help="run the check on that machine, through ssh")
    add("--remote-python", metavar="PATH", help="the Python there that has onnxruntime-qnn (default: python3, python)")
    add("--ssh-option", dest="ssh_options", action="append", metavar="KEY=VALUE", help="passed to `ssh -o`")


def settings_from(args: argparse.Namespace) -> RuntimeSettings | None:
    """None when nothing is to be run."""
    names = [field.name for field in fields(RuntimeSettings) if field.name not in _SHARED]
    given = {name: value for name in names if (value := getattr(args, name)) is not None}
    if not args.runtime_check:
        allowed = (*_FOR_FIX * args.fix, *_FOR_REFERENCE * (args.reference is not None))
        for name in (name for name in given if name not in allowed):
            needs = "--runtime-check" + " or --reference" * (name in _FOR_REFERENCE) + " or --fix" * (name in _FOR_FIX)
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
