"""The ops that ONNX Runtime's CPU and transformer optimisers leave in a saved model, taken apart again."""

import math

from qnnlint.model.graph import Node, Tensor
from qnnlint.rewrites.builder import Builder, dims, operand
from qnnlint.rewrites.edit import require
from qnnlint.rewrites.families.norms import standardise
from qnnlint.rewrites.rewrite import rewrite

MICROSOFT = "com.microsoft::"
_ACTIVATION_PARAMETERS = {"LeakyRelu": ("alpha",), "HardSigmoid": ("alpha", "beta")}


def _plus(b: Builder, x: Tensor, other: Tensor | None) -> Tensor:
    return x if other is None else b.Add(x, other)


def _without_activation(node: Node) -> dict[str, object]:
    return {name: item for name, item in node.attributes.items() if not name.startswith("activation")}


@rewrite("split FusedConv into Conv and its activation", MICROSOFT + "FusedConv")
def unfuse_conv(b: Builder, node: Node) -> Tensor:
    y = _plus(b, b.Conv(*filter(None, node.inputs[:3]), **_without_activation(node)), node.input(3))
    activation, parameters = node.attributes.get("activation"), node.attributes.get("activation_params", ())
    if activation == "Clip":
        require(len(parameters) == 2)
        return b.clip(y, *parameters)
    names = _ACTIVATION_PARAMETERS.get(activation or "", ())
    return b.op(activation, y, **dict(zip(names, parameters, strict=False))) if activation else y


@rewrite("split FusedGemm into Gemm and its activation", MICROSOFT + "FusedGemm")
def unfuse_gemm(b: Builder, node: Node) -> Tensor:
    y = b.Gemm(*node.reads(), **_without_activation(node))
    prefix = "activation_"
    parameters = {name.removeprefix(prefix): item for name, item in node.attributes.items() if name.startswith(prefix)}
    return b.op(node.attributes["activation"], y, **parameters) if node.attributes.get("activation") else y


@rewrite("split FusedMatMul into Transpose, MatMul and Mul", MICROSOFT + "FusedMatMul", MICROSOFT + "TransposeMatMul")
def unfuse_mat_mul(b: Builder, node: Node) -> Tensor:
    operands = []
    for x, side in ((operand(node, 0), "A"), (operand(node, 1), "B")):
        require(dims(x))
        order = list(range(len(dims(x))))
        if node.attributes.get(f"transBatch{side}"):
            order = [*order[1:-1], 0, order[-1]]
        if node.attributes.get(f"trans{side}"):
            order[-2:] = order[-2:][::-1]
        operands.append(b.transpose(x, order))
    return b.MatMul(operands[0], b.scale(operands[1], node.attributes.get("alpha", 1.0)))


def gelu(b: Builder, x: Tensor, *, approximate: bool) -> Tensor:
    if b.opset >= 20 and not approximate:
        return b.Gelu(x)
    if approximate:
        root = math.sqrt(2 / math.pi)
        bounded = b.clip(x, -10, 10)  # Tanh is 1 long before, and the cube stays within fp16
        curve = b.Tanh(b.Mul(bounded, b.Add(b.Mul(b.Mul(bounded, bounded), 0.044715 * root), root)))
    else:
        curve = b.Erf(b.Div(x, math.sqrt(2)))  # the runtime fuses this form into its own Gelu
    return b.Mul(b.Mul(x, b.Add(curve, 1)), 0.5)


@rewrite(
    "write a fused Gelu with standard ops",
    *(MICROSOFT + name for name in ("BiasGelu", "FastGelu", "Gelu", "QuickGelu")),
)
def unfuse_gelu(b: Builder, node: Node) -> Tensor:
    x = _plus(b, operand(node), node.input(1))
    if node.op_type == "QuickGelu":
        return b.Mul(x, b.Sigmoid(b.scale(x, node.attributes.get("alpha", 1.702))))
    return gelu(b, x, approximate=node.op_type == "FastGelu")


def _layer_norm(b: Builder, x: Tensor, gamma: Tensor, beta: Tensor | None, epsilon: float) -> Tensor:
    if b.opset >= 17:
        return b.LayerNormalization(*filter(None, (x, gamma, beta)), epsilon=epsilon)
    return _plus(b, b.Mul(standardise(b, x, epsilon), gamma), beta)


@rewrite(
    "split a skip normalisation into Add and the normalisation",
    *(MICROSOFT + name for name in ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")),
)
def unfuse_skip_norm(b: Builder, node: Node) -> list[Tensor | None]:
    simplified, epsilon = "Simplified" in node.op_type, node.attributes.get("epsilon", 1e-12)
    total = _plus(b, b.Add(operand(node), operand(node, 1)), node.input(3 if simplified else 4))
    if simplified:
        return [b.Mul(standardise(b, total, epsilon, centre=False), operand(node, 2)), None, None, total]
    return [_layer_norm(b, total, operand(node, 2), node.input(3), epsilon), None, None, total]


@rewrite("split EmbedLayerNormalization into Gather, Add and LayerNormalization", MICROSOFT + "EmbedLayerNormalization")
def unfuse_embedding(b: Builder, node: Node) -> list[Tensor]:
    ids, mask = operand(node), node.input(7)
    batch, length = dims(ids, 2)
    table = operand(node, 3)
    places = b.slice(table, 0, 0, length) if node.input(8) is None else b.Gather(table, operand(node, 8))
    total = b.Add(b.Gather(operand(node, 2), ids), places)
    if node.input(1) is not None:
        total = b.Add(total, b.Gather(operand(node, 4), operand(node, 1)))
    y = _layer_norm(b, total, operand(node, 5), node.input(6), node.attributes.get("epsilon", 1e-12))
    return [y, b.constant([0] * batch, "int32") if mask is None else b.reduce("ReduceSum", mask, [1]), total]
