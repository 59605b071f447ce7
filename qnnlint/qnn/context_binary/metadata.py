"""The compatibility record that the provider leaves in a compiled model's metadata."""

from collections.abc import Mapping

from qnnlint.qnn.context_binary.description import Build, Description, sdk_version
from qnnlint.target.chips import CHIP_OF_ARCH, CHIPS
from qnnlint.target.target import leading_integer

_KEY = "ep_compatibility_info.QNNExecutionProvider"
_VTCM_MB_WITHOUT_CHIP = 4


def describe_metadata(metadata: Mapping[str, str]) -> Description:
    fields = metadata.get(_KEY, "").split(":")
    if len(fields) == 6:  # before 2.5.0; its architecture field is not to be trusted
        return Description(_number(fields[0]), sdk_version(fields[1]))
    if len(fields) != 8 or fields[0] != "v2":
        return Description()
    columns = ([_number(value) for value in field.split(",")] for field in fields[4:7])
    builds = (_build(*row) for row in zip(*columns, strict=False))
    return Description(_number(fields[1]), sdk_version(fields[2]), tuple(filter(None, builds)))


def _number(text: str) -> int:
    return leading_integer(text) or 0


def _build(arch: int, soc: int, vtcm_mb: int) -> Build | None:
    """The fields echo the options, 0 for unset, and the compiler lets the chip overrule the architecture."""
    if chip := CHIPS.get(soc):
        return Build(chip, chip.arch, vtcm_mb or chip.vtcm_mb)
    if arch:
        return Build(CHIP_OF_ARCH.get(arch), arch, vtcm_mb or _VTCM_MB_WITHOUT_CHIP)
    return None
