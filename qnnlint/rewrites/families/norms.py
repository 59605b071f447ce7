"""Normalisations."""

from functools import partial

import numpy as np

from qnnlint.model.graph import Node, Tensor
from qnnlint.rewrites.builder import Builder, around, dims, operand, size
from qnnlint.rewrites.edit import require
from qnnlint.rewrites.rewrite import rewrite

_FIRST_OPSET_WITH_LAYER_NORM = 17


def standardise(b: Builder, rows: Tensor, epsilon: float, *, centre: bool = True) -> Tensor:
    """Normalise along the last axis. HTP's own op is used where the opset has it, since it cannot overflow."""
    length = dims(rows)[-1]
    if centre and b.opset >= _FIRST_OPSET_WITH_LAYER_NORM:
        ones, zeros = (b.later(rows.dtype, (length,), partial(np.full, length, fill)) for fill in (1, 0))
        return b.LayerNormalization(rows, ones, zeros, epsilon=epsilon)
    if centre:
        rows = b.Sub(rows, b.reduce("ReduceMean", rows, [-1]))
    return fused_rms_norm(b, rows, epsilon)


def fused_rms_norm(b: Builder, rows: Tensor, epsilon: float) -> Tensor:
    """The one decomposition that HTP fuses into its RmsNorm, which is right at any size. It needs a gain vector."""
    require(dims(rows)[-1] > 1)
    root = b.Sqrt(b.Add(b.reduce("ReduceMean", b.Pow(rows, 2), [-1]), epsilon))
    return b.Mul(
        b.Mul(rows, b.Reciprocal(root)), b.later(rows.dtype, dims(rows)[-1:], partial(np.ones, dims(rows)[-1]))
    )


def shrink(b: Builder, x: Tensor, axes: list[int]) -> tuple[Tensor, Tensor]:
    """`x` brought within ±1, so that no square leaves fp16's range, and what it was divided by."""
    peak = b.Max(b.reduce("ReduceMax", b.Abs(x), axes), 1)
    return b.clip(b.Div(x, peak), -1, 1), peak


def _per_channel(b: Builder, vector: Tensor, like: Tensor) -> Tensor:
    return b.reshape(b.cast(vector, like.dtype), (1, size(vector), 1))


@rewrite("write BatchNormalization as Mul and Add", "BatchNormalization")
def lower_batch_norm(b: Builder, node: Node) -> Tensor:
    require(not node.attributes.get("training_mode"))
    x = operand(node)
    scale, bias, mean, variance = (_per_channel(b, operand(node, position), x) for position in range(1, 5))
    factor = b.Div(scale, b.Sqrt(b.Add(variance, node.attributes.get("epsilon", 1e-5))))
    x = b.reshape(x, around(dims(x), 1) if len(dims(x)) > 1 else (size(x), 1, 1))
    return b.Add(b.Mul(b.Sub(x, mean), factor), bias)


@rewrite("normalise rows, then scale and shift each channel", "InstanceNormalization", "GroupNormalization")
def lower_group_norm(b: Builder, node: Node) -> Tensor:
    x, scale, bias = node.reads()
    require(len(dims(x)) > 1)
    batch, channels = dims(x)[:2]
    groups = node.attributes.get("num_groups", channels)
    rows = b.reshape(x, (batch, groups, size(x) // batch // groups))
    normal = standardise(b, rows, node.attributes.get("epsilon", 1e-5))
    # Opset 18 scales each group, later ones each channel.
    normal = b.reshape(normal, (batch, size(scale), size(x) // batch // size(scale)))
    return b.Add(b.Mul(normal, _per_channel(b, scale, x)), _per_channel(b, bias, x))


@rewrite(
    "normalise along one last axis, then scale and shift",
    *("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"),
)
def lower_layer_norm(b: Builder, node: Node) -> list[Tensor]:
    x, epsilon = operand(node), node.attributes.get("epsilon", 1e-5)
    outer, length, inner = around(dims(x), node.attributes.get("axis", -1))
    rows, centre = b.reshape(x, (outer, length * inner)), node.op_type == "LayerNormalization"
    scale = operand(node, 1)
    y = b.Mul(b.cast(b.reshape(standardise(b, rows, epsilon, centre=centre), dims(x)), scale.dtype), scale)
    y = y if node.input(2) is None else b.Add(y, operand(node, 2))
    mean = b.reduce("ReduceMean", rows, [1])
    deviation = b.Sub(rows, mean) if centre else rows
    inverse = b.Div(1, b.Sqrt(b.Add(b.reduce("ReduceMean", b.Mul(deviation, deviation), [1]), epsilon)))
    return [y, mean, inverse] if centre else [y, inverse]


@rewrite("write MeanVarianceNormalization with ReduceMean", "MeanVarianceNormalization")
def lower_mean_variance_norm(b: Builder, node: Node) -> Tensor:
    x, axes = operand(node), list(node.attributes.get("axes", (0, 2, 3)))
    deviation, _ = shrink(b, b.Sub(x, b.reduce("ReduceMean", x, axes)), axes)
    spread = b.Sqrt(b.reduce("ReduceMean", b.Mul(deviation, deviation), axes))
    return b.Div(deviation, b.Where(b.Greater(spread, 0), spread, 1))


@rewrite("write LpNormalization with ReduceSum", "LpNormalization")
def lower_lp_norm(b: Builder, node: Node) -> Tensor:
    x = operand(node)
    x = b.reshape(x, around(dims(x), node.attributes.get("axis", -1)))
    if node.attributes.get("p", 2) == 1:
        norm = b.reduce("ReduceSum", b.Abs(x), [1])
    else:
        norm = b.Sqrt(b.reduce("ReduceSum", b.Mul(x, x), [1]))
    return b.Div(x, b.Where(b.Greater(norm, 0), norm, 1))
