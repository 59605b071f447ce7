"""One small op for each HTP kernel of the convolutions, matrix products, normalisations and their kin."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tools.differential.builder import MICROSOFT


class Role(NamedTuple):
    """An operand that is probed in every form."""

    name: str
    shape: Sequence[int]
    axis: int | None = None  # of its channels
    blocked_axis: int | None = None
    optional: bool = False
    narrow: bool = False  # a bias that may have 8 bits


class Fixed(NamedTuple):
    """An operand that is not probed."""

    values: Any
    dtype: str = ""  # empty for the op's own float type


class Kernel(NamedTuple):
    op_type: str
    operands: Sequence[Role | Fixed | None]
    attributes: Mapping[str, Any] = {}
    result: Sequence[int] | None = None  # the output's shape, where ONNX cannot infer it
    quantises: bool = True  # whether the op ever forms a QDQ group
    opset: int = 23
    result_type: str = ""  # where it is not the input's
    float_output: bool = False  # whether it forms one without a Q, too


def _input(*shape: int) -> Role:
    return Role("input", shape)


def _convolution(op_type: str, axes: int, weight: Sequence[int], group: int = 1) -> Kernel:
    transposed = op_type == "ConvTranspose"
    blocked_axis = 1 if axes == 2 and group == 1 and not transposed else None
    filters = Role("weight", [*weight, *[1 if blocked_axis else 2] * axes], int(transposed), blocked_axis)
    channels = (weight[0], weight[1] * group) if transposed else (weight[1] * group, weight[0])
    operands = [_input(1, channels[0], *[3] * axes), filters, Role("bias", channels[1:], 0, optional=True)]
    return Kernel(op_type, operands, {"group": group})


def _product(op_type: str, weight: Sequence[int], **attributes: Any) -> Kernel:
    blocked_axis = 0 if len(weight) == 2 else None
    return Kernel(
        op_type,
        [_input(weight[0] if len(weight) > 2 else 1, 3, 32), Role("weight", weight, len(weight) - 1, blocked_axis)],
        attributes,
    )


def _nbits(bits: int) -> Kernel:
    operands = [_input(1, 2, 64), Fixed(np.ones([32, 2, 4 * bits]), "uint8"), Fixed(np.full([32, 2], 0.01))]
    attributes = {"domain": MICROSOFT, "K": 64, "N": 32, "bits": bits, "block_size": 32}
    return Kernel("MatMulNBits", operands, attributes, [1, 2, 32])


def _unary(op_type: str, axes: int = 2, **attributes: Any) -> Kernel:
    return Kernel(op_type, [_input(1, 4, *[4] * axes)], attributes)


def _resize(axes: int, mode: str, coordinates: str) -> Kernel:
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": "floor"}
    return Kernel("Resize", [_input(1, 4, *[2] * axes), None, Fixed([1, 1] + [2] * axes, "float32")], attributes)


def _grid_sample(axes: int) -> Kernel:
    return Kernel("GridSample", [_input(1, 4, *[3] * axes), Role("grid", [1, *[2] * axes, axes])])


def _recurrent(op_type: str, gates: int) -> Kernel:
    operands = [_input(1, 1, 4), Fixed(np.ones([1, 4 * gates, 4])), Fixed(np.ones([1, 4 * gates, 4]))]
    return Kernel(op_type, operands, {"hidden_size": 4}, quantises=False)


_GAIN, _SHIFT, _ONES = Role("scale", [4], 0), Role("bias", [4], 0), Fixed(np.ones(4))
_HEADS, _ANGLES = [1, 2, 4, 8], Fixed(np.ones([1, 4, 4]))

OPERAND_FORMS = {
    "Conv": _convolution("Conv", 2, [32, 32]),
    "Conv 1-D": _convolution("Conv", 1, [4, 4]),
    "Conv 3-D": _convolution("Conv", 3, [4, 4]),
    "Conv depthwise": _convolution("Conv", 2, [4, 1], group=4),
    "Conv depthwise 1-D": _convolution("Conv", 1, [4, 1], group=4),
    "ConvTranspose": _convolution("ConvTranspose", 2, [4, 4]),
    "ConvTranspose 1-D": _convolution("ConvTranspose", 1, [4, 4]),
    "ConvTranspose 3-D": _convolution("ConvTranspose", 3, [4, 4]),
    "MatMul": _product("MatMul", [1, 32, 4]),
    "MatMul batched": _product("MatMul", [2, 32, 4]),
    "MatMul by a matrix": _product("MatMul", [32, 32]),
    "Einsum": _product("Einsum", [1, 32, 4], equation="bij,bjk->bik")._replace(float_output=True),
    "Einsum batched": _product("Einsum", [2, 32, 4], equation="bij,bjk->bik")._replace(float_output=True),
    "FusedMatMul": _product("FusedMatMul", [32, 4], domain=MICROSOFT)._replace(result=[1, 3, 4], quantises=False),
    "Gemm": Kernel(
        "Gemm", [_input(3, 32), Role("weight", [32, 32], 1, 0), Role("bias", [32], 0, optional=True)], float_output=True
    ),
    **{f"MatMulNBits {bits}-bit": _nbits(bits) for bits in (2, 4, 8)},
    "BatchNormalization": Kernel(
        "BatchNormalization", [_input(1, 4, 2, 2), _GAIN, _SHIFT._replace(narrow=True), _ONES, _ONES], float_output=True
    ),
    "InstanceNormalization": Kernel("InstanceNormalization", [_input(1, 4, 2, 2), _GAIN, _SHIFT]),
    "GroupNormalization": Kernel(
        "GroupNormalization", [_input(1, 4, 2, 2), _GAIN, _SHIFT], {"num_groups": 2}, [1, 4, 2, 2], quantises=False
    ),
    "LayerNormalization": Kernel("LayerNormalization", [_input(1, 2, 4), _GAIN, _SHIFT]),
    "RMSNormalization": Kernel("RMSNormalization", [_input(1, 2, 4), _GAIN]),
    "LpNormalization": _unary("LpNormalization"),
    "LRN": _unary("LRN", size=3),
    "MaxPool": _unary("MaxPool", kernel_shape=[2, 2]),
    "AveragePool": _unary("AveragePool", kernel_shape=[2, 2]),
    "AveragePool 3-D": _unary("AveragePool", 3, kernel_shape=[2, 2, 2]),
    "LpPool": _unary("LpPool", kernel_shape=[2, 2])._replace(quantises=False),
    "MaxRoiPool": Kernel(
        "MaxRoiPool", [_input(1, 4, 4, 4), Fixed([[0, 0, 0, 3, 3]])], {"pooled_shape": [2, 1]}, opset=21
    ),
    "Resize nearest": _resize(2, "nearest", "asymmetric"),
    "Resize bilinear": _resize(2, "linear", "half_pixel"),
    "Resize cubic": _resize(2, "cubic", "half_pixel"),
    "Resize nearest 1-D": _resize(1, "nearest", "asymmetric"),
    "Resize linear 1-D": _resize(1, "linear", "half_pixel"),
    "Resize nearest 3-D": _resize(3, "nearest", "asymmetric"),
    "Resize linear 3-D": _resize(3, "linear", "half_pixel"),
    "DepthToSpace": _unary("DepthToSpace", blocksize=2),
    "SpaceToDepth": _unary("SpaceToDepth", blocksize=2),
    "GridSample": _grid_sample(2),
    "GridSample 3-D": _grid_sample(3),
    "RoiAlign": Kernel("RoiAlign", [_input(1, 4, 4, 4), Role("rois", [1, 4]), Fixed([0], "int64")]),
    "NonMaxSuppression": Kernel(
        "NonMaxSuppression",
        [_input(1, 6, 4), Role("scores", [1, 1, 6]), Fixed([3], "int64")],
        result=[3, 3],
        result_type="int64",
        quantises=False,
    ),
    "STFT": Kernel(
        "STFT", [_input(1, 16, 1), Fixed(4, "int64"), Fixed(np.ones(8)), Fixed(8, "int64")], {}, [1, 3, 5, 2], False
    ),
    "LSTM": _recurrent("LSTM", 4),
    "GRU": _recurrent("GRU", 3),
    "Attention": Kernel("Attention", [_input(*_HEADS), *[Fixed(np.ones(_HEADS))] * 2], quantises=False),
    "RotaryEmbedding": Kernel("RotaryEmbedding", [_input(*_HEADS), _ANGLES, _ANGLES], {}, _HEADS, quantises=False),
}
