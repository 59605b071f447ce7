"""How many bytes a tensor takes on the target, which is seldom what it takes in the file.

HTP's layouts were measured by compiling single layers, and reading the size of the constants in the context binary.
"""

import math
from collections.abc import Iterable

from qnnlint.model.dtypes import DTYPE_BITS, FLOATS
from qnnlint.model.graph import Tensor
from qnnlint.model.values import dims_of, int_attribute
from qnnlint.qnn.unit import Unit

_BITS_ON_HTP = {**DTYPE_BITS, "float32": 16, "float64": 16, "int64": 32, "uint64": 32}
_CHANNELS_IN_TILE = 32
_DEPTHWISE_BYTES = 4  # for each element of the weight, whatever its type


def bytes_on_htp(tensor: Tensor) -> int:
    """Floats are held in 16 bits, and 64-bit integers in 32. A tensor of unknown size counts as nothing."""
    return ((tensor.size or 0) * _BITS_ON_HTP.get(tensor.dtype, 8) + 7) // 8


def weights_on_htp(units: Iterable[Unit]) -> dict[Tensor, int]:
    """The bytes of each constant that the units read."""
    sizes: dict[Tensor, int] = {}
    for unit in units:
        if unit.fusion:
            # The provider runs a dynamically quantised layer in float, with its weight dequantised.
            in_float = unit.fusion.startswith("DQ") and "Integer" in unit.fusion
            for tensor in (tensor for node in unit.nodes for tensor in node.reads() if tensor.stored):
                sizes[tensor] = 2 * (tensor.size or 0) if in_float else bytes_on_htp(tensor)
            continue
        for operand in unit.inputs:
            if operand is not None and operand.constant and operand.tensor not in sizes:
                sizes[operand.tensor] = _laid_out(operand.tensor, unit)
    return sizes


def _laid_out(weight: Tensor, unit: Unit) -> int:
    node = unit.node
    if node.op_type == "DequantizeLinear":  # outside a QDQ group, the compiler folds it
        return 2 * (weight.size or 0)
    size, shape = bytes_on_htp(weight), dims_of(weight)
    if node.op_type != "Conv" or len(shape) < 3 or not size:
        return size
    outputs, inputs, *kernel = shape
    groups = int_attribute(node, "group", 1)
    if inputs == 1 and groups > 1:
        return _DEPTHWISE_BYTES * _in_tiles(outputs) * math.prod(kernel)
    padded = _in_tiles(inputs) if groups > 1 or weight.dtype in FLOATS else inputs
    return size * _in_tiles(outputs) * padded // (outputs * inputs)


def _in_tiles(channels: int) -> int:
    return -(-channels // _CHANNELS_IN_TILE) * _CHANNELS_IN_TILE
