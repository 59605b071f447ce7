"""Refuses to run on a library that is too old, which pip allows when another package pins it."""

import re

from qnnlint.errors import UsageError

LEAST_ONNX = (1, 24)  # older ones lack schemas and inference that the verdicts rest on, and give false errors


def require_onnx() -> None:
    import onnx

    if tuple(map(int, re.findall(r"\d+", onnx.__version__)[:2])) < LEAST_ONNX:
        raise UsageError(
            f"onnx {onnx.__version__} is too old: qnnlint needs {'.'.join(map(str, LEAST_ONNX))} or later; install"
            " qnnlint in an environment of its own (python3 -m venv, or pipx), which leaves this one as it is"
        )
