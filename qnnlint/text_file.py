"""Reads text as people's editors save it."""

import codecs
import json
from pathlib import Path
from typing import Any

from qnnlint.errors import UsageError, os_reason
from qnnlint.files.guard import protect

MAX_SETTINGS_BYTES = 16 << 20
_AS_WINDOWS_1252 = "qnnlint.windows-1252"


def _as_windows_1252(error: Any) -> tuple[str, int]:
    return error.object[error.start :].decode("cp1252", "replace"), len(error.object)


# Not a statistical detector such as charset-normalizer: on a file as short as a configuration it misreads valid UTF-8.
codecs.register_error(_AS_WINDOWS_1252, _as_windows_1252)


def decode(data: bytes) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252, with or without a byte order mark, and with any line ending."""
    text = data.decode(json.detect_encoding(data), errors=_AS_WINDOWS_1252)
    return text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff").removesuffix("\x1a")


def read_text(path: Path, most: int = MAX_SETTINGS_BYTES, role: str | None = "a file that this run reads") -> str:
    """The text of a settings file; a `UsageError` names the file and why it cannot be read.

    No output may then replace the file, unless it has no `role`.
    """
    if role is not None:
        protect(path, role)
    try:
        with path.open("rb") as file:
            data = file.read(most + 1)
    except OSError as error:
        raise UsageError(f"{path}: {os_reason(error)}") from None
    if len(data) > most:
        raise UsageError(f"{path}: larger than the limit of {most >> 10:,} KB")
    return decode(data)
