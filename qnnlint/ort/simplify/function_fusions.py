"""Gelu and LayerNormalization, recognised in their decomposed forms once the model's opset has the op."""

import math

from qnnlint.model.dtypes import DTYPE_CODES, FLOATS
from qnnlint.model.graph import Node, Tensor
from qnnlint.model.values import is_op, listed, other_operand, stored_scalar
from qnnlint.ort.simplify.editor import Editor
from qnnlint.ort.verdict import Failure, Refusal

_GELU_OPSET = 20
_LAYER_NORM_OPSET = 17

_NOT_FLOAT = Refusal(
    "fused-cast",
    "the runtime fuses this Cast with the decomposed normalisation after it, into a LayerNormalization of integers",
    "write the normalisation as one LayerNormalization node",
    effect="fails",
)


def _then(editor: Editor, node: Node | None, *op_types: str) -> list[Node]:
    """The nodes that follow, each the only reader of the one before; empty unless all have the given types."""
    chain = []
    for op_type in op_types:
        node = editor.sole_consumer(node.output()) if node is not None else None
        if node is None or not is_op(node, op_type):
            return []
        chain.append(node)
    return chain


def _is_about(tensor: Tensor | None, *numbers: float) -> bool:
    value = stored_scalar(tensor) if tensor is not None and len(tensor.shape or ()) < 2 else None
    tolerance = 1e-3 if tensor is not None and tensor.dtype == "float16" else 1e-5
    return value is not None and any(math.isclose(value, number, rel_tol=tolerance) for number in numbers)


def fuse_gelu(editor: Editor) -> None:
    """x * 0.5 * (1 + Erf(x / sqrt 2)), with the half applied first or last."""
    for erf in editor.nodes_of("Erf") if editor.opset >= _GELU_OPSET else ():
        div = editor.producer(erf.input(0))
        chain = _then(editor, div, "Erf", "Add", "Mul")
        if div is None or not chain or not is_op(div, "Div") or not _is_about(div.input(1), math.sqrt(2), 1.41421):
            continue
        _, add, mul = chain
        operand, factor = div.input(0), other_operand(mul, add.output())
        if operand is None or operand.dtype == "bfloat16" or not _is_about(other_operand(add, erf.output()), 1):
            continue
        before = editor.producer(factor)
        if before is not None and is_op(before, "Mul"):
            halves = editor.sole_consumer(factor) is mul and _is_about(other_operand(before, operand), 0.5)
            members = [div, erf, add, before, mul] if halves else []
        else:
            after = _then(editor, mul, "Mul")
            halves = bool(after) and factor is operand and _is_about(other_operand(after[0], mul.output()), 0.5)
            members = [div, erf, add, mul, *after] if halves else []
        if members:
            editor.remove(*members)
            editor.add("Gelu", [operand], members[-1].outputs, replaces=members)


def fuse_layer_norm(editor: Editor) -> None:
    """(x - mean) / Sqrt(mean((x - mean)^2) + epsilon) * scale + bias over the last axis, with or without Casts."""
    for power in editor.nodes_of("Pow") if editor.opset >= _LAYER_NORM_OPSET else ():
        spread = _then(editor, power, "ReduceMean", "Add", "Sqrt", "Div")
        centring = _centring(editor, power, spread[-1]) if spread and stored_scalar(power.input(1)) == 2 else []
        if not centring:
            continue
        cast = _then(editor, spread[-1], "Cast")
        affine = _then(editor, (spread + cast)[-1], "Mul", "Add")
        mean = next(node for node in centring if node.op_type == "ReduceMean")
        if not affine or not _averages_last_axis(mean) or not _averages_last_axis(spread[0]):
            continue
        operand = centring[0].input(0)
        scale, bias = (
            other_operand(affine[0], (spread + cast)[-1].output()),
            other_operand(affine[1], affine[0].output()),
        )
        if operand is None or scale is None or bias is None or scale.rank != 1 or scale.shape != bias.shape:
            continue
        floor = spread[1].input(1)
        epsilon = stored_scalar(floor) if floor is not None and floor.dtype == "float32" else None
        attributes = {"axis": -1, "epsilon": 1e-5 if epsilon is None else epsilon}
        if "float64" in (operand.dtype, scale.dtype):
            attributes["stash_type"] = DTYPE_CODES["float64"]
        members = [*centring, power, *spread, *cast, *affine]
        if operand.dtype and operand.dtype not in FLOATS:
            editor.failures.append(Failure(_NOT_FLOAT, members[0].origins))
        editor.remove(*members)
        editor.add("LayerNormalization", [operand, scale, bias], affine[1].outputs, attributes, replaces=members)


def _centring(editor: Editor, power: Node, div: Node) -> list[Node]:
    """The nodes that subtract the mean for both the Pow and the Div, and for nothing else."""
    centred = power.input(0)
    if centred is None or div.input(0) is not centred or not _read_only_by(editor, centred, 2):
        return []
    members = [node] if (node := editor.producer(centred)) is not None else []
    if members and is_op(node, "Cast"):
        sub = editor.producer(members[0].input(0))
        members = [sub, *members] if sub is not None and editor.sole_consumer(sub.output()) else []
    if not members or not is_op(members[0], "Sub"):
        return []
    operand, mean = members[0].input(0), editor.producer(members[0].input(1))
    if mean is None or operand is None or not is_op(mean, "ReduceMean") or mean.input(0) is not operand:
        return []
    if editor.sole_consumer(mean.output()) is None or operand.dtype not in FLOATS:
        return []
    before = editor.producer(operand)
    leading = [before] if before is not None and is_op(before, "Cast") and _read_only_by(editor, operand, 2) else []
    return [*leading, mean, *members]


def _read_only_by(editor: Editor, tensor: Tensor, count: int) -> bool:
    return editor.reader_count(tensor) == count and not editor.is_output(tensor)


def _averages_last_axis(mean: Node) -> bool:
    operand = mean.input(0)
    rank = operand.rank if operand is not None else None
    axes = listed(mean, "axes", 1)
    return axes == [-1] or (rank is not None and rank > 1 and axes == [rank - 1])
