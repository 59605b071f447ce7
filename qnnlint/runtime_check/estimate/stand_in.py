"""The compiler estimates for a few automotive and server chips only, so one of those stands in for the target's."""

from dataclasses import replace

from qnnlint.target import CHIPS, Target
from qnnlint.target.chips import Chip

MODE = "htp_graph_finalization_optimization_mode"
# QCS9100 gets the X Elite's kernels. The calibration is of its cycles.
USUAL_STAND_IN = CHIPS[77]
_ESTIMATED = (52, 62, 63, 72, 77, 114)
_OF_ARCH = {68: CHIPS[62], 69: CHIPS[62]}  # these lack some of v73's ops
_PROVIDER_PREFIX = "ep.qnnexecutionprovider."
# Options that choose the chip, or that would keep the compiler from writing one context binary and its profile.
_LEFT_OUT = (
    "soc_model",
    "htp_arch",
    "backend_type",
    "backend_path",
    "qnn_saver_path",
    "dump_qnn_ir_dlc",
    "ep.share_ep_contexts",
    "ep.stop_share_ep_contexts",
)


def stand_in_chip(chip: Chip) -> Chip:
    if chip.number in _ESTIMATED:
        return chip
    return _OF_ARCH.get(chip.arch, USUAL_STAND_IN)


def inflates_cycles(target: Target) -> bool:
    """In mode 1 the compiler builds much the same kernels as in mode 0, yet estimates up to 150 times the cycles."""
    return target.option(MODE) == "1"


def stand_in_for(target: Target) -> Target:
    """The target on the stand-in chip, with no more VTCM than its own chip has."""
    chip = stand_in_chip(target.chip)
    left_out = (*_LEFT_OUT, MODE) if inflates_cycles(target) else _LEFT_OUT
    provider, session = (
        {key: value for key, value in options.items() if key.removeprefix(_PROVIDER_PREFIX) not in left_out}
        for options in (target.ep_options, target.session_options)
    )
    if target.chip.vtcm_mb < chip.vtcm_mb and target.option("vtcm_mb") in (None, "0"):
        provider["vtcm_mb"] = str(target.chip.vtcm_mb)
    return replace(target, chip=chip, soc_assumed=False, ep_options=provider, session_options=session)
