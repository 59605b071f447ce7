"""Conditions that convolutions and pools put on their windows."""

from qnnlint.ops.window import AUTO_PADS, Window
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn.support.refusals import require_attribute, wrong_attribute
from qnnlint.qnn.unit import Unit


def require_known_padding(unit: Unit) -> Refusal | None:
    return require_attribute(unit, "auto_pad", "NOTSET", AUTO_PADS)


def require_undilated(unit: Unit, window: Window, remedy: str) -> Refusal | None:
    if not window.dilated:
        return None
    return wrong_attribute(unit, "dilations", list(window.dilations), "all 1", dilation_remedy(window, remedy))


def dilation_remedy(window: Window, otherwise: str) -> str:
    """The provider and the compiler go by the attribute, even on axes where a kernel of 1 makes it mean nothing."""
    is_idle = set(window.needed_dilations) == {1}
    return "remove the dilations, which mean nothing where the kernel is 1" if is_idle else otherwise


def has_negative_padding(window: Window) -> bool:
    """Where the stride skips the input's end, SAME works out a negative padding. The provider survives only -1."""
    return window.same and any(axis.last_start + axis.kernel - axis.size < -1 for axis in window.axes)
