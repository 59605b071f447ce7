"""Forms that the GPU claims and then cannot build, in Microsoft's results from a device."""

import math

from qnnlint.ops.window import Window
from qnnlint.qnn import defect
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.operands import first, present, result
from qnnlint.qnn.unit import Unit
from qnnlint.target import GPU

_USUAL_RANK = 4


@defect.refusal(
    "AveragePool",
    "Conv",
    "ConvTranspose",
    "GlobalAveragePool",
    "GlobalMaxPool",
    "MaxPool",
    backends=(GPU,),
    evidence="reported",
    message="the GPU is reported to fail on $op with three spatial axes",
    remedy="write it with ops of rank 4 or less, such as a 2-D $op for each slice of the first spatial axis",
    examples=Examples("float[1,2,{{4,|}}6,6] x", "y = Conv(x, w)", "float[4,2,{{3,|}}3,3] w"),
)
def gpu_3d_window(unit: Unit, _: Profile) -> bool:
    """A convolution or a pool of rank 5."""
    return first(unit).rank > _USUAL_RANK


@defect.refusal(
    "AveragePool",
    "MaxPool",
    backends=(GPU,),
    evidence="reported",
    message="the GPU is reported to fail on $op with ceil_mode=1",
    remedy="use ceil_mode=0, with end pads that give the same output size",
    examples=Examples("float[1,4,8,8] x", "y = MaxPool<kernel_shape = [3,3], strides = [2,2], ceil_mode = {{1|0}}>(x)"),
    rewrites=("round-pool-down",),
)
def gpu_pool_ceil_mode(unit: Unit, _: Profile) -> bool:
    """`ceil_mode=1`, even where it changes nothing. Qualcomm's op definitions give the GPU only floor rounding."""
    return Window.of(unit.node).ceil_mode


@defect.refusal(
    "Resize",
    backends=(GPU,),
    evidence="reported",
    message="the GPU is reported to fail on a Resize with coordinate_transformation_mode=pytorch_half_pixel",
    remedy="use half_pixel, which differs only where an axis shrinks to 1",
    examples=Examples(
        "float[1,2,4,4] x",
        'y = Resize<mode = "linear", coordinate_transformation_mode = "{{pytorch_|}}half_pixel">(x, "", scales)',
        "float[4] scales = {1, 1, 2, 2}",
    ),
    rewrites=("resize-by-half-pixel",),
)
def gpu_pytorch_half_pixel(unit: Unit, _: Profile) -> bool:
    """`coordinate_transformation_mode=pytorch_half_pixel`."""
    return bool(unit.attribute("coordinate_transformation_mode") == "pytorch_half_pixel")


@defect.refusal(
    "Add",
    "Div",
    "Mul",
    "Pow",
    "Sub",
    backends=(GPU,),
    evidence="reported",
    message="the GPU is reported to fail on $op that broadcasts above rank 4",
    remedy="merge the axes that broadcast alike with a Reshape, down to rank 4",
    examples=Examples("float[2,3,4,5,6] a, float[{{3,1,5,1|2,3,4,5,6}}] b", "y = Add(a, b)"),
    rewrites=("fold-broadcast",),
)
def gpu_high_rank_broadcast(unit: Unit, _: Profile) -> bool:
    """At rank 5 or more, with an operand of several elements that is broadcast."""
    output = result(unit)
    sizes = (math.prod(operand.dims) for operand in present(unit))
    return output.rank > _USUAL_RANK and any(1 < size < math.prod(output.dims) for size in sizes)


@defect.refusal(
    defect.ANY_OP,
    backends=(GPU,),
    evidence="reported",
    message="the GPU is reported to fail on an int64 input of the model of rank 4 or more",
    remedy="declare that input as int32, or give it at most 3 axes",
    examples=Examples("{{int64|int32}}[2,3,4,5] x", "y = Cast<to = 1>(x)"),
)
def gpu_int64_input(unit: Unit, _: Profile) -> bool:
    """Whatever op reads it, since the provider puts a Cast to int32 in front."""
    return any(each.at_edge and each.dtype == "int64" and each.rank >= _USUAL_RANK for each in present(unit))
