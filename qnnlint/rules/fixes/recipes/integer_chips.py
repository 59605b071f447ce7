"""For chips without float, where whatever replaces a quantised op has to be quantised as well."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from qnnlint.model.dtypes import FLOATS
from qnnlint.model.graph import Node, Tensor
from qnnlint.rules.fixes.edit import present, require
from qnnlint.rules.fixes.recipe import Recipe, recipe
from qnnlint.rules.fixes.recipes import activations
from qnnlint.rules.fixes.recipes.quantised import ELEMENTWISE
from qnnlint.rules.fixes.sketch import Sketch, dims, evaluate, operand, result, size, value

if TYPE_CHECKING:
    from qnnlint.model.graph import Array

_TOP_CODE = 65535
_SAMPLES = 4097


def _grid(s: Sketch, values: Array) -> tuple[Tensor, Tensor]:
    """The scale and zero point of a uint16 that spans the finite ones of these values, and zero."""
    finite = values[np.isfinite(values)]
    low, high = float(finite.min(initial=0)), float(finite.max(initial=0))
    scale = (high - low) / _TOP_CODE or 1.0
    return s.constant(scale, "float32"), s.constant(round(-low / scale), "uint16")


@recipe("write the function with other ops, each quantised to 16 bits", *ELEMENTWISE, safe=False)
def quantise_lowering(s: Sketch, node: Node) -> Tensor:
    """No calibration is needed: the input's own encoding says which values can come."""
    source = present(s.site.dequantiser(node.input(0)))
    quantiser = present(s.site.quantiser(node.output()))
    require(operand(source).dtype == "uint16" and size(operand(source, 1)) == 1)
    lowerings = (item.edit(node, s.site) for item in vars(activations).values() if isinstance(item, Recipe))
    steps = present(next(filter(None, lowerings), None)).replacement
    codes = np.linspace(0, _TOP_CODE, _SAMPLES) - (0 if source.input(2) is None else value(source.input(2)).item())
    samples = {operand(node): (codes * value(source.input(1)).item()).astype(np.float32)}
    made = {operand(node): operand(node)}

    def quantised(x: Tensor) -> Tensor:
        scale, zero = _grid(s, value(x))
        stored = s.constant(np.rint(value(x) / value(scale)) + value(zero), "uint16")
        return s.same(source, (stored, scale, zero), (x.dtype, dims(x)))[0]

    ends_in_tanh = steps[-1].op_type == "Tanh"  # which writes an encoding of its own, whatever the Q after it says
    for step in steps:
        output = result(step)
        arrays = [samples[x] if x in samples else value(x) for x in step.reads()]
        samples[output] = evaluate(step.op_type, s.opset, arrays, **step.attributes)
        operands = [made.get(x) or (x if step.op_type == "Clip" else quantised(x)) for x in step.reads()]
        (made[output],) = s.same(step, operands)
        if output.dtype in FLOATS and (output is not result(node) or ends_in_tanh):
            grid = _grid(s, samples[output])
            (stored,) = s.same(quantiser, (made[output], *grid), ("uint16", dims(output)))
            (made[output],) = s.same(source, (stored, *grid))
    return s.Mul(made[result(node)], quantised(s.constant([1], "float32"))) if ends_in_tanh else made[result(node)]
