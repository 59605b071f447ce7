"""What HTP gets wrong in a ConvTranspose. `convolution` holds the checks, which it shares with Conv."""

from qnnlint.ops.window import Window
from qnnlint.qnn import defect
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit

_MOVE_OUTPUT_PADDING = (
    "set output_padding to 0, lower the padding at the end to match, and Pad the result with what is left"
)


@defect.miscomputation(
    "ConvTranspose",
    message="HTP gets a grouped 3-D ConvTranspose wrong",
    remedy="use group=1, with zeros in the weight between the groups",
    examples=Examples("float[1,4,3,3,3] x", "y = ConvTranspose<group = {{2|1}}>(x, w)", "float[4,2,2,2,2] w"),
    rewrites=("lower-conv-transpose",),
    key="$op grouped",
)
def grouped_3d_conv_transpose(unit: Unit, _: Surroundings) -> bool:
    """Three spatial axes and several groups."""
    window = Window.of(unit.node)
    return len(window.axes) == 3 and window.group != 1


@defect.miscomputation(
    "ConvTranspose",
    severity="warning",
    message="HTP gets a depthwise ConvTranspose with output_padding wrong",
    remedy=_MOVE_OUTPUT_PADDING,
    examples=Examples(
        "float[1,4,5,5] x",
        "y = ConvTranspose<group = 4, strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [{{1, 1|0, 0}}]>(x, w)",
        "float[4,1,3,3] w",
    ),
    rewrites=("lower-conv-transpose",),
    key="$op depthwise",
)
def depthwise_output_padding(unit: Unit, _: Surroundings) -> bool:
    """Depthwise, with `output_padding`."""
    window = Window.of(unit.node)
    return window.depthwise and window.group > 1 and any(axis.output_padding for axis in window.axes)


@defect.miscomputation(
    "ConvTranspose",
    severity="note",
    message="HTP sometimes leaves stray values where the output_padding of a ConvTranspose exceeds its padding",
    remedy=_MOVE_OUTPUT_PADDING,
    examples=Examples(
        "float[1,4,5,5] x",
        "y = ConvTranspose<strides = [2, 2], output_padding = [{{1, 1|0, 0}}]>(x, w)",
        "float[4,8,2,2] w",
    ),
    rewrites=("lower-conv-transpose",),
    key="$op output-padding",
)
def excess_output_padding(unit: Unit, _: Surroundings) -> bool:
    """More `output_padding` than padding at the end."""
    window = Window.of(unit.node)
    return any(axis.output_padding > (0 if window.same else axis.after) for axis in window.axes)
