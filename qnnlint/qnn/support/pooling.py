"""What the defects of pools have in common."""

from qnnlint.ops.window import Window, WindowAxis
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.unit import Unit

AVERAGES = ("AveragePool", "LpPool")
AS_CONV = "write it as a depthwise Conv with constant weights"
REWRITES = ("lower-pool",)


def pool_examples(shape: str, attributes: str) -> Examples:
    return Examples(f"float[{shape}] x", f"y = AveragePool<{attributes}>(x)")


def overhang(axis: WindowAxis) -> int:
    """How far the last window reaches beyond the input. It is negative where the end of the input is left out."""
    return axis.last_start + axis.extent - axis.before - axis.size


def reads_padding(window: Window) -> bool:
    return any(axis.before or (axis.after and overhang(axis) > 0) for axis in window.axes)


def is_quantised(unit: Unit) -> bool:
    return unit.is_qdq_group and unit.op_type != "LpPool"


def has_own_kernel(unit: Unit, window: Window) -> bool:
    """HTP has kernels for two windows, and takes another path for the rest."""
    return window.kernel in ((3, 3), (5, 5)) and min(unit.output_dims[1:]) > 1


def counts_padding(unit: Unit, window: Window) -> bool:
    """HTP makes an LpPool of an average that leaves the padding out."""
    return unit.op_type == "AveragePool" and window.counts_padding
