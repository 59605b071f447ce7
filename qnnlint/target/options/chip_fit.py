"""Options that ask for another chip, or for more than this one has."""

from collections.abc import Iterator

from qnnlint.target.chips import CHIP_OF_ARCH, CHIPS, RUNTIME_CHIP_NAMES, Chip
from qnnlint.target.options.flaw import Flaw, Outcome
from qnnlint.target.options.table import is_on, read
from qnnlint.target.options.values import compiles_for_several_chips
from qnnlint.target.target import Target, leading_integer

BF16_CHIP = CHIPS[88]  # the provider lets any higher number through, but the compiler refuses them all
_UDMA_ARCH = 81


def review(target: Target) -> Iterator[Flaw]:
    chips = [chip for chip in map(_chip, read(target, "soc_model").split(",")) if chip is not None]
    if is_on(target, "htp_bf16_enable"):  # the provider checks this on any backend
        yield from _bf16(target, chips)
    if not target.is_htp:
        return
    if chips and target.chip not in chips:
        message = f"soc_model={read(target, 'soc_model')} compiles for another chip than the target, {target.chip.part}"
        yield _mismatch("soc_model", message, f"set soc_model={target.soc}")
    if not compiles_for_several_chips(target):
        yield from _architecture(target, chips[0] if chips else None)
        yield from _vtcm(target)
    if is_on(target, key := "extended_udma") and target.chip.arch < _UDMA_ARCH:
        message = f"{key}=1 needs HTP v{_UDMA_ARCH}, so session creation fails on {_describe(target)}"
        yield Flaw("fatal-option", "fails", key, message, "remove it for this chip", cause="option-for-other-chip")


def _chip(value: str) -> Chip | None:
    return RUNTIME_CHIP_NAMES.get(value.upper()) or CHIPS.get(leading_integer(value) or 0)


def _describe(target: Target) -> str:
    return f"{target.chip.part} (v{target.chip.arch}{', assumed' if target.soc_assumed else ''})"


def _mismatch(key: str, message: str, remedy: str, outcome: Outcome = "defeated") -> Flaw:
    return Flaw("mismatched-option", outcome, key, message, remedy, cause="option-for-other-chip")


def _architecture(target: Target, named: Chip | None) -> Iterator[Flaw]:
    arch = next((arch for arch in CHIP_OF_ARCH if str(arch) == read(target, "htp_arch")), None)
    if named is not None and arch not in (None, named.arch):
        message = f"htp_arch={arch} is overruled by soc_model: {named.part} is v{named.arch}"
        yield _mismatch("htp_arch", message, "remove htp_arch")
    elif named is None and arch not in (None, target.chip.arch):
        message = f"htp_arch={arch} compiles for another architecture than that of {_describe(target)}"
        yield _mismatch("htp_arch", message, f"replace it with soc_model={target.soc}")
    elif named is not None and arch is None and named.number in CHIP_OF_ARCH and not named.product:
        message = f"soc_model={named.number} is the chip {named.part} (v{named.arch}), not an architecture"
        remedy = f"if you meant HTP v{named.number}, give that chip's own number (see --list-socs)"
        yield _mismatch("soc_model", message, remedy, "advice")


def _vtcm(target: Target) -> Iterator[Flaw]:
    size, most = leading_integer(read(target, "vtcm_mb")) or 0, target.chip.vtcm_mb
    if size > most:
        message = f"vtcm_mb={size} is more than the {most} MB of {_describe(target)}; it compiles, but cannot load"
        outcome: Outcome = "advice" if target.soc_assumed else "defeated"
        yield Flaw(
            "mismatched-option",
            outcome,
            "vtcm_mb",
            message,
            f"remove it, or set vtcm_mb={most}",
            "source",
            cause="option-for-other-chip",
        )


def _bf16(target: Target, chips: list[Chip]) -> Iterator[Flaw]:
    key = "htp_bf16_enable"
    remedy = f"remove it; it works only with soc_model={BF16_CHIP.number} ({BF16_CHIP.part})"
    several = compiles_for_several_chips(target)
    if not chips and target.chip == BF16_CHIP:
        message = f"{key}=1 fails session creation unless the application passes soc_model too"
        yield _mismatch(key, message, f"set soc_model={target.soc}", "advice")
    elif several or not chips or chips[0].number < BF16_CHIP.number:
        given = f"soc_model={read(target, 'soc_model')}" if chips else "no soc_model"
        yield Flaw(
            "fatal-option",
            "fails",
            key,
            f"{key}=1 with {given} fails session creation",
            remedy,
            cause="option-for-other-chip",
        )
