"""`--fix`: its flags, and the way into `qnnlint.fix`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(fix=False, overwrite=False)


def check_arguments(args: argparse.Namespace, model_count: int, target_count: int) -> None:
    """Raise `UsageError` on flags that make no sense together."""
