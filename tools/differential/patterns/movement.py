"""Reshapes around a Transpose, an Einsum or a Gemm."""

import math

import numpy as np

from tools.differential.builder import InvalidModelError, Value
from tools.differential.graphs.network import dims
from tools.differential.patterns.sketch import Sketch, pattern


def _merged(net: Sketch, shape: list[int], rank: int) -> list[int]:
    """The shape with neighbouring axes merged, down to that rank."""
    shape = list(shape)
    while len(shape) > rank:
        at = net.rng.randrange(len(shape) - 1)
        shape[at : at + 2] = [shape[at] * shape[at + 1]]
    return shape


def _moved(net: Sketch, x: Value, split: list[int], perm: list[int], result: list[int]) -> Value:
    """Reshape, Transpose, Reshape; in a float model, now and then of integers."""
    dtype = net.pick("int32", "int64", "bool", "uint8") if net.chance(0.12) else ""
    x = net.cast(x, dtype) if dtype else x
    moved = net.reshape(net.step("Transpose", net.leaky(net.reshape(x, *split)), perm=perm), *result)
    return net.cast(moved, net.float) if dtype else moved


@pattern
def windows(net: Sketch) -> Value:
    split = [net.pick(1, 1, 2), *(net.pick(1, 2, 2, 3) for _ in range(net.pick(4, 5, 5, 5, 5, 6)))]
    perm = [0, *net.rng.sample(range(1, len(split)), len(split) - 1)]
    if net.chance(0.3):
        net.rng.shuffle(perm)
    result = _merged(net, [split[axis] for axis in perm], net.pick(2, 3, 4, 5))
    return _moved(net, net.source(_merged(net, split, net.pick(2, 3, 4, 4, 5))), split, perm, result)


def _regrouped(net: Sketch, shape: list[int]) -> list[int]:
    """Another shape of that size, as models write them: neighbours merged, and perhaps a batch of 1 put in front."""
    merged = _merged(net, [size for size in shape if size > 1 or net.chance(0.3)] or [1], net.pick(1, 2, 3, 3, 3, 4, 4))
    return [1, *merged] if net.chance(0.5) else merged


def _activated(net: Sketch, x: Value) -> Value:
    """What commonly follows a rearrangement."""
    kind = net.pick("Sigmoid", "Sigmoid", "SiLU", "Tanh", "Relu", "Softmax", "HardSigmoid", "Exp", "Add", "MatMul", "")
    if kind == "SiLU":
        return net.op("Mul", x, net.step("Sigmoid", x))
    if kind == "MatMul":
        return net.op(kind, x, net.weight(dims(x)[-1], 4, axis=1))
    return net.op(kind, x, x) if kind == "Add" else net.op(kind, x) if kind else x


def _sizes(net: Sketch, count: int) -> list[int]:
    """Small sizes, with one or two around those of HTP's blocks."""
    sizes = [net.pick(1, 2, 2, 3, 4) for _ in range(count)]
    for axis in net.rng.sample(range(count), net.pick(0, 1, 1, 2)):
        sizes[axis] = net.pick(6, 7, 8, 12, 16, 16, 24, 32)
    return sizes


@pattern
def rank_6_blocks(net: Sketch) -> Value:
    """A rank-6 rearrangement that the provider can mostly cut down, between any shapes and before any activation."""
    split = _sizes(net, 5)
    order = net.pick([0, 1, 3, 2, 4], [0, 2, 1, 3, 4], [0, 3, 1, 4, 2], net.rng.sample(range(5), 5))
    batch = net.pick(0, 0, 0, net.rng.randrange(6))
    perm = [axis + (axis >= batch) for axis in order]
    split.insert(batch, 2 if net.slips() else 1)
    perm.insert(batch, batch)
    shape = _regrouped(net, split)
    result = shape if net.chance(0.4) else _regrouped(net, [split[axis] for axis in perm])
    return _activated(net, _moved(net, net.source(shape), split, perm, result))


@pattern
def rank_5_merged(net: Sketch) -> Value:
    """What the provider cuts rank 6 down to, written out: a rank-5 tensor reshaped before or after an activation."""
    shape = _sizes(net, 5)
    x = net.source(shape)
    if net.chance(0.4):
        x = net.step("Transpose", x, perm=[0, *net.rng.sample(range(1, 5), 4)])
        shape = dims(x)
    for chance in (0.85, 0.2):
        x = net.leaky(net.reshape(x, *_regrouped(net, shape))) if net.chance(chance) else x
    y = net.leaky(_activated(net, x))
    return net.reshape(y, *_regrouped(net, shape)) if net.chance(0.35) and dims(y) == dims(x) else y


@pattern
def space_to_depth(net: Sketch) -> Value:
    batch, channels, rows, columns, height = (net.pick(1, 2, 3) for _ in range(5))
    width = net.pick(height, height, 2)
    result = [-1 if net.chance(0.2) else batch, channels * height * width, rows, columns]
    x = net.source([batch, channels, rows * height, columns * width])
    perm = net.pick([0, 3, 5, 1, 2, 4], [0, 1, 3, 5, 2, 4])
    return _moved(net, x, [batch, channels, rows, height, columns, width], perm, [batch, -1] if net.slips() else result)


@pattern
def channel_shuffle(net: Sketch) -> Value:
    batch, groups, size = net.pick(1, 2), net.pick(2, 3), net.pick(2, 4)
    shape = [batch, groups * size, 3, 4]
    return _moved(net, net.source(shape), [batch, groups, size, 3, 4], [0, 2, 1, 3, 4], shape)


@pattern
def unpatchify(net: Sketch) -> Value:
    if net.opset < 12:
        raise InvalidModelError("Einsum needs opset 12")
    batch, rows, columns, channels, height = (net.pick(1, 2, 3) for _ in range(5))
    width = net.pick(height, height, 2)
    x = net.source([batch, rows * columns, height * width * channels])
    split = net.leaky(net.reshape(x, batch, rows, columns, height, width, channels))
    moved = net.step("Einsum", split, equation="nhwpqc->nchwpq" if net.slips() else "nhwpqc->nchpwq")
    return net.reshape(moved, *([batch, -1] if net.slips() else [batch, channels, rows * height, columns * width]))


@pattern
def split_by_gather(net: Sketch) -> Value:
    rows, columns = net.pick(2, 3), net.pick(2, 4)
    indices = np.arange(rows * columns).reshape((rows, columns), order=net.pick("C", "F"))
    x = net.source([*(net.pick(1, 2, 3) for _ in range(4)), rows * columns])
    constant = net.constant(indices[::-1] if net.slips() else indices, net.pick("int64", "int32"))
    perm = [*([1, 0, 2] if net.slips() else [0, 1, 2]), *net.rng.sample([3, 4, 5], 3)]
    moved = net.step("Transpose", net.step("Gather", x, constant, axis=net.pick(4, -1)), perm=perm)
    return net.reshape(moved, *_merged(net, dims(moved), net.pick(3, 4, 5)))


@pattern
def reshape_gemm(net: Sketch) -> Value:
    shape = net.any_shape()
    flat = net.leaky(net.reshape(net.source(shape), math.prod(shape[:-1]), shape[-1]))
    product = net.step("Gemm", flat, net.weight(shape[-1], 4, axis=1), net.bias(4) if net.chance(0.7) else None)
    result = net.reshape(product, *shape[:-1], 4) if net.chance(0.7) else product
    return net.op("Relu", result) if net.chance(0.4) else result


@pattern
def regrouped_layer(net: Sketch) -> Value:
    """A linear layer over rows of another length than the input's."""
    shape = [net.pick(1, 1, 1, 2, 4, 6) for _ in range(net.rng.randrange(4))] + [net.pick(1, 4, 8, 24)]
    size = math.prod(shape)
    depth = net.pick(*(length for length in range(1, size + 1) if size % length == 0))
    x = net.source(shape)
    rows = net.op("Flatten", x, axis=net.rng.randrange(len(shape))) if net.chance(0.2) else net.reshape(x, -1, depth)
    depth = dims(net.leaky(rows))[-1]
    weight, bias = net.weight(depth, depth, axis=1), net.bias(depth) if net.chance(0.5) else None
    if net.chance(0.5):
        product = net.step("Gemm", rows, weight, bias, transB=net.pick(0, 1))
    else:
        product = net.step("MatMul", rows, weight)
        product = net.op("Add", product, bias) if bias and net.form != "qdq" else product
    return net.reshape(net.op("Relu", product) if net.slips() else product, *([-1] if net.slips() else shape))


@pattern
def reshape_transpose(net: Sketch) -> Value:
    shape = [1, *net.any_shape()]
    x = net.leaky(net.reshape(net.source(shape), *shape[1:], 1))
    return net.op("Transpose", x, perm=net.rng.sample(range(len(shape)), len(shape)))
