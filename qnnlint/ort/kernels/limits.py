"""Valid attributes that a CPU kernel rejects, as the session is created or as it runs."""

from collections.abc import Callable

from qnnlint.model.graph import Node
from qnnlint.model.values import float_attribute, int_attribute, ints_attribute, is_initializer
from qnnlint.ops.resampling import RESAMPLING_OPS, Resampling


def _local_response(node: Node) -> str:
    if int_attribute(node, "size", 1) % 2 == 0:
        return "an odd size"
    return "alpha and beta above 0" if any(float_attribute(node, name, 1) <= 0 for name in ("alpha", "beta")) else ""


def _pool(node: Node) -> str:
    kernel, pads = (ints_attribute(node, name) or [] for name in ("kernel_shape", "pads"))
    wide = any(pad >= size for pad, size in zip(pads, kernel * 2, strict=False))
    return "pads smaller than the kernel" if wide else ""


def _recurrent(node: Node) -> str:
    names = node.attributes.get("activations") if node.op_type == "RNN" else ()
    if isinstance(names, tuple) and any(isinstance(name, str) and name[:1].islower() for name in names):
        return "the names of its activations capitalised, as in Tanh"
    return "layout=0" if node.attributes.get("layout", 0) != 0 else ""


def _resize(node: Node) -> str:
    resize = Resampling.of(node)
    mode, known = resize.mode, resize.scales_operand is None or is_initializer(resize.scales_operand)
    scales = resize.stated_scales() if known else []
    if resize.antialias and mode == "nearest":
        return "antialias=0 in nearest mode"
    if resize.excludes_outside and mode != "cubic" and not resize.antialias:
        return "exclude_outside=0, unless it is cubic or antialiased"
    if mode not in ("linear", "cubic") or len(scales) in (0, 2):
        return ""
    channels_first, channels_last = scales[:2] == [1, 1], len(scales) == 4 and scales[0] == scales[3] == 1
    if mode == "linear":
        fits = len(scales) == 3 or channels_last or (channels_first and len(scales) in (4, 5))
        return "" if fits else "rank 2 or 3, or rank 4 or 5 with the batch and channel axes left alone"
    enlarges = bool(resize.antialias) or min(scales) >= 1
    fits = (channels_first and len(scales) == 4) or (channels_last and enlarges)
    return "" if fits else "rank 2, or rank 4 with the batch and channel axes left alone"


def _cast(node: Node) -> str:
    to_float8 = any(tensor.dtype.startswith("float8") for tensor in node.writes())
    return "" if to_float8 or int_attribute(node, "saturate", 1) else "saturate=1, unless it casts to float8"


def _packed_product(node: Node) -> str:
    zero_points = node.input(3)
    unpacked = zero_points is not None and "float" in zero_points.dtype
    return "packed zero points at 8 bits" if unpacked and node.attributes.get("bits") == 8 else ""


_LIMITS: dict[str, Callable[[Node], str]] = {
    "Cast": _cast,
    "LRN": _local_response,
    "com.microsoft::MatMulNBits": _packed_product,
    **dict.fromkeys(("AveragePool", "LpPool", "MaxPool"), _pool),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrent),
    **dict.fromkeys(RESAMPLING_OPS, _resize),
}


# By version: the ops whose kernels do not check these limits before the first run.
_UNCHECKED = {"1.24.4": ("com.microsoft::MatMulNBits",)}


def unmet_limit(node: Node, onnxruntime: str) -> str:
    """What the node's CPU kernel asks for and the node lacks, or nothing."""
    limit = _LIMITS.get(node.qualified_type)
    return "" if limit is None or node.qualified_type in _UNCHECKED.get(onnxruntime, ()) else limit(node)


_MISSING_REDUCTIONS = {
    ("ScatterElements", "bool"): ("min", "max"),
    ("ScatterElements", "float16"): ("add", "mul"),
    ("ScatterND", "bool"): ("min", "max"),
    ("ScatterND", "float16"): ("add", "mul", "min", "max"),
}


def missing_reduction(node: Node) -> str:
    """The reduction of a scatter that its CPU kernel lacks for this type, and finds missing only when it runs."""
    data, reduction = node.input(0), node.attributes.get("reduction")
    missing = _MISSING_REDUCTIONS.get((node.qualified_type, data.dtype), ()) if data else ()
    return f"reduction={reduction} for {data.dtype}" if data and reduction in missing else ""
