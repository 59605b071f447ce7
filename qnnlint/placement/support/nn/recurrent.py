"""LSTM and GRU, which the provider unrolls step by step."""

from qnnlint.placement.support.nn.kernels import require_kernel
from qnnlint.placement.support.nn.operands import values
from qnnlint.placement.support.refusals import require_attribute, require_constant, wrong_attribute
from qnnlint.placement.support.registry import checks
from qnnlint.placement.unit import Unit
from qnnlint.placement.verdict import Refusal
from qnnlint.target import Target

_ACTIVATIONS = {"LSTM": ("sigmoid", "tanh", "tanh"), "GRU": ("sigmoid", "tanh")}


def _require_default_activations(unit: Unit) -> Refusal | None:
    named, usual = unit.attribute("activations", ()), _ACTIVATIONS[unit.op_type]
    if not isinstance(named, tuple) or named in ((), usual, usual * 2):
        return None
    remedy = "drop the attribute if it names the defaults; the provider compares them in lower case"
    return wrong_attribute(unit, "activations", list(named), "the defaults, left unnamed", remedy)


def _require_equal_lengths(unit: Unit) -> Refusal | None:
    remedy = "export without packed sequences, so that sequence_lens is left out"
    if len(set(values(unit.input(4)))) > 1:
        return Refusal("operand", f"{unit.op_type}'s sequence_lens differ; accepted: one length for the batch", remedy)
    refusal = require_constant(unit, "sequence_lens", unit.input(4))
    return refusal and refusal._replace(remedy=remedy)


@checks("LSTM", "GRU")
def recurrent(unit: Unit, target: Target) -> Refusal | None:
    return (
        _require_equal_lengths(unit)
        or require_attribute(unit, "clip", 0, (0,), "export it without clipping")
        or _require_default_activations(unit)
        or require_attribute(unit, "layout", 0, (0,), "transpose the input to [steps, batch, features]")
        or require_kernel(unit, target, unit.op_type)
    )
