"""Quantises the constant branch of a Where whose other branch is quantised, so that it can form a QDQ group."""

import numpy as np

from qnnlint.model.dtypes import QUANTISED_RANGES
from qnnlint.model.values import stored_scalar
from qnnlint.ops.quantisation import DQ, is_dq, is_q
from qnnlint.ort.simplify.editor import Editor


def add_where_dummy_dq(editor: Editor) -> None:
    for where in editor.nodes_of("Where"):
        position = 2 if editor.producer(where.input(1)) else 1
        plain, dq = where.input(position), editor.producer(where.input(3 - position))
        q = editor.sole_consumer(where.output())
        if plain is None or plain.shape != () or plain.dtype != "float32" or not is_dq(dq) or not is_q(q):
            continue
        value, zero, result = stored_scalar(plain), dq.input(2), q.output()
        if value is None or zero is None or result is None or result.dtype != zero.dtype:
            continue
        if zero.dtype in QUANTISED_RANGES:
            least, most = QUANTISED_RANGES[zero.dtype]
            zero_point = 0 if least else most // 2
            code = most if value > 0 else least if value < 0 else zero_point
            scale = value / (code - zero_point) if code != zero_point else 1.0
            arrays = np.array(code, zero.dtype), np.array(scale, "float32"), np.array(zero_point, zero.dtype)
            operands = [editor.constant(array, plain.name) for array in arrays]
            editor.set_input(
                where, position, editor.add(DQ, operands, [editor.tensor(plain)], domain=dq.domain).output()
            )
