"""Valid attributes that a CPU kernel rejects as the session is created."""

from collections.abc import Callable
from typing import Any

from qnnlint.model.graph import Node


def _numbers(value: Any) -> list[float]:
    items = value if isinstance(value, tuple) else (value,)
    return [item for item in items if isinstance(item, int | float)]


def _local_response(node: Node) -> str:
    if any(size % 2 == 0 for size in _numbers(node.attributes.get("size"))):
        return "an odd size"
    factors = _numbers((node.attributes.get("alpha"), node.attributes.get("beta")))
    return "alpha and beta above 0" if any(factor <= 0 for factor in factors) else ""


def _pool(node: Node) -> str:
    kernel, pads = (_numbers(node.attributes.get(name)) for name in ("kernel_shape", "pads"))
    wide = any(pad >= size for pad, size in zip(pads, kernel * 2, strict=False))
    return "pads smaller than the kernel" if wide else ""


def _recurrent(node: Node) -> str:
    return "layout=0" if node.attributes.get("layout", 0) != 0 else ""


def _constant_scales(node: Node) -> list[float]:
    """One for each axis; none if the op is given sizes, or scales only at run time."""
    data, stored = node.input(0), node.input(2 if node.op_type == "Resize" and node.opset > 10 else 1)
    values = stored.value() if stored is not None and stored.stored and stored.dtype == "float32" else None
    scales = _numbers(node.attributes.get("scales") if values is None else tuple(values.ravel().tolist()))
    axes = _numbers(node.attributes.get("axes"))
    if not (axes and scales and data is not None and data.rank):
        return scales
    by_axis = {axis % data.rank: scale for axis, scale in zip(axes, scales, strict=False)}
    return [by_axis.get(axis, 1.0) for axis in range(data.rank)]


def _resize(node: Node) -> str:
    mode, scales = node.attributes.get("mode"), _constant_scales(node)
    if node.attributes.get("exclude_outside") and mode != "cubic" and not node.attributes.get("antialias"):
        return "exclude_outside=0, unless it is cubic or antialiased"
    if mode not in ("linear", "cubic") or len(scales) in (0, 2):
        return ""
    channels_first, channels_last = scales[:2] == [1, 1], len(scales) == 4 and scales[0] == scales[3] == 1
    if mode == "linear":
        fits = len(scales) == 3 or channels_last or (channels_first and len(scales) in (4, 5))
        return "" if fits else "rank 2 or 3, or rank 4 or 5 with the batch and channel axes left alone"
    enlarges = bool(node.attributes.get("antialias")) or min(scales) >= 1
    fits = (channels_first and len(scales) == 4) or (channels_last and enlarges)
    return "" if fits else "rank 2, or rank 4 with the batch and channel axes left alone"


def _packed_product(node: Node) -> str:
    zero_points = node.input(3)
    unpacked = zero_points is not None and "float" in zero_points.dtype
    return "packed zero points at 8 bits" if unpacked and node.attributes.get("bits") == 8 else ""


_LIMITS: dict[str, Callable[[Node], str]] = {
    "LRN": _local_response,
    "com.microsoft::MatMulNBits": _packed_product,
    **dict.fromkeys(("AveragePool", "LpPool", "MaxPool"), _pool),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrent),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
}


def unmet_limit(node: Node) -> str:
    """What the node's CPU kernel asks for and the node lacks, or nothing."""
    limit = _LIMITS.get(node.qualified_type)
    return "" if limit is None else limit(node)
