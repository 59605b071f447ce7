"""The command line's flags, grouped by the job that they serve. The manual's reference is generated from these."""

import argparse
from pathlib import Path

from qnnlint.config.settings import FAIL_ON
from qnnlint.report import FORMATS
from qnnlint.runtime_check.settings import PROFILE_LEVELS, PROVIDERS, RuntimeSettings
from qnnlint.version import __version__

_USUAL = RuntimeSettings()


def add_flags(parser: argparse.ArgumentParser) -> None:
    for add in (_target, _npu, _right, _fast, _language_model, _gate, _reports, _runtime, _listings):
        add(parser)


def _target(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("name the target").add_argument
    add("--target", action="append", metavar="NAME", help="qnn-htp (the default; also qnn-npu) or qnn-gpu *")
    add("--soc", action="append", metavar="CHIP", help="soc_model number, part or product name (default: 60) *")
    add("--runtime-version", metavar="X.Y.Z", help="the onnxruntime-qnn release on the target (default: the newest)")
    add("--ep-option", action="append", metavar="KEY=VALUE", help="a provider option, as the application gives it *")
    add("--session-option", action="append", metavar="KEY=VALUE", help="a key or an attribute of SessionOptions *")
    add("--run-option", action="append", metavar="KEY=VALUE", help="a run option *")
    add("--memhandle", action="store_true", default=None, help="--ep-option enable_htp_shared_memory_allocator=1")


def _npu(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("get a model onto the NPU").add_argument
    add("--dim", action="append", metavar="NAME=N", help="lint as if this dimension were fixed *")
    add("--shape", action="append", metavar="INPUT=SIZES", help="lint as if this input had this shape: x=1,3,48,320 *")
    add("--const", action="append", metavar="INPUT=VALUE", help="lint as if this input were a constant: sr=16000 *")
    add("--cut-at", action="append", metavar="TENSOR", help="lint as if the model ended at this tensor *")
    add("--fix", action="store_true", help="write a mended MODEL.qnn.onnx, verify it, and lint that")
    add("--unsafe-fixes", action="store_true", help="also apply fixes that change results or inputs and outputs")
    add("--output-model", type=Path, metavar="FILE", help="where --fix writes the new model")
    add("--overwrite", action="store_true", help="replace a model or artefact that already exists")


def _right(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("make it right").add_argument
    add("--input-range", action="append", metavar="[NAME=]LOW:HIGH", help="the values of an input, or of all *")
    add("--scan-weights", action="store_true", default=None, help="stream large weights too, for NaN, Inf and range")
    add("--runtime-check", action="store_true", help="create the session, run it, time it and compare it with the CPU")
    add(
        "--inputs",
        action="append",
        metavar="PATH",
        help="samples: .npz, .npy, a folder of them or of ONNX test data, or NAME=PATH; other inputs are generated *",
    )
    add("--state", action="append", metavar="OUTPUT=INPUT", help="feed an output back, over the samples in order *")
    add("--reference", metavar="FILE", help="the float model, to measure quantisation loss; works on the CPU alone")
    add("--min-cosine", type=float, metavar="X", help=f"least similarity of an output (default: {_USUAL.min_cosine})")
    add(
        "--sample-seconds",
        type=float,
        metavar="SECONDS",
        help=f"time for running the samples; the first always runs (default: {_USUAL.sample_seconds:g})",
    )
    add(
        "--search-seconds",
        type=float,
        metavar="SECONDS",
        help=f"time for finding the nodes at fault; 0 turns it off (default: {_USUAL.search_budget:g})",
    )
    add("--seed", type=int, metavar="N", help=f"of the generated inputs (default: {_USUAL.seed})")
    add(
        "--save-repro",
        metavar="PATH",
        help="write the smallest failing model and its inputs to this .onnx file or folder",
    )


def _fast(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("make it fast").add_argument
    add("--estimate", action="store_true", help="compile, and estimate the latency and where it goes, without a device")
    add("--latency-budget", type=float, metavar="MS", help="report an estimate, or a median run, that takes longer")
    add("--max-latency-growth", metavar="SHARE", help="with --estimate and --compare, fail on more growth, such as 2%%")
    add("--runs", type=int, metavar="N", help=f"the most timed runs; 0 stops after the first (default: {_USUAL.runs})")
    add("--run-seconds", type=float, metavar="SECONDS", help=f"the most time on them (default: {_USUAL.run_seconds:g})")
    add(
        "--profile",
        type=str.lower,
        choices=PROFILE_LEVELS,
        help="profile a run on a device, and show the costliest nodes",
    )
    add("--save-profile", metavar="FOLDER", help="keep the profiler's files")


def _language_model(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("ship a language model").add_argument
    add("--options-from", type=Path, metavar="FILE", help="read the options from a genai_config.json")
    add("--owners", action="store_true", help="lint the bundle or model that each file is part of")


def _gate(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("gate it in CI").add_argument
    add("--fail-on", type=str.lower, choices=FAIL_ON, help="the least severity that exits 1 (default: warning)")
    add("--select", action="append", metavar="RULES", help="run only these rules (comma-separated, or all)")
    add("--extend-select", action="append", metavar="RULES", help="run these opt-in rules as well")
    add("--ignore", action="append", metavar="RULES", help="leave out these rules, or causes (CAUSE or RULE/CAUSE)")
    add("--config", type=Path, metavar="FILE", help="use this file, not the nearest qnnlint.yaml or pyproject.toml")
    add("--no-config", action="store_true", help="use no configuration file")
    add("--baseline", type=Path, metavar="FILE", help="report only the findings that this baseline lacks")
    add("--write-baseline", type=Path, metavar="FILE", help="accept the present findings into this baseline")
    add("--compare", metavar="OLD", help="say what changed since this older model")
    add("--max-partitions", metavar="N", help="fail on more partitions than this")
    add("--max-memory", metavar="SIZE", help="fail if weights, activations, inputs and outputs exceed this (200MB)")
    add("--min-compute-share", metavar="SHARE", help="fail on less compute on the target than this, such as 95%%")
    add("--jobs", metavar="N", help="lint in this many processes (default: one per core, for many models)")


def _reports(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("write reports").add_argument
    add("--format", type=str.lower, choices=FORMATS, default="text", help="the report's format (default: text)")
    add("--output", type=Path, metavar="FILE", help="write the report here, not to standard output")
    add("--report", action="append", metavar="FORMAT=FILE", help="write a further report *")
    add("--sarif-category", default="qnnlint", metavar="NAME", help="keeps several uploads apart (default: qnnlint)")
    colours = ("auto", "always", "never")
    add("--color", type=str.lower, choices=colours, default="auto", help="overrules NO_COLOR and FORCE_COLOR")


def _runtime(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("ask the real runtime, with --runtime-check").add_argument
    add("--timeout", type=float, metavar="SECONDS", help=f"deadline for each phase (default: {_USUAL.timeout:g})")
    add("--run-anyway", action="store_true", default=None, help="try a model that is known to hang")
    add("--save-context", metavar="PATH", help="compile for --soc to an EPContext model, in this .onnx file or folder")
    add("--save-dlc", metavar="FOLDER", help="write each partition as a DLC file")
    add(
        "--runtime-python",
        metavar="PATH",
        help="run models in this interpreter or environment, such as the application's; it needs no qnnlint",
    )
    add(
        "--provider",
        type=str.lower,
        choices=PROVIDERS,
        help="take QNN from onnxruntime-qnn 2.x, from 1.x or from Windows ML (default: the first that is installed)",
    )
    add("--provider-library", metavar="FILE", help="register this QNN provider library; with --remote, a path there")
    add("--remote", metavar="[USER@]HOST", help="run the check on that machine, through ssh")
    add("--remote-python", metavar="PATH", help="the Python there that has onnxruntime-qnn (default: python3, python)")
    add("--ssh-option", dest="ssh_options", action="append", metavar="KEY=VALUE", help="passed to `ssh -o` *")


def _listings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("instead of linting").add_mutually_exclusive_group().add_argument
    add("--explain", metavar="RULE", help="print the documentation of a rule or a cause")
    add("--list-rules", action="store_true", help="list the rules; with --format json, their causes too")
    add("--list-socs", action="store_true", help="list the chips")
    add("--schema", type=str.lower, choices=("config", "report"), help="print a JSON Schema")
    add("--completion", type=str.lower, choices=("bash", "zsh", "tcsh"), help="print a shell completion script")
    add("--version", action="version", version=f"qnnlint {__version__}")
