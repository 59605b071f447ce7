"""The Snapdragon chips that the HTP compiler knows, as it describes them in its context binaries."""

import re
from typing import NamedTuple

from qnnlint.errors import UsageError
from qnnlint.wording import did_you_mean


class Chip(NamedTuple):
    number: int  # the runtime's `soc_model`
    part: str
    arch: int
    vtcm_mb: int
    has_float: bool  # follows the chip, not the architecture
    product: str = ""  # marketing name; not checked against a Qualcomm source


_TABLE = (
    Chip(30, "SM8350", 68, 4, True, "888"),
    Chip(39, "SA8295", 68, 8, True),
    Chip(62, "SA8540", 68, 8, True),
    Chip(63, "AIC100", 68, 8, True),
    Chip(34, "SM8325", 68, 4, False),
    Chip(37, "SC8280X", 68, 4, False, "8cx Gen 3"),
    Chip(32, "SM7350", 68, 2, False),
    Chip(35, "SM7325", 68, 2, False),
    Chip(38, "SM7315", 68, 2, False),
    Chip(93, "QCS6490", 68, 2, False),
    Chip(36, "SM8450", 69, 8, True, "8 Gen 1"),
    Chip(42, "SM8475", 69, 8, True, "8+ Gen 1"),
    Chip(53, "SXR2230P", 69, 8, True),
    Chip(41, "SM7450", 69, 2, True),
    Chip(54, "SM7475", 69, 4, False),
    Chip(43, "SM8550", 73, 8, True, "8 Gen 2"),
    Chip(52, "SA8255", 73, 8, True),
    Chip(60, "SC8380XP", 73, 8, True, "X Elite"),
    Chip(66, "QCS8550", 73, 8, True),
    Chip(77, "QCS9100", 73, 8, True),
    Chip(89, "QCM8538", 73, 8, True),
    Chip(119, "IQX5121", 73, 8, True),
    Chip(120, "SC8340XP", 73, 8, True),
    Chip(85, "SM8735", 73, 8, False),
    Chip(68, "SM8635", 73, 4, False, "8s Gen 3"),
    Chip(70, "SM7675", 73, 4, False),
    Chip(86, "SM7750", 73, 4, False),
    Chip(91, "SM7775", 73, 4, False),
    Chip(102, "CQ7790M", 73, 4, False),
    Chip(45, "SXR1230P", 73, 2, False),
    Chip(46, "SSG2115P", 73, 2, False),
    Chip(50, "SM6450", 73, 2, False),
    Chip(58, "SSG2125P", 73, 2, False),
    Chip(61, "SM7435", 73, 2, False),
    Chip(64, "SM7550", 73, 2, False),
    Chip(73, "SM7635", 73, 2, False),
    Chip(74, "SM6650", 73, 2, False),
    Chip(76, "SM6475", 73, 2, False),
    Chip(78, "QCM6690", 73, 2, False),
    Chip(100, "SAR1165P", 73, 2, False),
    Chip(101, "SAR1180P", 73, 2, False),
    Chip(57, "SM8650", 75, 8, True, "8 Gen 3"),
    Chip(67, "SA8620P", 75, 8, True),
    Chip(82, "QCS8300", 75, 8, True),
    Chip(90, "QCS8625", 75, 8, True),
    Chip(69, "SM8750", 79, 8, True, "8 Elite"),
    Chip(75, "SXR2330P", 79, 8, True),
    Chip(104, "CQ8725S", 79, 8, True),
    Chip(105, "CQ8750S", 79, 8, True),
    Chip(87, "SM8850", 81, 8, True, "8 Elite Gen 5"),
    Chip(88, "SC8480XP", 81, 8, True, "X2 Elite"),
    Chip(92, "SM8850L", 81, 8, True),
    Chip(94, "SC8440XP", 81, 8, True),
    Chip(97, "SM8845", 81, 8, True),
    Chip(99, "QCM8838", 81, 8, True),
    Chip(109, "QCS8845", 81, 8, True),
    Chip(72, "SA8797", 81, 16, True),
    Chip(123, "SM7950", 81, 4, True),
    Chip(115, "QMX115", 81, 2, True),
    Chip(117, "IPQ9650", 81, 2, True),
    Chip(95, "SAR2230P", 81, 4, False),
    Chip(96, "SW6100", 81, 4, False),
    Chip(110, "XRV7200", 81, 4, False),
    Chip(111, "XRV7205", 81, 4, False),
    Chip(108, "CPN3050_SIM", 81, 3, False),
    Chip(103, "SM8975", 85, 12, True),
    Chip(112, "SM8975L", 85, 8, True),
    Chip(113, "SM8950", 85, 8, True),
    Chip(114, "SA8787", 85, 16, True),
)

CHIPS = {chip.number: chip for chip in _TABLE}
DEFAULT_CHIP = CHIPS[60]

# The only names that the runtime's own `soc_model` option understands.
RUNTIME_CHIP_NAMES = {
    CHIPS[number].part: CHIPS[number] for number in (30, 34, 36, 42, 43, 57, 60, 68, 69, 70, 87, 88, 103)
}

# The chip that the compiler picks when it is given only `htp_arch`.
CHIP_OF_ARCH = {68: CHIPS[30], 69: CHIPS[36], 73: CHIPS[43], 75: CHIPS[57], 79: CHIPS[69], 81: CHIPS[87]}


class Alias(NamedTuple):
    """Another name under which a chip is sold."""

    name: str
    number: int
    source: str  # or ASSUMED


ASSUMED = "assumed"
_SDK = "Qualcomm's AI Engine Direct SDK 2.25"  # the table of devices in its overview
_AI_HUB = "qualcomm/ai-hub-models"  # its scorecard gives the 8-core X Plus soc_model 60
# No source was found for the soc_model of these SKUs. Each is taken for the product that its prefix names.
_X_SKUS = "X1E-78-100 X1E-80-100 X1E-84-100 X1E-00-1DE X1P-42-100 X1P-46-100 X1P-64-100 X1P-66-100 X1-26-100"
_X2_SKUS = "X2E-80-100 X2E-88-100 X2E-96-100"
ALIASES = (
    Alias("x-plus", 60, _AI_HUB),
    Alias("x-plus-8-core", 60, _AI_HUB),
    *(Alias(name, 60, ASSUMED) for name in _X_SKUS.split()),
    *(Alias(name, 88, ASSUMED) for name in (*_X2_SKUS.split(), "x2-elite-extreme")),
    Alias("SC8280XP", 37, ASSUMED),
    Alias("QCM6490", 35, _SDK),
    Alias("778G", 35, _SDK),
    Alias("780G", 32, _SDK),
    Alias("7-gen-1", 41, _SDK),
    Alias("7-plus-gen-2", 54, _SDK),
    Alias("7-plus-gen-3", 70, _SDK),
    Alias("6-gen-1", 50, _SDK),
)


def product_slug(chip: Chip) -> str:
    """The product name as typed on a command line: `8-plus-gen-1`."""
    return chip.product.lower().replace("+", " plus").replace(" ", "-")


def _letters(name: str) -> str:
    return re.sub(r"[\s_®™-]|\((?:r|tm)\)|snapdragon|qualcomm", "", name.lower().replace("+", "plus"))


def find_chip(name: str | int) -> Chip:
    """Look a chip up by `soc_model` number, part name, product name or alias."""
    wanted = _letters(str(name))
    for chip in _TABLE:
        if wanted and wanted in (str(chip.number), _letters(chip.part), _letters(chip.product)):
            return chip
    for alias in ALIASES:
        # A laptop's settings give both, as in `Snapdragon X Elite - X1E80100`.
        if wanted in (family + _letters(alias.name) for family in ("", "x", "xelite", "xplus", "x2elite")):
            return CHIPS[alias.number]
    names = [chip.part for chip in _TABLE] + [product_slug(chip) for chip in _TABLE if chip.product]
    names += [alias.name for alias in ALIASES]
    raise UsageError(f"unknown chip '{name}' (see --list-socs){did_you_mean(str(name), names)}")
