"""The provider describes each tensor once, as the first node that it checks sees it: quantised, or as plain integers.

A later node that expects the other kind is refused, however well it would do alone.
"""

from dataclasses import replace

from qnnlint.model.graph import Tensor
from qnnlint.placement.simplify.layout import LAYOUT_SENSITIVE, NHWC_DOMAIN
from qnnlint.placement.support import judge
from qnnlint.placement.unit import Operand, Unit
from qnnlint.placement.verdict import Refusal
from qnnlint.target import Target

_NARROW = frozenset({"uint8", "int8", "uint16", "int16"})
_ALWAYS_QUANTISED = ("QLinearConv", "QLinearMatMul")
_FOUND_BY_VALIDATION = ("dtype", "rank", "no-float")  # any other refusal comes before the tensors are described

_EXPECTS_QUANTISED = Refusal(
    "raw-integers",
    "its quantised input is also used as plain integers by an op outside any QDQ group, and the provider keeps one "
    "description of each tensor",
    "dequantise first: put the DequantizeLinear before that op, and a Q and DQ with the same scale after it",
)
_EXPECTS_PLAIN = Refusal(
    "raw-integers",
    "it reads a quantised tensor without a DequantizeLinear",
    "put a DequantizeLinear before it and a QuantizeLinear after it, with the same scale and zero point",
)


def settle_shared_tensors(units: list[Unit], refusals: dict[Unit, Refusal], target: Target) -> bool:
    """Revise the verdicts on units that disagree about a tensor. True if there were any."""
    raw = {
        operand.tensor
        for unit in units
        if not unit.fusion
        for operand in unit.inputs + unit.outputs
        if operand is not None and operand.quant is None and operand.tensor.dtype in _NARROW and not operand.constant
    }
    if not raw or not target.is_htp:
        return False
    described: dict[Tensor, Operand | None] = {}  # with the operand that holds its quantisation; None when plain
    disagreed = False
    for unit in units:
        inputs, outputs = (
            [operand for operand in side if operand is not None and operand.tensor in raw]
            for side in (unit.inputs, unit.outputs)
        )
        why = refusals.get(unit)
        if (
            unit.fusion
            or not (inputs or outputs)
            or (why and why.effect == "cpu" and why.cause not in _FOUND_BY_VALIDATION)
        ):
            continue
        clash = next(
            (x for x in inputs if x.tensor in described and _is_quantised(unit, x) != bool(described[x.tensor])), None
        )
        carried = None
        if clash is not None:
            disagreed = True
            carried = _revise(unit, described[clash.tensor], refusals, target)
            if unit.op_type == "Transpose" and carried is None and (result := unit.output()) is not None:
                raw.add(result.tensor)  # a Transpose hands on its input's description
                described[result.tensor] = None
        for operand in inputs + outputs:
            if not _is_quantised(unit, operand):
                described.setdefault(operand.tensor, carried)
            elif unit not in refusals:
                described.setdefault(operand.tensor, operand)
    return disagreed


def _is_quantised(unit: Unit, operand: Operand) -> bool:
    return operand.quant is not None or unit.op_type in _ALWAYS_QUANTISED


def _revise(unit: Unit, first: Operand | None, refusals: dict[Unit, Refusal], target: Target) -> Operand | None:
    """Returns the description that the unit hands on to its result, if it does."""
    if first is None:
        # The first look at a layout-sensitive op checks no types; by the second, a Transpose has come between.
        deferred = unit.op_type in LAYOUT_SENSITIVE and unit.node.domain != NHWC_DOMAIN and unit.is_qdq_group
        if not deferred:
            refusals.setdefault(unit, _EXPECTS_QUANTISED)
    elif unit.op_type == "Transpose":
        inputs, outputs = (
            tuple(x and replace(x, quant=first.quant) for x in side) for side in (unit.inputs, unit.outputs)
        )
        refusals.pop(unit, None)
        if (why := judge(replace(unit, inputs=inputs, outputs=outputs), target)) is not None:
            refusals[unit] = why
        return first
    elif (
        unit.op_type == "Cast"
        and (result := unit.output()) is not None
        and result.dtype in ("float32", "float16", "int32")
    ):
        refusals.pop(unit, None)
    else:
        refusals.setdefault(unit, _EXPECTS_PLAIN)
    return None
