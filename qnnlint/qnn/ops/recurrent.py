"""LSTM and GRU, which the provider unrolls step by step."""

from dataclasses import replace

from qnnlint.ops.quantisation import PER_TENSOR
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.forms import OUTPUT, granularity
from qnnlint.qnn.support.kernels import require_kernel, require_operands
from qnnlint.qnn.support.operands import values
from qnnlint.qnn.support.refusals import require_attribute, require_constant, wrong_attribute
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.unit import Operand, Unit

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


def require_plain_cell(unit: Unit) -> Refusal | None:
    return (
        _require_equal_lengths(unit)
        or require_attribute(unit, "clip", 0, (0,), "export it without clipping")
        or _require_default_activations(unit)
        or require_attribute(unit, "layout", 0, (0,), "transpose the input to [steps, batch, features]")
    )


@checks("LSTM", "GRU")
def recurrent(unit: Unit, profile: Profile) -> Refusal | None:
    return require_plain_cell(unit) or _build(unit, profile)


def _build(unit: Unit, profile: Profile) -> Refusal | None:
    """These ops are claimed without validation. A quantised GRU is computed in float between conversions."""
    data = unit.input(0)
    if data is None or data.quant is None or profile.is_gpu:
        return require_kernel(unit, profile, unit.op_type)
    if any(granularity(operand) not in ("", PER_TENSOR) for operand in unit.inputs if operand is not None):
        reason = f"{unit.op_type} with per-channel weights is claimed, and then cannot be built"
        return Refusal("quantisation", reason, "quantise its weights per tensor (per_channel=False)", effect="fails")
    if unit.output() is None:
        reason = f"quantised {unit.op_type} without its first output, Y, crashes the provider"
        return Refusal("output", reason, "keep the output Y, even if nothing reads it", effect="crashes")
    real = Operand(replace(data.tensor, dtype="float32"))
    return require_operands(unit, profile, unit.op_type, real, {OUTPUT: real})
