"""Inference for ONNX Runtime's own ops, which ONNX does not define. Most are an ONNX op in disguise."""

from collections.abc import Callable
from typing import Any

from qnnlint.model.graph import Dim, Node, Shape, Tensor
from qnnlint.model.inference.standard import InvalidNodeError, StandardOps

_Result = tuple[str, Shape | None]
_NCHWC = "com.microsoft.nchwc"
_NCHWC_BLOCK = 8  # 16 on a host with AVX-512
_STAND_IN_OPSET = 18
_WINDOW = ("auto_pad", "ceil_mode", "dilations", "group", "kernel_shape", "pads", "strides")


class _Call:
    """One node, with shorthand for its operands."""

    def __init__(self, node: Node, standard: StandardOps) -> None:
        self.node = node
        self.attributes = node.attributes
        self._standard = standard

    def dtype(self, place: int) -> str:
        tensor = self.node.input(place)
        return tensor.dtype if tensor is not None else ""

    def shape(self, place: int) -> Any:
        tensor = self.node.input(place)
        return tensor.shape if tensor is not None else None

    def number(self, place: int) -> int | None:
        tensor = self.node.input(place)
        value = tensor.value(1) if tensor is not None else None
        return None if value is None else int(value.item())

    def like(self, op_type: str, *operands: Shape | Tensor | None, keep: tuple[str, ...] = (), **given: Any) -> Any:
        """The shape that an ONNX op makes of operands of these shapes, with the attributes named in `keep`."""
        inputs = tuple(item if isinstance(item, Tensor) else Tensor("", "float32", item) for item in operands)
        attributes = {name: self.attributes[name] for name in keep if name in self.attributes} | given
        result = Tensor("")
        try:
            self._standard.infer(Node("", op_type, inputs, (result,), attributes, opset=_STAND_IN_OPSET))
        except InvalidNodeError:
            return None
        return result.shape

    def window(self, op_type: str, *others: Shape | None, channels_last: bool = False) -> Shape | None:
        """A convolution or pool of the first operand, in either layout."""
        shape = self.shape(0)
        if not (channels_last or self.attributes.get("channels_last")) or shape is None:
            return self.like(op_type, shape, *others, keep=_WINDOW)  # type: ignore[no-any-return]
        result = self.like(op_type, _channels_first(shape), *others, keep=_WINDOW)
        return result and (result[0], *result[2:], result[1])


_Rule = Callable[[_Call], list[_Result]]


def infer_contrib(node: Node, standard: StandardOps) -> None:
    rule = _RULES.get(node.op_type) if node.domain in ("", "com.microsoft", _NCHWC) else None
    if rule is None:
        return
    try:
        results = rule(_Call(node, standard))
    except (TypeError, IndexError, KeyError, ValueError, ArithmeticError):  # the node is malformed
        return
    for tensor, (dtype, shape) in zip(node.outputs, results, strict=False):
        if tensor is not None:
            tensor.dtype, tensor.shape = dtype, shape


def _channels_first(shape: Shape | None) -> Shape | None:
    return shape and (shape[0], shape[-1], *shape[1:-1])


def _with(shape: Shape | None, axis: int, dim: Dim) -> Shape | None:
    return shape and (*shape[: axis % len(shape)], dim, *shape[axis % len(shape) + 1 :])


def _scaled(dim: Dim, times: int, over: int = 1) -> Dim:
    return dim * int(times) // int(over) if isinstance(dim, int) else None


def _added(first: Dim, second: Dim) -> Dim:
    return first + second if isinstance(first, int) and isinstance(second, int) else None


def _normalisation(call: _Call) -> list[_Result]:
    shape = call.shape(0)
    axis = shape and call.attributes.get("axis", -1) % len(shape)
    statistic = ("float32", shape and (*shape[:axis], *[1] * (len(shape) - axis)))
    return [(call.dtype(1), shape), statistic, statistic]


def _skip_normalisation(call: _Call) -> list[_Result]:
    same, statistic = (call.dtype(0), call.shape(0)), ("float32", _with(call.shape(0), -1, 1))
    return [same, statistic, statistic, same]


def _embedding(call: _Call) -> list[_Result]:
    tokens, table = call.shape(0), call.shape(2)
    embedded = (call.dtype(2) if call.node.op_type[0] == "E" else "float32", tokens and table and (*tokens, table[1]))
    return [embedded, ("int32", tokens and tokens[:1]), embedded]


def _fused_matmul(call: _Call) -> list[_Result]:
    def arranged(shape: Shape | None, side: str) -> Shape | None:
        if shape and len(shape) > 2 and call.attributes.get(f"transBatch{side}"):
            shape = (*shape[1:-1], shape[0], shape[-1])
        flips = shape and len(shape) > 1 and call.attributes.get(f"trans{side}")
        return (*shape[:-2], shape[-1], shape[-2]) if shape and flips else shape

    return [(call.dtype(0), call.like("MatMul", arranged(call.shape(0), "A"), arranged(call.shape(1), "B")))]


def _attention(call: _Call) -> list[_Result]:
    dtype, shape, bias = call.dtype(2) or call.dtype(0), call.shape(0), call.shape(2)
    sizes = call.attributes.get("qkv_hidden_sizes")
    past = call.shape(8 if call.node.op_type == "QAttention" else 4)
    grows = shape and past and not call.attributes.get("past_present_share_buffer")
    present = _with(past, 3, _added(past[3], shape[1])) if grows else None
    return [(dtype, bias and _with(shape, 2, int(sizes[2]) if sizes else _scaled(bias[0], 1, 3))), (dtype, present)]


def _multi_head_attention(call: _Call) -> list[_Result]:
    query, value, past = call.shape(0), call.shape(2), call.shape(6)
    if query and len(query) == 5:
        result: Shape | None = (*query[:2], _scaled(query[2], query[4]))
    elif query and value:
        result = (*query[:2], value[2] if len(value) == 3 else _scaled(value[1], value[3]))
    else:
        result = query if len(call.shape(1) or ()) == 5 else None
    grows = past and value and len(value) == 3 and call.node.input(8) is None
    present = (call.dtype(0), _with(past, 2, _added(past[2], value[1])) if grows else None)
    return [(call.dtype(0), result), present, present]


def _group_query_attention(call: _Call) -> list[_Result]:
    query, past, total = call.shape(0), call.shape(3), call.number(6)
    if query and call.node.input(2) is None:
        heads = call.attributes["num_heads"]
        query = _with(query, 2, _scaled(query[2], heads, heads + 2 * call.attributes["kv_num_heads"]))
    length = max(total, past[2]) if total and past and isinstance(past[2], int) else None
    present = (call.dtype(3) or call.dtype(0), _with(past, 2, length))
    return [(call.dtype(0), query), present, present]


def _gather_block_quantized(call: _Call) -> list[_Result]:
    table, indices = call.shape(0), call.shape(1)
    if table is None or indices is None:
        return [(call.dtype(2), None)]
    if call.dtype(0) == "uint8":
        table = _with(table, -1, _scaled(table[-1], 8, call.attributes.get("bits", 4)))
    axis = call.attributes.get("gather_axis", 0) % len(table)
    return [(call.dtype(2), (*table[:axis], *indices, *table[axis + 1 :]))]


def _expand_dims(call: _Call) -> list[_Result]:
    axis = call.number(1)
    if axis is None or call.shape(0) is None:
        return [(call.dtype(0), None)]
    axis %= len(call.shape(0)) + 1
    return [(call.dtype(0), (*call.shape(0)[:axis], 1, *call.shape(0)[axis:]))]


def _quantised_lstm(call: _Call) -> list[_Result]:
    shape, hidden = call.shape(0), int(call.attributes["hidden_size"])
    directions = 2 if call.attributes.get("direction") == "bidirectional" else 1
    state = (call.dtype(0), shape and (directions, shape[1], hidden))
    return [(call.dtype(0), shape and (shape[0], directions, shape[1], hidden)), state, state]


def _blocked_channels(call: _Call) -> Shape | None:
    shape = _channels_first(call.shape(0)) if call.attributes.get("channels_last") else call.shape(0)
    return shape and _with(shape, 1, -(-shape[1] // _NCHWC_BLOCK) * _NCHWC_BLOCK if isinstance(shape[1], int) else None)


def _plain_channels(call: _Call) -> Shape | None:
    shape = _with(call.shape(0), 1, int(call.attributes["channels"]))
    return (shape[0], *shape[2:], shape[1]) if shape and call.attributes.get("channels_last") else shape


def _typed(place: int, shape: Callable[[_Call], Shape | None], default: str = "") -> _Rule:
    """One result, of the type of an operand."""
    return lambda call: [(call.dtype(place) or default, shape(call))]


def _same(call: _Call) -> Shape | None:
    return call.shape(0)  # type: ignore[no-any-return]


def _as(op_type: str, *keep: str) -> _Rule:
    """The ONNX op of the same operands."""
    return _typed(0, lambda call: call.like(op_type, *call.node.reads(), keep=keep))


def _product(call: _Call) -> Shape | None:
    return call.like("MatMul", call.shape(0), call.shape(1))  # type: ignore[no-any-return]


_RULES_BY_NAMES: dict[str, _Rule] = {
    "Gelu FastGelu BiasGelu QuickGelu BiasAdd BiasSoftmax GroupNorm Inverse MoE QMoE RotaryEmbedding Trilu "
    "LongformerAttention QLinearLeakyRelu QLinearSigmoid QLinearSoftmax Affine ImageScaler ScaledTanh "
    "ParametricSoftplus ThresholdedRelu MeanVarianceNormalization": _typed(0, _same),
    "BiasDropout": lambda call: [(call.dtype(0), call.shape(0)), ("bool", call.shape(0))],
    "SkipGroupNorm": lambda call: [(call.dtype(0), call.shape(0))] * 2,
    "BiasSplitGelu": _typed(
        0, lambda call: call.shape(0) and _with(call.shape(0), -1, _scaled(call.shape(0)[-1], 1, 2))
    ),
    "QuantizeLinear": _typed(2, _same, "uint8"),
    "DequantizeLinear": _typed(1, _same),
    "LayerNormalization SimplifiedLayerNormalization": _normalisation,
    "SkipLayerNormalization SkipSimplifiedLayerNormalization": _skip_normalisation,
    "EmbedLayerNormalization QEmbedLayerNormalization": _embedding,
    "Attention QAttention": _attention,
    "MultiHeadAttention": _multi_head_attention,
    "GroupQueryAttention": _group_query_attention,
    "MatMulNBits MatMulBnb4": _typed(0, lambda call: _with(call.shape(0), -1, int(call.attributes["N"]))),
    "FusedMatMul TransposeMatMul FusedMatMulActivation": _fused_matmul,
    "DynamicQuantizeMatMul GemmFastGelu": _typed(0, _product),
    "MatMulIntegerToFloat": _typed(2, _product),
    "MatMulInteger16": lambda call: [("int32", _product(call))],
    "FusedGemm": _typed(0, lambda call: call.like("Gemm", call.shape(0), call.shape(1), keep=("transA", "transB"))),
    "QGemm": _typed(
        8, lambda call: call.like("Gemm", call.shape(0), call.shape(3), keep=("transA", "transB")), "float32"
    ),
    "FusedConv Conv": _typed(0, lambda call: call.window("Conv", call.shape(1))),
    "NhwcConv": _typed(0, lambda call: call.window("Conv", _channels_first(call.shape(1)), channels_last=True)),
    "QLinearConv": _typed(7, lambda call: call.window("Conv", call.shape(3))),
    "NhwcMaxPool": _typed(0, lambda call: call.window("MaxPool", channels_last=True)),
    "MaxPool": _typed(0, lambda call: call.window("MaxPool")),
    "AveragePool QLinearAveragePool": _typed(0, lambda call: call.window("AveragePool")),
    "GlobalAveragePool GlobalMaxPool QLinearGlobalAveragePool": _typed(0, lambda call: call.window("GlobalMaxPool")),
    "ReorderInput": _typed(0, _blocked_channels),
    "ReorderOutput": _typed(0, _plain_channels),
    "QLinearAdd QLinearMul": _typed(0, lambda call: call.like("Add", call.shape(0), call.shape(3))),
    "QLinearWhere": _typed(1, lambda call: call.like("Sum", call.shape(0), call.shape(1), call.shape(4))),
    "QLinearConcat": _typed(
        1, lambda call: call.like("Concat", *(t.shape for t in call.node.reads()[2::3]), keep=("axis",))
    ),
    "GatherBlockQuantized": _gather_block_quantized,
    "GatherND": _typed(0, lambda call: call.like("GatherND", call.shape(0), Tensor("", "int64", call.shape(1)))),
    "GridSample": _as("GridSample"),
    "Pad": _typed(0, lambda call: call.like("Pad", call.shape(0), call.node.input(1))),
    "Range": _as("Range"),
    "ExpandDims": _expand_dims,
    "DynamicQuantizeLSTM": _quantised_lstm,
}
_RULES = {name: rule for names, rule in _RULES_BY_NAMES.items() for name in names.split()}
