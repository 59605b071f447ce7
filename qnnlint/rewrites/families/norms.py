"""Normalisations."""

from functools import partial

import numpy as np

from qnnlint.model.graph import Node, Tensor
from qnnlint.rewrites.builder import Builder, around, dims, operand, size
from qnnlint.rewrites.edit import require
from qnnlint.rewrites.rewrite import rewrite

_FIRST_OPSET_WITH_LAYER_NORM = 17


def standardise(s: Builder, rows: Tensor, epsilon: float, *, centre: bool = True) -> Tensor:
    """Normalise along the last axis. HTP's own op is used where the opset has it, since it cannot overflow."""
    length = dims(rows)[-1]
    if centre and s.opset >= _FIRST_OPSET_WITH_LAYER_NORM:
        ones, zeros = (s.later(rows.dtype, (length,), partial(np.full, length, fill)) for fill in (1, 0))
        return s.LayerNormalization(rows, ones, zeros, epsilon=epsilon)
    if centre:
        rows = s.Sub(rows, s.reduce("ReduceMean", rows, [-1]))
    return fused_rms_norm(s, rows, epsilon)


def fused_rms_norm(s: Builder, rows: Tensor, epsilon: float) -> Tensor:
    """The one spelling that HTP fuses into its RmsNorm, which is right at any size. It needs a gain per channel."""
    require(dims(rows)[-1] > 1)
    root = s.Sqrt(s.Add(s.reduce("ReduceMean", s.Pow(rows, 2), [-1]), epsilon))
    return s.Mul(
        s.Mul(rows, s.Reciprocal(root)), s.later(rows.dtype, dims(rows)[-1:], partial(np.ones, dims(rows)[-1]))
    )


def shrink(s: Builder, x: Tensor, axes: list[int]) -> tuple[Tensor, Tensor]:
    """`x` brought within ±1, so that no square leaves fp16's range, and what it was divided by."""
    peak = s.Max(s.reduce("ReduceMax", s.Abs(x), axes), 1)
    return s.clip(s.Div(x, peak), -1, 1), peak


def _per_channel(s: Builder, vector: Tensor, like: Tensor) -> Tensor:
    return s.reshape(s.cast(vector, like.dtype), (1, size(vector), 1))


@rewrite("write BatchNormalization as Mul and Add", "BatchNormalization")
def lower_batch_norm(s: Builder, node: Node) -> Tensor:
    require(not node.attributes.get("training_mode"))
    x = operand(node)
    scale, bias, mean, variance = (_per_channel(s, operand(node, position), x) for position in range(1, 5))
    factor = s.Div(scale, s.Sqrt(s.Add(variance, node.attributes.get("epsilon", 1e-5))))
    x = s.reshape(x, around(dims(x), 1) if len(dims(x)) > 1 else (size(x), 1, 1))
    return s.Add(s.Mul(s.Sub(x, mean), factor), bias)


@rewrite("normalise rows, then scale and shift each channel", "InstanceNormalization", "GroupNormalization")
def lower_group_norm(s: Builder, node: Node) -> Tensor:
    x, scale, bias = node.reads()
    batch, channels = dims(x)[:2]
    groups = node.attributes.get("num_groups", channels)
    rows = s.reshape(x, (batch, groups, size(x) // batch // groups))
    normal = standardise(s, rows, node.attributes.get("epsilon", 1e-5))
    # Opset 18 scales each group, later ones each channel.
    normal = s.reshape(normal, (batch, size(scale), size(x) // batch // size(scale)))
    return s.Add(s.Mul(normal, _per_channel(s, scale, x)), _per_channel(s, bias, x))


@rewrite(
    "normalise along one last axis, then scale and shift",
    *("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"),
)
def lower_layer_norm(s: Builder, node: Node) -> list[Tensor]:
    x, epsilon = operand(node), node.attributes.get("epsilon", 1e-5)
    outer, length, inner = around(dims(x), node.attributes.get("axis", -1))
    rows, centre = s.reshape(x, (outer, length * inner)), node.op_type == "LayerNormalization"
    scale = operand(node, 1)
    y = s.Mul(s.cast(s.reshape(standardise(s, rows, epsilon, centre=centre), dims(x)), scale.dtype), scale)
    y = y if node.input(2) is None else s.Add(y, operand(node, 2))
    mean = s.reduce("ReduceMean", rows, [1])
    deviation = s.Sub(rows, mean) if centre else rows
    inverse = s.Div(1, s.Sqrt(s.Add(s.reduce("ReduceMean", s.Mul(deviation, deviation), [1]), epsilon)))
    return [y, mean, inverse] if centre else [y, inverse]


@rewrite("write MeanVarianceNormalization with ReduceMean", "MeanVarianceNormalization")
def lower_mean_variance_norm(s: Builder, node: Node) -> Tensor:
    x, axes = operand(node), list(node.attributes.get("axes", (0, 2, 3)))
    deviation, _ = shrink(s, s.Sub(x, s.reduce("ReduceMean", x, axes)), axes)
    spread = s.Sqrt(s.reduce("ReduceMean", s.Mul(deviation, deviation), axes))
    return s.Div(deviation, s.Where(s.Greater(spread, 0), spread, 1))


@rewrite("write LpNormalization with ReduceSum", "LpNormalization")
def lower_lp_norm(s: Builder, node: Node) -> Tensor:
    x = operand(node)
    x = s.reshape(x, around(dims(x), node.attributes.get("axis", -1)))
    if node.attributes.get("p", 2) == 1:
        norm = s.reduce("ReduceSum", s.Abs(x), [1])
    else:
        norm = s.Sqrt(s.reduce("ReduceSum", s.Mul(x, x), [1]))
    return s.Div(x, s.Where(s.Greater(norm, 0), norm, 1))
