"""Reads text as people's editors save it."""

import codecs
from pathlib import Path

from qnnlint.errors import UsageError, os_reason
from qnnlint.files.guard import protect

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
MAX_SETTINGS_BYTES = 16 << 20


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or Windows-1252, with or without a byte order mark, and with any line ending."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and len(data) >= 2 and (data[0] == 0) != (data[1] == 0):
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode("cp1252" if encoding == "utf-8" else encoding, errors="replace")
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
