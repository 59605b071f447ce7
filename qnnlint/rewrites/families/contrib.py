"""The ops that ONNX Runtime's CPU and transformer optimisers leave in a saved model, taken apart again."""

import math

from qnnlint.model.graph import Node, Tensor
from qnnlint.rewrites.builder import Builder, dims, operand
from qnnlint.rewrites.families.norms import standardise
from qnnlint.rewrites.rewrite import rewrite

MICROSOFT = "com.microsoft::"
_ACTIVATION_PARAMETERS = {"LeakyRelu": ("alpha",), "HardSigmoid": ("alpha", "beta")}


def _plus(s: Builder, x: Tensor, other: Tensor | None) -> Tensor:
    return x if other is None else s.Add(x, other)


def _without_activation(node: Node) -> dict[str, object]:
    return {name: item for name, item in node.attributes.items() if not name.startswith("activation")}


@rewrite("split FusedConv into Conv and its activation", MICROSOFT + "FusedConv")
def unfuse_conv(s: Builder, node: Node) -> Tensor:
    y = _plus(s, s.Conv(*filter(None, node.inputs[:3]), **_without_activation(node)), node.input(3))
    activation, parameters = node.attributes.get("activation"), node.attributes.get("activation_params", ())
    if activation == "Clip":
        return s.clip(y, *parameters)
    names = _ACTIVATION_PARAMETERS.get(activation or "", ())
    return s.op(activation, y, **dict(zip(names, parameters, strict=False))) if activation else y


@rewrite("split FusedGemm into Gemm and its activation", MICROSOFT + "FusedGemm")
def unfuse_gemm(s: Builder, node: Node) -> Tensor:
    y = s.Gemm(*node.reads(), **_without_activation(node))
    prefix = "activation_"
    parameters = {name.removeprefix(prefix): item for name, item in node.attributes.items() if name.startswith(prefix)}
    return s.op(node.attributes["activation"], y, **parameters) if node.attributes.get("activation") else y


@rewrite("split FusedMatMul into Transpose, MatMul and Mul", MICROSOFT + "FusedMatMul", MICROSOFT + "TransposeMatMul")
def unfuse_mat_mul(s: Builder, node: Node) -> Tensor:
    operands = []
    for x, side in zip(node.reads(), "AB", strict=True):
        order = list(range(len(dims(x))))
        if node.attributes.get(f"transBatch{side}"):
            order = [*order[1:-1], 0, order[-1]]
        if node.attributes.get(f"trans{side}"):
            order[-2:] = order[-2:][::-1]
        operands.append(s.transpose(x, order))
    return s.MatMul(operands[0], s.scale(operands[1], node.attributes.get("alpha", 1.0)))


def gelu(s: Builder, x: Tensor, *, approximate: bool) -> Tensor:
    if s.opset >= 20 and not approximate:
        return s.Gelu(x)
    if approximate:
        root = math.sqrt(2 / math.pi)
        bounded = s.clip(x, -10, 10)  # Tanh is 1 long before, and the cube stays within fp16
        curve = s.Tanh(s.Mul(bounded, s.Add(s.Mul(s.Mul(bounded, bounded), 0.044715 * root), root)))
    else:
        curve = s.Erf(s.Div(x, math.sqrt(2)))  # the runtime fuses this form into its own Gelu
    return s.Mul(s.Mul(x, s.Add(curve, 1)), 0.5)


@rewrite(
    "write a fused Gelu with standard ops",
    *(MICROSOFT + name for name in ("BiasGelu", "FastGelu", "Gelu", "QuickGelu")),
)
def unfuse_gelu(s: Builder, node: Node) -> Tensor:
    x = _plus(s, operand(node), node.input(1))
    if node.op_type == "QuickGelu":
        return s.Mul(x, s.Sigmoid(s.scale(x, node.attributes.get("alpha", 1.702))))
    return gelu(s, x, approximate=node.op_type == "FastGelu")


def _layer_norm(s: Builder, x: Tensor, gamma: Tensor, beta: Tensor | None, epsilon: float) -> Tensor:
    if s.opset >= 17:
        return s.LayerNormalization(*filter(None, (x, gamma, beta)), epsilon=epsilon)
    return _plus(s, s.Mul(standardise(s, x, epsilon), gamma), beta)


@rewrite(
    "split a skip normalisation into Add and the normalisation",
    *(MICROSOFT + name for name in ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")),
)
def unfuse_skip_norm(s: Builder, node: Node) -> list[Tensor | None]:
    simplified, epsilon = "Simplified" in node.op_type, node.attributes.get("epsilon", 1e-12)
    total = _plus(s, s.Add(operand(node), operand(node, 1)), node.input(3 if simplified else 4))
    if simplified:
        return [s.Mul(standardise(s, total, epsilon, centre=False), operand(node, 2)), None, None, total]
    return [_layer_norm(s, total, operand(node, 2), node.input(3), epsilon), None, None, total]


@rewrite("split EmbedLayerNormalization into Gather, Add and LayerNormalization", MICROSOFT + "EmbedLayerNormalization")
def unfuse_embedding(s: Builder, node: Node) -> list[Tensor]:
    ids, mask = operand(node), node.input(7)
    batch, length = dims(ids)
    table = operand(node, 3)
    places = s.slice(table, 0, 0, length) if node.input(8) is None else s.Gather(table, operand(node, 8))
    total = s.Add(s.Gather(operand(node, 2), ids), places)
    if node.input(1) is not None:
        total = s.Add(total, s.Gather(operand(node, 4), operand(node, 1)))
    y = _layer_norm(s, total, operand(node, 5), node.input(6), node.attributes.get("epsilon", 1e-12))
    return [y, s.constant([0] * batch, "int32") if mask is None else s.reduce("ReduceSum", mask, [1]), total]
