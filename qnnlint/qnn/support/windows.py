"""The sliding window of a convolution or pool."""

from typing import NamedTuple

from qnnlint.ort.verdict import Effect, Refusal
from qnnlint.qnn.support.nn_operands import dims, integers
from qnnlint.qnn.support.refusals import require_attribute, wrong_attribute
from qnnlint.qnn.unit import Unit


class Window(NamedTuple):
    """One entry for each spatial axis."""

    sizes: tuple[int, ...]
    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    same: bool  # whether `auto_pad` asks for an output of size / stride

    @property
    def dilated(self) -> bool:
        return any(step != 1 for step in self.dilations)

    @property
    def strided(self) -> bool:
        return any(step != 1 for step in self.strides)

    @property
    def only_skips(self) -> bool:
        return self.strided and set(self.kernel) == {1}


def window_of(unit: Unit) -> Window:
    sizes = dims(unit.input(0))[2:]
    axes, filters = len(sizes), dims(unit.input(1))[2:]
    kernel = filters if len(filters) == axes else integers(unit, "kernel_shape", axes, 1)
    strides = tuple(max(step, 1) for step in integers(unit, "strides", axes, 1))
    same = unit.attribute("auto_pad") in ("SAME_UPPER", "SAME_LOWER")
    return Window(sizes, kernel, strides, integers(unit, "dilations", axes, 1), same)


def require_known_padding(unit: Unit) -> Refusal | None:
    return require_attribute(unit, "auto_pad", "NOTSET", ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"))


def require_undilated(unit: Unit, window: Window, remedy: str) -> Refusal | None:
    return wrong_attribute(unit, "dilations", list(window.dilations), "all 1", remedy) if window.dilated else None


def require_covered(unit: Unit, window: Window, effect: Effect) -> Refusal | None:
    """Where the stride skips the input's end, SAME works out a negative padding. The provider survives only -1."""
    if not window.same:
        return None
    axes = zip(window.sizes, window.kernel, window.strides, dims(unit.output())[2:], strict=False)
    if all((count - 1) * stride + width - size >= -1 for size, width, stride, count in axes):
        return None
    reason = f"{unit.op_type}'s stride is so much wider than its kernel that auto_pad works out a negative padding"
    return Refusal("attribute", reason, "replace auto_pad with explicit pads, none below 0", effect=effect)
