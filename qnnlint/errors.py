"""Errors that users can cause. Their text is one line that names the cause."""


class QnnlintError(Exception):
    """Something could not be checked."""


class UsageError(QnnlintError, ValueError):
    """A flag, an argument or a configuration file is wrong."""


class ModelError(QnnlintError):
    """A file is not a readable ONNX model."""


def os_reason(error: OSError) -> str:
    """`no such file`, `permission denied`."""
    if isinstance(error, FileNotFoundError):
        return "no such file"
    return (error.strerror or str(error)).lower()
