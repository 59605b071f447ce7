"""Describes a context binary from its two ends, whatever its size."""

import re
import struct
from collections.abc import Iterable
from pathlib import Path

from qnnlint.qnn.context_binary.description import Build, Description
from qnnlint.qnn.context_binary.header import describe_header
from qnnlint.target import CHIPS

_HEAD_BYTES = 4 << 20
_TAIL_BYTES = 1 << 16
_MAGIC = bytes.fromhex("00000002 00000003")
_PREAMBLE = struct.Struct("<16x3Q")  # the table of contents' size, then the payload's offset and size
_ZIP_MAGIC = b"PK\x03\x04"
_ZIP_END = b"PK\x05\x06"


def describe_file(path: Path) -> Description:
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
            size = file.seek(0, 2)
            file.seek(max(0, size - _TAIL_BYTES))
            return _describe(head, file.read(_TAIL_BYTES), size)
    except OSError as error:
        return Description(damage=f"cannot be read ({(error.strerror or 'unknown error').lower()})")


def describe_stream(pieces: Iterable[bytes], size: int) -> Description:
    """Only an archive, whose index comes last, is read to its end."""
    head = tail = b""
    for piece in pieces:
        head += piece[: _HEAD_BYTES - len(head)]
        tail = (tail + piece[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        if len(head) == _HEAD_BYTES and not head.startswith(_ZIP_MAGIC):
            break
    return _describe(head, tail, size)


def _describe(head: bytes, tail: bytes, size: int) -> Description:
    if not size:
        return Description(damage="is empty")
    if head.startswith(b"version https://git-lfs"):
        return Description(damage="is a Git LFS pointer")
    if head.startswith(_ZIP_MAGIC):
        return _describe_archive(head, tail)
    if size < _PREAMBLE.size:
        return Description(damage=f"is only {size} bytes long")
    if head.startswith(_MAGIC):
        return _describe_single(head, size)
    if re.match(rb"\0\0\0[\x01-\x0f]\0\0\0", head):  # another version of the format
        return Description(archive=False)
    return Description(damage="is not a QNN context binary")


def _describe_single(head: bytes, size: int) -> Description:
    contents_size, payload_start, payload_size = _PREAMBLE.unpack_from(head)
    description = describe_header(head[_PREAMBLE.size : _PREAMBLE.size + contents_size])._replace(archive=False)
    if vtcm := re.search(rb"vtcm_size=([0-9]{1,12});", head):
        builds = tuple(build._replace(vtcm_mb=int(vtcm[1]) >> 20) for build in description.builds)
        description = description._replace(builds=builds)
    expected = payload_start + payload_size
    if size < expected:
        return description._replace(damage=f"is cut short, at {size:,} of {expected:,} bytes")
    if size > expected and description.backend:
        return description._replace(damage=f"has {size:,} bytes where its header says {expected:,}")
    return description


def _describe_archive(head: bytes, tail: bytes) -> Description:
    """A multi-SoC archive stores one binary for each chip, uncompressed and named after it."""
    if _ZIP_END not in tail:
        return Description(archive=True, damage="is cut short: the index of its chips is missing")
    start = head.find(_MAGIC)
    first = describe_header(head[start + _PREAMBLE.size :]) if start >= 0 else Description()
    by_part = {chip.part.lower().encode(): chip for chip in CHIPS.values()}
    chips = [by_part.get(part) for part in dict.fromkeys(re.findall(rb"htp\.cache\.(\w+)\.[0-9]", tail))]
    builds = tuple(Build(chip, chip.arch, 0) for chip in chips if chip) if all(chips) else ()
    return first._replace(builds=builds, archive=True)
