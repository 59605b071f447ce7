"""Reshapes, transposes and gathers that the provider merges into one op."""

import itertools

import numpy as np

from tools.provider_changes.builder import Builder, Ints, Value
from tools.provider_changes.family import EVERY_FORM, vary
from tools.provider_changes.neighbours import reencoded, source, then

_FORMS = ("float32", "uint8", "uint16")
_AROUND = ("", "Conv")


def _moved(b: Builder, x: Value, split: Ints, perm: Ints, merged: Ints, change: str = "") -> Value:
    """Reshape, Transpose and Reshape. `change` is to the encoding of the result."""
    y = b.layer("Transpose", b.layer("Reshape", x, list(split)), perm=list(perm))
    return reencoded(b, b.op("Reshape", y, list(merged)), change)


@vary(
    form=_FORMS,
    batch=(1, 2),
    groups=(2, 3, 4),
    perm=((0, 2, 1, 3, 4), (0, 2, 1, 4, 3), (0, 1, 2, 4, 3), (1, 2, 0, 3, 4)),
    before=_AROUND,
    after=_AROUND,
    change=("", "wider"),
)
def channel_shuffle(b: Builder, batch: int, groups: int, perm: Ints, before: str, after: str, change: str) -> Value:
    x = source(b, before, (batch, 12, 4, 4))
    return then(b, _moved(b, x, (batch, groups, -1, 4, 4), perm, x.data.shape, change), after)


@vary(
    form=EVERY_FORM,
    batch=(1, 2),
    channels=(1, 3, 32),
    block=((2, 2), (2, 4), (4, 1)),
    perm=((0, 3, 5, 1, 2, 4), (0, 1, 3, 5, 2, 4), (0, 5, 3, 1, 2, 4), (0, 1, 5, 3, 2, 4)),
    before=_AROUND,
    after=_AROUND,
    change=("", "wider"),
)
def space_to_depth(
    b: Builder, batch: int, channels: int, block: Ints, perm: Ints, before: str, after: str, change: str
) -> Value:
    x, (height, width) = source(b, before, (batch, channels, 8, 8)), block
    split = (batch, channels, 8 // height, height, 8 // width, width)
    return then(b, _moved(b, x, split, perm, (batch, -1, 8 // height, 8 // width), change), after)


@vary(
    form=EVERY_FORM,
    op=("SpaceToDepth", "DCR", "CRD"),
    batch=(1, 2),
    channels=(1, 3, 32),
    block=(2, 3, 4),
    before=_AROUND,
    after=_AROUND,
)
def block_op(b: Builder, op: str, batch: int, channels: int, block: int, before: str, after: str) -> Value:
    if op == "SpaceToDepth":
        return then(b, b.layer(op, source(b, before, (batch, channels, 12, 12)), blocksize=block), after)
    x = source(b, before, (batch, channels * block**2, 3, 4))
    return then(b, b.layer("DepthToSpace", x, blocksize=block, mode=op), after)


@vary(form=_FORMS, phases=("00 10 01 11", "00 01 10 11", "11 00 10 01", "00 00 01 11"), before=_AROUND, after=_AROUND)
def sliced_space_to_depth(b: Builder, phases: str, before: str, after: str) -> Value:
    x = source(b, before, (1, 3, 8, 8))
    parts = []
    for row, column in phases.split():
        rows = b.q(b.op("Slice", x, [int(row)], [8], [2], [2]), (x.data.min(), x.data.max()))
        parts.append(b.q(b.op("Slice", rows, [int(column)], [8], [3], [2]), (x.data.min(), x.data.max())))
    return then(b, b.layer("Concat", *parts, axis=1), after)


@vary(
    form=_FORMS,
    split=((1, 2, 3, 2, 3, 4), (2, 1, 3, 2, 3, 4), (1, 2, 1, 6, 3, 4), (1, 1, 6, 6, 1, 4), (2, 3, 2, 3, 4, 1)),
    perm=tuple(itertools.permutations(range(6)))[::7],
    change=("", "wider"),
)
def rank_six_transpose(b: Builder, split: Ints, perm: Ints, change: str) -> Value:
    return b.layer("Neg", _moved(b, source(b, "Neg", (1, 6, 6, 4)), split, perm, (1, 12, 12), change))


@vary(
    form=_FORMS,
    shape=((2, 3, 4, 2), (1, 4, 4, 3), (4, 1, 4, 3), (1, 1, 6, 8), (4, 12, 1, 1)),
    first=(None, *itertools.permutations(range(4))),
    middle=((4, 12), (4, 4, 3), (1, 4, 12), (4, 1, 12), (12, 4, 1), (1, 4, 4, 3), (1, 6, 1, 8), (2, 2, 1, 3, 4)),
    turn=range(6),
    change=("", "wider"),
)
def transpose_reshape_transpose(
    b: Builder, shape: Ints, first: Ints | None, middle: Ints, turn: int, change: str
) -> Value:
    x = source(b, "Neg", shape)
    x = b.layer("Reshape", b.layer("Transpose", x, perm=list(first)) if first else x, list(middle))
    perms = list(itertools.permutations(range(len(middle))))
    return b.layer("Neg", reencoded(b, b.op("Transpose", x, perm=list(perms[(7 * turn + 1) % len(perms)])), change))


@vary(
    form=_FORMS,
    indices=("rows", "columns", "reversed", "repeated"),
    tail=tuple(itertools.permutations((3, 4, 5))),
    batch=(1, 2),
    split=((2, 4), (4, 2)),
)
def gather_transpose_reshape(b: Builder, indices: str, tail: Ints, batch: int, split: Ints) -> Value:
    order = np.arange(8).reshape(split, order="F" if indices == "columns" else "C")
    picks = {"reversed": order[::-1], "repeated": order // 2}.get(indices, order)
    y = b.layer("Transpose", b.layer("Gather", b.input(batch, 2, 3, 4, 8), picks, axis=4), perm=[0, 1, 2, *tail])
    return b.layer("Reshape", y, [batch, 6, -1])


@vary(form=_FORMS, batch=(1, 2), block=((2, 2), (2, 4)), channels=(1, 3), result=("nchpwq", "nchqwp", "ncwphq"))
def unpatchify(b: Builder, batch: int, block: Ints, channels: int, result: str) -> Value:
    x = b.layer("Reshape", b.input(batch, 9, block[0] * block[1] * channels), [batch, 3, 3, *block, channels])
    y = b.layer("Einsum", x, equation=f"nhwpqc->{result}")
    return b.layer("Reshape", y, [batch, channels, 3 * block[0], 3 * block[1]])
