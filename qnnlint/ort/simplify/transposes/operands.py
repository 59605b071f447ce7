"""Transposes one operand or result of a node, in the cheapest way that the graph allows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from qnnlint.model.graph import Node, Shape, Tensor
from qnnlint.model.values import int_attribute, is_initializer, is_op, listed
from qnnlint.ort.simplify.editor import Editor
from qnnlint.ort.simplify.older import lacks_checks
from qnnlint.ort.simplify.transposes.perms import Perm, inverse, perm_of, permuted, with_axes

if TYPE_CHECKING:
    from qnnlint.model.graph import Array

_AXES_AS_OPERAND = 13
# The search for an existing Transpose stops here, which keeps the work linear.
_MOST_READERS = 64


def permuted_shape(tensor: Tensor, perm: Perm) -> Shape | None:
    return permuted(tensor.shape, perm) if tensor.shape is not None and len(tensor.shape) == len(perm) else None


def _permuted_tensor(tensor: Tensor, perm: Perm) -> Tensor:
    return Tensor(tensor.name, tensor.dtype, permuted_shape(tensor, perm))


def quantised_axis(node: Node) -> int | None:
    """The axis of a per-channel Q or DQ, -1 for a per-tensor one, and None for any other form."""
    operand, scale = node.input(0), node.input(1)
    if operand is None or scale is None or scale.shape is None or node.output() is None:
        return None
    if scale.shape in ((), (1,)):
        return -1
    axis, rank = int_attribute(node, "axis", 1), operand.rank or 0
    return axis % rank if -rank <= axis < rank and not node.attributes.get("block_size") else None


def dq_before(editor: Editor, tensor: Tensor | None) -> Node | None:
    node = editor.producer(tensor)
    return (
        node if node is not None and node.op_type == "DequantizeLinear" and quantised_axis(node) is not None else None
    )


def weight_dq(editor: Editor, tensor: Tensor) -> Node | None:
    """The DQ of a constant that only one node reads."""
    dq = dq_before(editor, tensor)
    return dq if dq is not None and is_initializer(dq.input(0)) and editor.sole_consumer(tensor) else None


def requantise(editor: Editor, node: Node, like: Node, axis: int, position: int = 0) -> None:
    """Follow a node with a Q and a DQ that have the parameters of another Q or DQ."""
    result = node.output(position)
    quantised = like.input(0) if like.op_type == "DequantizeLinear" else like.output()
    if result is None or quantised is None or _cannot_name_type(editor, like, quantised):
        return
    real, steps = editor.tensor(result), editor.tensor(result, dtype=quantised.dtype)
    attributes = {"axis": axis} if axis >= 0 else {}
    editor.set_output(node, position, real)
    editor.add("QuantizeLinear", [real, *like.inputs[1:]], [steps], attributes, domain=like.domain)
    editor.add("DequantizeLinear", [steps, *like.inputs[1:]], [result], attributes, domain=like.domain)


def _cannot_name_type(editor: Editor, like: Node, quantised: Tensor) -> bool:
    """A Q without a zero point gives uint8, and only from opset 21 has it an attribute to say otherwise."""
    untyped = like.input(2) is None and quantised.dtype != "uint8" and (bool(like.domain) or editor.opset < 21)
    return untyped and not lacks_checks(editor.onnxruntime)


def _changed(editor: Editor, constant: Tensor, shape: Shape | None, change: Callable[[Array], Array]) -> Tensor:
    def compute() -> Array | None:
        value = constant.value()
        return None if value is None else change(value)

    return editor.lazy_constant(compute, constant.dtype, shape, constant.name)


def transposed_constant(editor: Editor, constant: Tensor, perm: Perm) -> Tensor:
    if constant.size == 1 or constant.rank != len(perm):
        return constant
    return _changed(editor, constant, permuted_shape(constant, perm), lambda value: value.transpose(perm))


def _feed_dq(editor: Editor, dq: Node, operand: Tensor, new_axis: Callable[[int], int]) -> None:
    """Give a DQ an operand of another shape."""
    axis, output = quantised_axis(dq), dq.output()
    editor.set_input(dq, 0, operand)
    if axis is not None and axis >= 0:
        editor.set_attributes(dq, axis=new_axis(axis))
    if output is not None:
        editor.swap(output, Tensor(output.name, output.dtype, operand.shape))


def transpose_input(editor: Editor, node: Node, position: int, perm: Perm) -> None:
    operand = node.input(position)
    if operand is None or operand.rank not in (None, len(perm)):
        return
    if is_initializer(operand):
        editor.set_input(node, position, transposed_constant(editor, operand, perm))
        return
    dq = dq_before(editor, operand)
    inner = operand if dq is None else dq.inputs[0]
    before = editor.producer(inner)
    earlier = perm_of(before)
    undoes = earlier == inverse(perm)
    if dq is not None and inner is not None and weight_dq(editor, operand):
        _feed_dq(editor, dq, transposed_constant(editor, inner, perm), perm.index)
    elif before is not None and (source := before.input(0)) is not None and undoes:
        if dq is None:
            editor.set_input(node, position, source)
        elif editor.sole_consumer(operand) is node:
            _feed_dq(editor, dq, source, perm.index)
        else:
            _insert_transpose(editor, node, position, perm)
        editor.remove_unused(before)
    elif before is not None and earlier is not None and dq is None and len(earlier) == len(perm):
        result = _permuted_tensor(operand, perm)
        editor.add("Transpose", before.inputs, [result], {"perm": permuted(earlier, perm)})
        editor.set_input(node, position, result)
        editor.remove_unused(before)
    else:
        _insert_transpose(editor, node, position, perm)


def _insert_transpose(editor: Editor, node: Node, position: int, perm: Perm) -> None:
    operand = node.inputs[position]
    if operand is None:
        return
    readers = editor.consumers(operand) if editor.reader_count(operand) < _MOST_READERS else []
    existing = next((reader for reader in readers if reader is not node and perm_of(reader) == perm), None)
    transpose = existing or editor.add("Transpose", [operand], [_permuted_tensor(operand, perm)], {"perm": perm})
    editor.set_input(node, position, transpose.output())
    dq = dq_before(editor, operand)
    if existing is None and dq is not None and editor.sole_consumer(operand):
        axis = quantised_axis(dq)
        requantise(editor, transpose, dq, perm.index(axis) if axis in perm else -1)


def transpose_output(editor: Editor, node: Node, position: int, perm: Perm) -> None:
    """Let the node write a permuted result, which a new Transpose turns into the present one."""
    result = node.outputs[position]
    if result is not None:
        inner = _permuted_tensor(result, inverse(perm))
        editor.set_output(node, position, inner)
        editor.add("Transpose", [inner], [result], {"perm": perm})


def transpose_outputs(editor: Editor, node: Node, perm: Perm) -> None:
    if perm != tuple(range(len(perm))):
        for position in range(len(node.outputs)):
            transpose_output(editor, node, position, perm)


def raise_rank(editor: Editor, node: Node, position: int, rank: int) -> None:
    """Give an operand leading axes of size 1, as broadcasting would."""
    operand = node.inputs[position]
    if operand is None or operand.shape is None or len(operand.shape) >= rank:
        return
    axes = list(range(rank - len(operand.shape)))
    shape = (*[1] * len(axes), *operand.shape)

    def raised(constant: Tensor) -> Tensor:
        return _changed(editor, constant, shape, lambda value: np.expand_dims(value, tuple(axes)))

    dq = dq_before(editor, operand)
    inner = operand if dq is None else dq.inputs[0] or operand
    before = editor.producer(inner)
    squeezed = before.input(0) if before and is_op(before, "Squeeze") and listed(before, "axes", 1) == axes else None
    source = raised(inner) if is_initializer(inner) else squeezed
    if source is None or (dq is not None and editor.sole_consumer(operand) is not node):
        _insert_unsqueeze(editor, node, position, axes, editor.tensor(operand, shape=shape))
        return
    if dq is None:
        editor.set_input(node, position, source)
    else:
        _feed_dq(editor, dq, source, lambda axis: axis + len(axes))
    editor.remove_unused(before)


def _insert_unsqueeze(editor: Editor, node: Node, position: int, axes: Sequence[int], result: Tensor) -> None:
    operand = node.inputs[position]
    if editor.opset < _AXES_AS_OPERAND:
        unsqueeze = editor.add("Unsqueeze", [operand], [result], {"axes": tuple(axes)})
    else:
        unsqueeze = editor.add("Unsqueeze", [operand, editor.constant(np.array(axes, np.int64), "axes")], [result])
    editor.set_input(node, position, result)
    perm, dq = perm_of(editor.producer(operand)), dq_before(editor, operand)
    if perm is not None:
        transpose_input(editor, unsqueeze, 0, inverse(perm))
        transpose_output(editor, unsqueeze, 0, with_axes(perm, axes))
    elif dq is not None and editor.sole_consumer(operand):
        axis = quantised_axis(dq)
        requantise(editor, unsqueeze, dq, -1 if axis is None or axis < 0 else axis + len(axes))


def permute_list(editor: Editor, node: Node, position: int, order: Sequence[int]) -> None:
    """Reorder an operand that holds one number for each axis, such as `pads`."""
    operand = node.input(position)
    if operand is None or operand.shape == (0,):
        return
    if is_initializer(operand) and operand.shape == (len(order),):
        result = _changed(editor, operand, operand.shape, lambda value: value[list(order)])
    else:
        result = editor.tensor(operand)
        editor.add("Gather", [operand, editor.constant(np.array(order, np.int64), "order")], [result], {"axis": 0})
    editor.set_input(node, position, result)
