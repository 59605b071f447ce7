"""Inference for ONNX Runtime's own ops, which ONNX does not define."""

from collections.abc import Callable

from qnnlint.model.graph import Node, Shape

_Result = tuple[str, Shape | None]
_RULES: dict[str, Callable[[Node], list[_Result]]] = {}


def infer_contrib(node: Node) -> None:
    rule = _RULES.get(node.op_type) if node.domain in ("", "com.microsoft") else None
    if rule is None:
        return
    try:
        results = rule(node)
    except (TypeError, IndexError, KeyError, ValueError, ZeroDivisionError):  # a rank is unknown, or the node malformed
        return
    for tensor, (dtype, shape) in zip(node.outputs, results, strict=False):
        if tensor is not None:
            tensor.dtype, tensor.shape = dtype, shape


def _infers(*op_types: str) -> Callable[[Callable[[Node], list[_Result]]], Callable[[Node], list[_Result]]]:
    def register(rule: Callable[[Node], list[_Result]]) -> Callable[[Node], list[_Result]]:
        _RULES.update(dict.fromkeys(op_types, rule))
        return rule

    return register


def _operand(node: Node, place: int) -> _Result:
    tensor = node.input(place)
    return (tensor.dtype, tensor.shape) if tensor is not None else ("", None)


@_infers("Gelu", "FastGelu", "BiasGelu", "QuickGelu", "Inverse", "RotaryEmbedding", "SimplifiedLayerNormalization")
def _like_first(node: Node) -> list[_Result]:
    return [_operand(node, 0)]


@_infers("QuantizeLinear")
def _quantize(node: Node) -> list[_Result]:
    return [(_operand(node, 2)[0] or "uint8", _operand(node, 0)[1])]


@_infers("DequantizeLinear")
def _dequantize(node: Node) -> list[_Result]:
    return [(_operand(node, 1)[0], _operand(node, 0)[1])]


@_infers("MatMulNBits")
def _matmul_n_bits(node: Node) -> list[_Result]:
    dtype, shape = _operand(node, 0)
    return [(dtype, shape and (*shape[:-1], int(node.attributes["N"])))]
