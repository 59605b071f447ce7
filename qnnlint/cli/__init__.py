"""Arguments in, exit code out. Nothing heavy is imported until a model is to be linted."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from qnnlint.cli import console
from qnnlint.cli.arguments import parse
from qnnlint.cli.termination import unwinding_on_termination
from qnnlint.errors import QnnlintError
from qnnlint.report.exit_code import CLEAN, INTERRUPTED, NOT_CHECKED
from qnnlint.requirements import require_onnx


def main(argv: Sequence[str] | None = None) -> int:
    try:
        args = parse(argv)
        if not args.paths:
            from qnnlint.cli.listings import show

            show(args)
            return CLEAN
        require_onnx()
        from qnnlint.cli.lint_command import lint_paths

        return lint_paths(args)
    except QnnlintError as error:
        console.error(str(error))
        return NOT_CHECKED
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:  # Python's own status would be 1, which means findings
        if os.environ.get("QNNLINT_DEBUG") == "1":
            raise
        console.error(f"internal error: {type(error).__name__}: {error} (QNNLINT_DEBUG=1 shows more)")
        return NOT_CHECKED


def run() -> NoReturn:
    """The `qnnlint` command, tuned for a short life."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start a thread for each core
    gc.set_threshold(500_000, 50, 1000)  # a graph is many objects and no garbage
    console.use_utf8()
    outcome: list[int] = []
    atexit.register(_leave_at_once, outcome)  # registered first, so it runs after every other handler
    with unwinding_on_termination():
        outcome.append(main())
    sys.exit(outcome[0])


def _leave_at_once(outcome: list[int]) -> None:
    """Freeing every module and graph object by object would take a twentieth of a run."""
    if outcome:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(outcome[0])
