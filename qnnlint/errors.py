"""Errors that users can cause. Their text is one line that names the cause."""

import errno


class QnnlintError(Exception):
    """Something could not be checked."""


class UsageError(QnnlintError, ValueError):
    """A flag, an argument or a configuration file is wrong."""


class ModelError(QnnlintError):
    """A file is not a readable ONNX model."""


def os_reason(error: OSError) -> str:
    """`no such file`, `permission denied`."""
    # Windows finds a name with a wildcard invalid, and not just absent.
    wildcard = error.errno == errno.EINVAL and any(char in str(error.filename) for char in "*?")
    if isinstance(error, FileNotFoundError) or wildcard:
        return "no such file"
    return (error.strerror or str(error)).lower()
