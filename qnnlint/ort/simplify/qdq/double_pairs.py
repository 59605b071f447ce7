"""Q, DQ, Q, DQ becomes one pair, over the range that both pairs can hold."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnnlint.model.dtypes import QUANTISED_RANGES
from qnnlint.model.graph import Node
from qnnlint.model.values import stored_scalar
from qnnlint.ops.quantisation import Q, is_dq, is_per_tensor, is_q
from qnnlint.ort.simplify.editor import Editor

Encoding = tuple[str, float, float]  # type, scale, zero point


def remove_double_pairs(editor: Editor) -> None:
    for second in editor.nodes_of(Q):
        middle = editor.producer(second.input(0))
        if not is_dq(middle) or editor.sole_consumer(middle.output()) is not second or not is_q(second):
            continue
        first = editor.producer(middle.input(0))
        if is_q(first) and editor.sole_consumer(first.output()) is middle and not editor.is_output(second.output()):
            _merge(editor, first, middle, second)


def _encoding(node: Node) -> Encoding | None:
    scale, zero = node.input(1), node.input(2)
    if scale is None or zero is None or zero.dtype not in QUANTISED_RANGES or not is_per_tensor(node):
        return None
    step, zero_point = stored_scalar(scale), stored_scalar(zero)
    return None if step is None or zero_point is None else (zero.dtype, step, zero_point)


def _merge(editor: Editor, first: Node, middle: Node, second: Node) -> None:
    outer, inner = _encoding(first), _encoding(second)
    last = editor.consumers(second.output())
    if outer is None or inner is None or outer[0] != inner[0] or outer != _encoding(middle) or not last:
        return
    if not all(is_dq(node) and _encoding(node) == inner for node in last):
        return
    if outer != inner:
        if any(scale is None or scale.dtype != "float32" for scale in (first.input(1), second.input(1))):
            return
        scale, zero_point = (editor.constant(value) for value in _overlap(outer, inner))
        for node in (first, *last):
            editor.set_input(node, 1, scale)
            editor.set_input(node, 2, zero_point)
    for node in last:
        editor.set_input(node, 0, first.output())
    editor.remove(middle, second)


def _overlap(*encodings: Encoding) -> tuple[NDArray[Any], NDArray[Any]]:
    dtype = encodings[0][0]
    least, most = QUANTISED_RANGES[dtype]
    low = max((least - zero_point) * scale for _, scale, zero_point in encodings)
    high = min((most - zero_point) * scale for _, scale, zero_point in encodings)
    scale = (high - low) / (most - least)
    zero_point = least - low / scale if scale and math.isfinite(low / scale) else least
    return np.array(scale, "float32"), np.array(min(max(round(zero_point), least), most), dtype)
