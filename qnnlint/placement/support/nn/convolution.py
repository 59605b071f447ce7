"""Conv, ConvTranspose and QLinearConv."""

from qnnlint.placement.support.nn.gpu import known_broken
from qnnlint.placement.support.nn.kernels import after_layout, require_operands
from qnnlint.placement.support.nn.operands import dims, integer, integers
from qnnlint.placement.support.nn.weights import is_blocked, kernel_weight, require_channel_axis, require_whole_blocks
from qnnlint.placement.support.refusals import require_attribute, require_rank, wrong_attribute
from qnnlint.placement.support.registry import checks
from qnnlint.placement.unit import Unit
from qnnlint.placement.verdict import Refusal
from qnnlint.target import Target

AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


@checks("Conv", "ConvTranspose")
def conv(unit: Unit, target: Target) -> Refusal | None:
    data, weight = unit.input(0), unit.input(1)
    if data is None or weight is None:
        return None
    blocked = weight.rank == 4 and is_blocked(weight, 1)
    refusal = require_rank(unit, "input", data, 3, 5) or require_attribute(unit, "auto_pad", "NOTSET", AUTO_PADS)
    if unit.op_type == "ConvTranspose":
        refusal = refusal or require_undilated(unit, "insert the zeros into the weight, as a larger kernel")
    if target.is_htp:
        axis = int(unit.op_type == "ConvTranspose")
        refusal = refusal or (
            require_whole_blocks(unit, weight, 1) if blocked else require_channel_axis(unit, weight, axis)
        )
    return refusal or after_layout(validate_conv(unit, target, blocked=blocked))


def require_undilated(unit: Unit, remedy: str) -> Refusal | None:
    dilations = integers(unit, "dilations", len(dims(unit.input(0))) - 2, 1)
    return None if set(dilations) <= {1} else wrong_attribute(unit, "dilations", list(dilations), "all 1", remedy)


def _kernel(unit: Unit) -> str:
    shape, filters, group = dims(unit.input(0)), dims(unit.input(1)), integer(unit, "group", 1)
    axes = {3: " 1-D", 4: "", 5: " 3-D"}[len(shape)]
    if unit.op_type == "ConvTranspose":
        return f"ConvTranspose{axes}"
    depthwise = len(shape) < 5 and group == shape[1] == filters[0] and group > 1
    return f"Conv depthwise{axes}" if depthwise else f"Conv{axes}"


def validate_conv(unit: Unit, target: Target, *, blocked: bool = False) -> Refusal | None:
    operands = {"weight": kernel_weight(unit.input(1), target, blocked=blocked), "bias": unit.input(2)}
    refusal = require_operands(unit, target, _kernel(unit), unit.input(0), operands)
    if target.is_gpu:
        awkward = integer(unit, "group", 1) == 2 and dims(unit.input(1))[1:2] == (3,)
        return refusal or (known_broken("Conv with 2 groups of 3 channels") if awkward else None)
    return refusal
