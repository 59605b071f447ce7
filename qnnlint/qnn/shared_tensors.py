"""The provider describes each tensor once, as the first node that it checks sees it: quantised, or as plain integers.

A later node that expects the other kind is refused, however well it would do alone.
"""

from dataclasses import replace

from qnnlint.model.graph import Tensor
from qnnlint.ops.quantisation import Quantisation
from qnnlint.ort.simplify.layout import LAYOUT_SENSITIVE, NHWC_DOMAIN
from qnnlint.ort.verdict import NO_FLOAT, Refusal
from qnnlint.qnn.judge import judge
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.unit import Operand, Unit

_NARROW = frozenset({"uint8", "int8", "uint16", "int16"})
_ALWAYS_QUANTISED = ("QLinearConv", "QLinearMatMul")
_CAST_FROM_QUANTISED = ("float32", "float16", "int32")
_FOUND_BY_VALIDATION = ("dtype", "rank", NO_FLOAT)  # any other refusal comes before the tensors are described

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


def settle_shared_tensors(units: list[Unit], refusals: dict[Unit, Refusal], profile: Profile) -> bool:
    """Revise the verdicts on units that disagree about a tensor. True if there were any."""
    raw = {
        operand.tensor
        for unit in units
        if not unit.fusion
        for operand in unit.inputs + unit.outputs
        if operand is not None and operand.quant is None and operand.tensor.dtype in _NARROW and not operand.constant
    }
    if not raw or not profile.is_htp:
        return False
    book = _Descriptions(raw, refusals, profile)
    book.describe_idle_reshapes(units)
    for unit in units:
        why = refusals.get(unit)
        if not unit.fusion and (why is None or why.effect != "cpu" or why.cause in _FOUND_BY_VALIDATION):
            book.check(unit)
    return book.disputed


class _Descriptions:
    def __init__(self, watched: set[Tensor], refusals: dict[Unit, Refusal], profile: Profile) -> None:
        self._watched = watched
        self._refusals = refusals
        self._profile = profile
        # The quantised operand that described each; None when plain.
        self._first: dict[Tensor | None, Operand | None] = {}
        self.disputed = False

    def describe_idle_reshapes(self, units: list[Unit]) -> None:
        """A Reshape that changes nothing is tried as a fusion with its Transpose, before any op is checked."""
        transposed = {unit.node.input(0) for unit in units if unit.op_type == "Transpose"}
        for unit in units:
            data, result = unit.input(0), unit.output()
            if unit.op_type == "Reshape" and data and result and not data.quant and data.shape == result.shape:
                self._first.update({data.tensor: None} if result.tensor in transposed else {})

    def check(self, unit: Unit) -> None:
        if unit.op_type in _ALWAYS_QUANTISED and self._first.get(unit.node.output(), unit) is None:
            self._dispute(unit, None)
        for operand in self._among(unit.inputs):
            if operand.tensor in self._first and _is_quantised(unit, operand) != bool(self._first[operand.tensor]):
                self._dispute(unit, self._first[operand.tensor])
                if _starts_with_reshape(unit, operand):
                    return  # it gives up at the Reshape that it puts first, before it has described its result
                break
        for operand in self._among(unit.inputs + unit.outputs):
            if not _is_quantised(unit, operand):
                self._first.setdefault(operand.tensor, None)
            elif unit not in self._refusals or unit.op_type in _ALWAYS_QUANTISED:
                self._first.setdefault(operand.tensor, operand)

    def _among(self, operands: tuple[Operand | None, ...]) -> list[Operand]:
        return [operand for operand in operands if operand is not None and operand.tensor in self._watched]

    def _dispute(self, unit: Unit, first: Operand | None) -> None:
        self.disputed = True
        result = unit.output()
        if unit.op_type == "Transpose" and result is not None:  # it hands its input's description on
            self._watched.add(result.tensor)
            self._first[result.tensor] = first
        if first is None:
            # The first look at a layout-sensitive op checks no types.
            if unit.op_type not in LAYOUT_SENSITIVE or unit.node.domain == NHWC_DOMAIN:
                self._refusals.setdefault(unit, _EXPECTS_QUANTISED)
        elif unit.op_type == "Transpose":
            self._refusals.pop(unit, None)
            if first.quant is not None and (why := judge(_with_quantisation(unit, first.quant), self._profile)):
                self._refusals[unit] = why
        elif unit.op_type == "Cast" and result is not None and result.dtype in _CAST_FROM_QUANTISED:
            self._refusals.pop(unit, None)
        else:
            self._refusals.setdefault(unit, _EXPECTS_PLAIN)


def _starts_with_reshape(unit: Unit, operand: Operand) -> bool:
    weight = unit.input(3) if unit.op_type == "QLinearMatMul" and operand is unit.input(0) else None
    return weight is not None and weight.constant and weight.rank == 2 != operand.rank


def _is_quantised(unit: Unit, operand: Operand) -> bool:
    return operand.quant is not None or unit.op_type in _ALWAYS_QUANTISED


def _with_quantisation(unit: Unit, quant: Quantisation) -> Unit:
    inputs, outputs = (tuple(x and replace(x, quant=quant) for x in side) for side in (unit.inputs, unit.outputs))
    return replace(unit, inputs=inputs, outputs=outputs)
