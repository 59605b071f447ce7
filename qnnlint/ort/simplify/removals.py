"""Nodes that do nothing, and pairs that one node can replace."""

import numpy as np

from qnnlint.model.dtypes import DTYPE_CODES
from qnnlint.model.graph import Node, Tensor
from qnnlint.model.values import as_initializer, integers, is_initializer, is_op, listed, stored_scalar
from qnnlint.ort.kernels import version
from qnnlint.ort.simplify.editor import Editor

_INT64_MAX = 2**63 - 1
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}
_ARITHMETIC_TYPES = ("float32", "float16", "float64", "int32", "int64")


def bypass(editor: Editor, node: Node) -> bool:
    """Remove a node that passes one operand on. The runtime can only if no other operand is computed."""
    output = node.output()
    if output is None or editor.is_output(output) or any(map(editor.is_used, node.outputs[1:])):
        return False
    computed = [tensor for tensor in node.inputs if editor.producer(tensor) is not None]
    passed = computed if len(computed) == 1 else node.inputs
    if len(passed) != 1 or passed[0] is None:
        return False
    editor.remove(node)
    editor.redirect(output, passed[0])
    if passed[0].shape != output.shape:
        editor.stale.update(editor.consumers(passed[0]))
    return True


def remove_identity(editor: Editor, node: Node) -> None:
    operand, output = node.input(0), node.output()
    if operand is None or output is None or bypass(editor, node) or editor.reader_count(output):
        return
    producer = editor.producer(operand)
    if producer is not None and editor.sole_consumer(operand) is node:
        editor.remove(node)
        editor.set_output(producer, producer.outputs.index(operand), output)


def remove_dropout(editor: Editor, node: Node) -> None:
    _bypass_first(editor, node)


def fold_unsqueezed_constant(editor: Editor, node: Node) -> None:
    """Folding would do the same, but too late for the result to be pooled with equal constants."""
    result = node.output()
    if result is not None and "axes" in node.attributes and is_initializer(node.input(0)):
        editor.remove(node)
        editor.swap(result, as_initializer(result))


def remove_whole_slice(editor: Editor, node: Node) -> None:
    starts, ends = listed(node, "starts", 1), listed(node, "ends", 2)
    if not starts or not ends or any(starts) or min(ends) < _INT64_MAX:
        return
    steps = [1] if node.input(4) is None else integers(node.input(4))
    if (node.input(3) is None or is_initializer(node.input(3))) and steps and set(steps) == {1}:
        _bypass_first(editor, node)


def remove_needless_expand(editor: Editor, node: Node) -> None:
    operand, sizes = node.input(0), integers(node.input(1))
    if operand is None or operand.shape is None or not sizes or len(sizes) > len(operand.shape):
        return
    if all(size in (1, dim) for size, dim in zip(reversed(sizes), reversed(operand.shape), strict=False)):
        _bypass_first(editor, node)


def remove_needless_cast(editor: Editor, node: Node) -> None:
    """A Cast to the same type."""
    operand = node.input(0)
    if operand is not None and DTYPE_CODES.get(operand.dtype) == node.attributes.get("to", 0):
        bypass(editor, node)


def remove_measured_cast(editor: Editor, node: Node) -> None:
    """A Cast whose result only Shape nodes read."""
    readers = editor.consumers(node.output())
    if node.input(0) is not None and readers and all(is_op(each, "Shape") and version(each) >= 13 for each in readers):
        bypass(editor, node)


def remove_neutral_arithmetic(editor: Editor, node: Node) -> None:
    """x + 0, x - 0, x * 1 and x / 1."""
    left, right = node.input(0), node.input(1)
    if left is None or right is None or is_initializer(left) == is_initializer(right):
        return
    constant, other = (right, left) if is_initializer(right) else (left, right)
    if constant is left and node.op_type in ("Sub", "Div"):
        return
    fits = other.shape is not None and len(constant.shape or ()) <= len(other.shape)
    if fits and _equals(constant, _NEUTRAL[node.op_type]):
        bypass(editor, node)


def fuse_reciprocal_product(editor: Editor, div: Node) -> None:
    """(1 / a) * b becomes b / a."""
    quotient = div.output()
    mul = editor.sole_consumer(quotient) if _equals(div.input(0), 1) else None
    if mul is None or not is_op(mul, "Mul") or len(mul.inputs) != 2 or (product := mul.output()) is None:
        return
    editor.remove(mul)
    editor.set_input(div, 0, mul.inputs[mul.inputs[0] is quotient])
    editor.set_output(div, 0, product)


def fuse_relu_into_clip(editor: Editor, relu: Node) -> None:
    clip, output = editor.sole_consumer(relu.output()), relu.output()
    if clip is None or output is None or not is_op(clip, "Clip") or clip.input(0) is not output:
        return
    least = clip.attributes.get("min", -1) if clip.input(1) is None else stored_scalar(clip.input(1))
    if not isinstance(least, int | float) or not bypass(editor, relu) or least >= 0:
        return
    if version(clip) < 11:
        editor.set_attributes(clip, min=0.0)
    else:
        editor.set_input(clip, 1, editor.lazy_constant(lambda: np.zeros((), output.dtype), output.dtype, (), "min"))


def fuse_not_into_where(editor: Editor, negation: Node) -> None:
    """Where(Not(c), a, b) becomes Where(c, b, a)."""
    condition = negation.output()
    readers = editor.consumers(condition)
    if not readers or not all(is_op(node, "Where") and node.input(0) is condition for node in readers):
        return
    if bypass(editor, negation):
        for where in readers:
            chosen, other = where.input(1), where.input(2)
            editor.set_input(where, 1, other)
            editor.set_input(where, 2, chosen)


def _bypass_first(editor: Editor, node: Node) -> None:
    if not any(editor.producer(tensor) for tensor in node.inputs[1:]):
        bypass(editor, node)


def _equals(tensor: Tensor | None, number: int) -> bool:
    return (
        tensor is not None and tensor.stored and tensor.dtype in _ARITHMETIC_TYPES and stored_scalar(tensor) == number
    )
