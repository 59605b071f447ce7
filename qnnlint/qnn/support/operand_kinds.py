"""The traits of an operand that HTP's kernels tell apart, under the names that the measured data uses."""

from typing import NamedTuple

from qnnlint.model.dtypes import DTYPE_BITS
from qnnlint.ops.quantisation import PER_CHANNEL
from qnnlint.qnn.unit import Operand

SYMMETRIC, FROM_ZERO, ASYMMETRIC = "symmetric", "from-zero", "asymmetric"
OUTPUT = "output"


class OperandKind(NamedTuple):
    dtype: str
    constant: bool = False
    granularity: str = ""  # empty when not quantised
    zero_point: str = ""  # `from-zero` is a per-channel unsigned type whose zero points are 0

    @property
    def layout(self) -> str:
        """Everything but the type: `constant per-channel symmetric`."""
        return f"{'constant' if self.constant else 'runtime'} {self.granularity} {self.zero_point}".rstrip()

    @property
    def element(self) -> str:
        """`float32`, or `quint8` for quantised uint8."""
        return f"q{self.dtype}" if self.granularity else self.dtype

    @property
    def type_name(self) -> str:
        return f"quantised {self.dtype}" if self.granularity else self.dtype or "of unknown type"


def middle(dtype: str) -> int:
    """The zero point of a symmetric encoding."""
    return 1 << (DTYPE_BITS.get(dtype, 8) - 1) if dtype.startswith("u") else 0


def zero_point_kind(operand: Operand) -> str:
    """Zero points that cannot be read are taken to be symmetric."""
    stored, centre = operand.quant.zero_point if operand.quant else None, middle(operand.dtype)
    distinct = {0}
    if stored is not None:
        values = stored.value()
        distinct = {centre} if values is None else set(values.ravel().tolist())
    if distinct <= {centre}:
        return SYMMETRIC
    return FROM_ZERO if distinct == {0} and granularity(operand) == PER_CHANNEL else ASYMMETRIC


def granularity(operand: Operand) -> str:
    return operand.quant.granularity if operand.quant else ""


def symmetric_kind(operand: Operand) -> OperandKind:
    """The operand's kind, without reading its zero points."""
    return OperandKind(operand.dtype, operand.constant, granularity(operand), SYMMETRIC if operand.quant else "")
