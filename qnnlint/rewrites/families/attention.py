"""Attention and rotary embeddings as single ops, taken apart."""

import math

import numpy as np

from qnnlint.model.graph import Node, Tensor
from qnnlint.rewrites.builder import Builder, dims, operand, size
from qnnlint.rewrites.edit import present, require
from qnnlint.rewrites.rewrite import rewrite

_HIDDEN = -1e4  # a masked score: far below any other, and within fp16


def _heads(b: Builder, x: Tensor, count: int | None) -> Tensor:
    """`[batch, heads, length, width]`, which an operand of rank 4 is already."""
    if len(dims(x)) == 4 or count is None:
        return x
    batch, length, width = dims(x, 3)
    return b.transpose(b.reshape(x, (batch, length, count, width // count)), (0, 2, 1, 3))


def _attend(b: Builder, qkv: list[Tensor], scale: float | None, biases: list[Tensor], cap: float = 0) -> Tensor:
    query, key, values = qkv
    heads, shared = dims(query, 4)[1], dims(key, 4)[1]
    key, values = (b.take(x, 1, np.arange(heads) * shared // heads) for x in (key, values))
    scores = b.MatMul(b.Mul(query, scale or 1 / math.sqrt(dims(query)[3])), b.transpose(key, (0, 1, 3, 2)))
    scores = b.Mul(b.Tanh(b.Mul(scores, 1 / cap)), cap) if cap else scores
    for bias in biases:
        scores = b.Where(bias, scores, _HIDDEN) if bias.dtype == "bool" else b.Add(scores, bias)
    return b.MatMul(b.Softmax(scores, axis=3), values)


def _causal(b: Builder, queries: int, keys: int, past: int = 0) -> Tensor:
    return b.later("bool", (queries, keys), lambda: np.tri(queries, keys, past))


@rewrite("write Attention with MatMul and Softmax", "Attention")
def lower_attention(b: Builder, node: Node) -> list[Tensor]:
    require(not any(node.inputs[6:]))
    counts = [node.attributes.get(f"{kind}_num_heads") for kind in ("q", "kv", "kv")]
    qkv = [_heads(b, operand(node, position), count) for position, count in enumerate(counts)]
    fresh = dims(qkv[1], 4)[2]
    if node.input(4) is not None:
        qkv[1:] = (b.concat([operand(node, position + 3), qkv[position]], 2) for position in (1, 2))
    biases, keys = [x for x in node.inputs[3:4] if x is not None], dims(qkv[1])[2]
    if node.attributes.get("is_causal"):
        biases.append(_causal(b, dims(qkv[0], 4)[2], keys, keys - fresh))
    y = _attend(b, qkv, node.attributes.get("scale"), biases, node.attributes.get("softcap", 0))
    return [y if len(dims(node.input(0))) == 4 else b.transpose(y, (0, 2, 1, 3)), *qkv[1:]]


@rewrite(
    "write fused attention with MatMul and Softmax", "com.microsoft::Attention", "com.microsoft::MultiHeadAttention"
)
def unfuse_attention(b: Builder, node: Node) -> Tensor:
    packed = node.op_type == "Attention"
    require(not node.attributes.get("do_rotary") and not any(node.inputs[6:]) and not (packed and node.input(4)))
    if packed:
        table, bias = operand(node, 1), node.input(2)
        widths = node.attributes.get("qkv_hidden_sizes") or (dims(table, 2)[1] // 3,) * 3
    else:
        bias, widths = node.input(3), [dims(operand(node, position), 3)[2] for position in range(3)]
    require(len(widths) == 3)
    qkv = []
    for position, width in enumerate(widths):
        start = sum(widths[:position])
        x = b.MatMul(operand(node), b.slice(table, 1, start, start + width)) if packed else operand(node, position)
        x = x if bias is None else b.Add(x, b.slice(bias, 0, start, start + width))
        qkv.append(_heads(b, x, present(node.attributes.get("num_heads"))))
    (batch, _, queries, _), keys = dims(qkv[0]), dims(qkv[1])[2]
    biases, mask = [x for x in node.inputs[5:6] if x is not None], node.input(3 if packed else 4)
    if mask is not None and dims(mask) == (batch,):
        biases.append(b.Less(np.arange(keys), b.reshape(mask, (batch, 1, 1, 1))))
    elif mask is not None:
        biases.append(b.Greater(b.reshape(mask, (batch, 1, size(mask) // batch // keys, keys)), 0))
    if node.attributes.get("unidirectional"):
        biases.append(_causal(b, queries, keys))
    return b.transpose(_attend(b, qkv, node.attributes.get("scale"), biases), (0, 2, 1, 3))


@rewrite("write RotaryEmbedding with Gather, Mul and Add", "RotaryEmbedding")
def lower_rotary_embedding(b: Builder, node: Node) -> Tensor:
    x = _heads(b, operand(node), node.attributes.get("num_heads"))
    batch, _, length, width = dims(x, 4)
    half = (node.attributes.get("rotary_embedding_dim") or width) // 2
    turned = np.arange(2 * half)
    first = turned % 2 == 0 if node.attributes.get("interleaved") else turned < half
    angles = turned // 2 if node.attributes.get("interleaved") else turned % half
    partners = turned + np.where(first, 1, -1) * (1 if node.attributes.get("interleaved") else half)
    tables = [
        operand(node, at) if node.input(3) is None else b.Gather(operand(node, at), node.input(3)) for at in (1, 2)
    ]
    cosine, sine = (b.reshape(b.take(table, 2, angles), (batch, 1, length, 2 * half)) for table in tables)
    across = b.Mul(b.take(x, 3, partners), b.Mul(sine, np.where(first, -1, 1)))
    y = b.Add(b.Mul(b.slice(x, 3, 0, 2 * half), cosine), across)
    y = b.concat([y, b.slice(x, 3, 2 * half, width)], 3) if 2 * half < width else y
    return y if len(dims(node.input(0))) == 4 else b.transpose(y, (0, 2, 1, 3))
