"""The command line's flags."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from qnnlint.cli import fix_command, runtime_arguments
from qnnlint.config.settings import FAIL_ON
from qnnlint.errors import UsageError
from qnnlint.report import FORMATS
from qnnlint.version import __version__
from qnnlint.wording import did_you_mean

_EPILOG = """\
exit codes: 0 nothing at or above --fail-on, 1 findings, 2 something could not be checked

examples:
  qnnlint model.onnx --soc x-elite
  qnnlint models/ --target qnn-gpu --format sarif --output qnnlint.sarif
  qnnlint model.onnx --fix --dim batch_size=1 --dim sequence_length=128"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see --help)")


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="qnnlint",
        usage="qnnlint PATH... [options]",
        description="Says what a Snapdragon will do with an ONNX model, why, and how to mend it.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # an abbreviation would break when a flag is added
    )
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="a model, a folder, a genai_config.json, or - for standard input"
    )
    parser.add_argument("--owners", action="store_true", help="lint the bundle or model that each file is part of")
    for add in (_target, _rules, _team, _output, runtime_arguments.add_arguments, fix_command.add_arguments, _listings):
        add(parser)
    return parser


def _target(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("target (* may be repeated)").add_argument
    add("--target", action="append", metavar="NAME", help="qnn-htp (the default; also qnn-npu) or qnn-gpu *")
    add("--soc", action="append", metavar="CHIP", help="soc_model number, part or product name (default: 60) *")
    add("--runtime-version", metavar="X.Y.Z", help="the onnxruntime-qnn release on the target")
    add("--ep-option", action="append", metavar="KEY=VALUE", help="a provider option, as the application gives it *")
    add("--session-option", action="append", metavar="KEY=VALUE", help="a session option *")
    add("--run-option", action="append", metavar="KEY=VALUE", help="a run option *")
    add("--options-from", type=Path, metavar="FILE", help="read the options from a genai_config.json")
    add("--memhandle", action="store_true", default=None, help="--ep-option enable_htp_shared_memory_allocator=1")
    add("--dim", action="append", metavar="NAME=N", help="lint as if this dimension were fixed *")


def _rules(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("rules").add_argument
    add("--select", action="append", metavar="RULES", help="run only these rules (comma-separated, or all)")
    add("--extend-select", action="append", metavar="RULES", help="run these opt-in rules as well")
    add("--ignore", action="append", metavar="RULES", help="leave out these rules, or causes (CAUSE or RULE/CAUSE)")
    add("--fail-on", type=str.lower, choices=FAIL_ON, help="the least severity that exits 1 (default: warning)")
    add("--input-range", action="append", metavar="[NAME=]LOW:HIGH", help="the values of an input, or of all *")
    add("--scan-weights", action="store_true", default=None, help="stream large weights too, for NaN, Inf and range")
    add("--config", type=Path, metavar="FILE", help="use this file, not the nearest qnnlint.yaml or pyproject.toml")
    add("--no-config", action="store_true", help="use no configuration file")


def _team(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("baselines and budgets").add_argument
    add("--baseline", type=Path, metavar="FILE", help="report only the findings that this baseline lacks")
    add("--write-baseline", type=Path, metavar="FILE", help="accept the present findings into this baseline")
    add("--compare", metavar="OLD", help="say what changed since this older model")
    add("--max-partitions", metavar="N", help="fail on more partitions than this")
    add("--min-compute-share", metavar="SHARE", help="fail on less compute on the target than this, such as 95%%")


def _output(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--format", type=str.lower, choices=FORMATS, default="text", help="the report's format (default: text)")
    add("--output", type=Path, metavar="FILE", help="write the report here, not to standard output")
    add("--report", action="append", metavar="FORMAT=FILE", help="write a further report *")
    add("--sarif-category", default="qnnlint", metavar="NAME", help="keeps several uploads apart (default: qnnlint)")
    add("--color", type=str.lower, choices=("auto", "always", "never"), default="auto", help="(default: auto)")
    add("--jobs", metavar="N", help="lint in this many processes (default: one per core, for many models)")


def _listings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("instead of linting").add_mutually_exclusive_group().add_argument
    add("--explain", metavar="RULE", help="print the documentation of a rule or a cause")
    add("--list-rules", action="store_true", help="list the rules; with --format json, their causes too")
    add("--list-socs", action="store_true", help="list the chips")
    add("--schema", type=str.lower, choices=("config", "report"), help="print a JSON Schema")
    add("--completion", type=str.lower, choices=("bash", "zsh", "tcsh"), help="print a shell completion script")
    add("--version", action="version", version=f"qnnlint {__version__}")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = make_parser()
    args, rest = parser.parse_known_args(argv)
    flags = [
        word for word in rest[: rest.index("--") if "--" in rest else None] if word.startswith("-") and word != "-"
    ]
    if flags:
        known = (flag for action in parser._actions for flag in action.option_strings)
        raise UsageError(f"unknown flag {flags[0]}{did_you_mean(flags[0].partition('=')[0], known)}")
    args.paths += [word for word in rest if word != "--"]  # paths may follow flags as well as precede them
    if args.explain is not None or args.list_rules or args.list_socs or args.schema or args.completion:
        args.paths = []
    elif not args.paths:
        parser.error("give a model or a folder to lint")
    return args
