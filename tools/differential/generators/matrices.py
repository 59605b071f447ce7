"""Matrix products."""

import numpy as np

from tools.differential.builder import MICROSOFT, Value
from tools.differential.case import Case, generates
from tools.differential.weighted_ops import bias, qlinear_encoding, weight

_EQUATIONS = (
    "ij,jk->ik", "ij,kj->ik", "ji,jk->ik", "ij,jk->ki", "bij,bjk->bik", "bid,bjd->bij", "bij,jk->bik", "ij,jk",
    "bhij,bhjd->bhid", "bhid,bhjd->bhij", "bchq,bkhc->bkhq", "bkhq,bchk->bchq", "bhwc,hkc->bhwk", "bhwc,wkc->bhwk",
    "bqhd,bkhd->bhqk", "abcij,abcjk->abcik", "abcdij,abcdjk->abcdik", "ij,ij->ij", "i,j->ij", "i,i->", "ij,j->i",
    "ij->ji", "ii->i", "ij->i", "ij,jk,kl->il", "...ij,...jk->...ik", "bQd, bKd -> bQK", "bhwc,kc->bhwk",
)  # fmt: skip


def _sizes(case: Case) -> list[int]:
    """M, K and N."""
    choices = (1, 50, 64, 128, 384) if case.chance(0.1) else (1, 2, 3, 4, 5, 8, 16, 32, 64)
    return [case.pick(*choices) for _ in range(3)]


def _operand_shapes(case: Case) -> tuple[list[int], list[int]]:
    rows, depth, columns = _sizes(case)
    batch = [case.pick(1, 1, 2, 3) for _ in range(case.weighted({0: 4, 1: 5, 2: 4, 3: 2, 4: 0.5}))]
    left, right = (batch, case.broadcastable(batch)) if case.chance(0.7) else map(case.broadcastable, [batch] * 2)
    first = [depth] if case.chance(0.07) else [*left, rows, depth]
    if case.chance(0.07):
        return first, [depth]
    return first, [*(right if case.chance(0.6) else []), depth, columns]


@generates("MatMul", weight=6)
def matmul(case: Case) -> None:
    (left, right), dtype = _operand_shapes(case), case.dtype()
    if case.chance(0.35):
        case.finish([case.operand(dtype, left, 0.25), case.activation(dtype, right)])
    else:
        case.finish([case.activation(dtype, left), weight(case, dtype, right, len(right) - 1, max(len(right) - 2, 0))])


@generates("Gemm", weight=4)
def gemm(case: Case) -> None:
    (rows, depth, columns), dtype = _sizes(case), case.dtype()
    flip_a, flip_b = case.maybe(0, 1), case.maybe(0, 1, 1)
    a = case.operand(dtype, [depth, rows] if flip_a else [rows, depth], 0.05)
    b = weight(case, dtype, [columns, depth] if flip_b else [depth, columns], int(not flip_b), int(bool(flip_b)))
    c = case.maybe([columns] if case.chance(0.5) else case.broadcastable([rows, columns]))
    factors = {"alpha": case.maybe(1.0, 1.0, 1.0, 1.0, 0.5), "beta": case.maybe(1.0, 1.0, 1.0, 0.0, 0.5)}
    case.finish([a, b, None if c is None else bias(case, dtype, c)], transA=flip_a, transB=flip_b, **factors)


@generates("Einsum", weight=2)
def einsum(case: Case) -> None:
    equation, dtype = case.pick(*_EQUATIONS), case.dtype()
    terms = equation.replace(" ", "").replace("...", "z").partition("->")[0].split(",")
    sizes = {letter: case.pick(1, 2, 3, 4, 8) for letter in sorted(set("".join(terms)))}
    shapes = [[sizes[letter] for letter in term] for term in terms]
    inputs = [case.activation(dtype, shapes[0]), *(case.operand(dtype, shape) for shape in shapes[1:])]
    case.finish(inputs, equation=equation)


@generates("FusedMatMul")
def fused_matmul(case: Case) -> None:
    (left, right), dtype = _operand_shapes(case), case.dtype(among=["float32", "float16", "float64"])
    result = (np.zeros(left) @ np.zeros(right)).shape
    attributes = {"alpha": case.maybe(1.0, 0.125)}
    for name, shape in (("A", left), ("B", right)):
        if len(shape) > 1 and case.chance(0.4):
            shape[-2:], attributes[f"trans{name}"] = shape[:-3:-1], 1
        if len(left) == len(right) > 2 and case.chance(0.15):
            shape[:-1], attributes[f"transBatch{name}"] = [shape[-2], *shape[:-2]], 1
    inputs = [case.activation(dtype, left), case.operand(dtype, right)]
    case.finish(inputs, outputs=[(dtype, result)], domain=MICROSOFT, **attributes)


@generates("QLinearMatMul")
def qlinear_matmul(case: Case) -> None:
    (left, right), dtype = _operand_shapes(case), case.pick("uint8", "uint8", "int8")
    stored = case.pick(dtype, "int8")
    channels = right[-1] if len(right) == 2 and case.chance(0.2) else None
    inputs = [case.input(dtype, left), *qlinear_encoding(case, dtype), case.operand(stored, right, 0.6)]
    case.finish(inputs + qlinear_encoding(case, stored, channels) + qlinear_encoding(case, dtype))


def _packed(case: Case, shape: list[int], byte: int | None = None) -> Value:
    values = case.random("uint8", shape) if byte is None else np.full(shape, byte)
    return case.parameter(values, "uint8", runtime=0.03)


@generates("MatMulNBits", weight=3)
def matmul_nbits(case: Case) -> None:
    dtype = case.dtype(among=["float32", "float16"])
    bits, block = case.pick(2, 4, 4, 4, 8), case.pick(16, 32, 32, 32, 64, 128, 256)
    blocks, columns = case.pick(1, 2, 3, 4, 5, 8), case.pick(1, 4, 8, 32, 33, 64)
    depth = blocks * block - (8 if case.chance(0.07) else 0)
    leading = [case.pick(1, 1, 2, 5) for _ in range(case.weighted({0: 0.3, 1: 1, 2: 10, 3: 0.7}))]
    scales = case.random(dtype, case.pick([columns, blocks], [columns * blocks])) / 50
    inputs: list[Value | None] = [case.activation(dtype, [*leading, depth])]
    inputs += [_packed(case, [columns, blocks, block * bits // 8]), case.parameter(scales, dtype, runtime=0.03)]
    if case.chance(0.06):
        inputs.append(case.constant(case.random(dtype, [columns, blocks]), dtype))
    else:
        symmetric = case.maybe({2: 0xAA, 4: 0x88, 8: 0x80}[bits])
        inputs.append(case.maybe(_packed(case, [columns, -(-blocks * bits // 8)], symmetric)))
    inputs.append(case.constant(np.arange(depth) // block, "int32") if case.chance(0.05) else None)
    inputs.append(case.constant(case.random(dtype, [columns]), dtype) if case.chance(0.1) else None)
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block, "accuracy_level": case.maybe(0, 4)}
    case.finish(inputs, outputs=[(dtype, [*leading, columns])], domain=MICROSOFT, **attributes)


@generates("GatherBlockQuantized", weight=0.3)
def gather_block_quantized(case: Case) -> None:
    dtype, stored = case.dtype(among=["float32", "float16"]), case.pick("uint8", "int4", "uint4")
    block, blocks, tokens = case.pick(16, 32), case.pick(1, 2), case.shape(1, 2, empty=0)
    table = case.constant(case.random(stored, [8, blocks * block // (2 if stored == "uint8" else 1)]), stored)
    indices = case.input(case.pick("int32", "int64"), tokens)
    inputs = [table, indices, case.constant(case.random(dtype, [8, blocks]), dtype)]
    case.finish(inputs, outputs=[(dtype, [*tokens, blocks * block])], domain=MICROSOFT, block_size=block)
