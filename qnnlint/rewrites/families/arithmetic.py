"""Integer and bit arithmetic, built from the few integer ops that HTP has: Add, Sub, Mul, Div and comparisons."""

import numpy as np

from qnnlint.model.dtypes import DTYPE_BITS, FLOATS, INTEGERS
from qnnlint.model.graph import Node, Tensor
from qnnlint.rewrites.builder import Builder, dims, operand, result, size, value
from qnnlint.rewrites.edit import require
from qnnlint.rewrites.rewrite import rewrite

_MOST_MULTIPLICATIONS = 16


def remainder(s: Builder, x: Tensor, divisor: Tensor | int) -> Tensor:
    """The integer remainder, with the sign of `x`."""
    return s.Sub(x, s.Mul(s.Div(x, divisor), divisor))


def wrap(s: Builder, x: Tensor, dtype: str) -> Tensor:
    """Bring an int32 into the range of a narrower type as overflow does. HTP's Cast would saturate."""
    if DTYPE_BITS[dtype] >= 32:
        return x
    period, lowest = 1 << DTYPE_BITS[dtype], int(np.iinfo(dtype).min)
    rest = remainder(s, s.Sub(x, lowest) if lowest else x, period)
    return s.Add(rest, s.Where(s.Less(rest, 0), s.constant(period + lowest, x.dtype), lowest))


@rewrite("write an integer Neg as a subtraction", "Neg")
def lower_neg(s: Builder, node: Node) -> Tensor:
    return s.Sub(0, operand(node))


@rewrite("write an integer Sign with Max and Min", "Sign")
def lower_sign(s: Builder, node: Node) -> Tensor:
    require(operand(node).dtype in ("int32", "int64"))
    return s.Min(s.Max(operand(node), -1), 1)


@rewrite("write Pow with a whole exponent as multiplications", "Pow")
def lower_pow(s: Builder, node: Node) -> Tensor:
    x = operand(node)
    exponents = value(node.input(1)).ravel()
    require((exponents == exponents[0]).all() and exponents[0] in range(1, _MOST_MULTIPLICATIONS))
    power = x
    for _ in range(int(exponents[0]) - 1):
        power = s.Mul(power, x)
    return s.expand(power, dims(result(node)))


@rewrite("give Pow's exponent the type of its base", "Pow")
def cast_exponent(s: Builder, node: Node) -> Tensor:
    x, exponent = operand(node), operand(node, 1)
    require(x.dtype in FLOATS and exponent.dtype != x.dtype)
    return s.Pow(x, s.cast(exponent, x.dtype))


@rewrite("write Mod with Div, Mul and Sub", "Mod")
def lower_mod(s: Builder, node: Node) -> Tensor:
    x, y = operand(node), operand(node, 1)
    if x.dtype in FLOATS:
        require(node.attributes.get("fmod"))
        magnitude, period = s.Abs(x), s.Abs(y)
        return s.Mul(s.Sub(magnitude, s.Mul(s.Floor(s.Div(magnitude, period)), period)), s.Sign(x))
    require(x.dtype in ("int32", "int64"))
    rest = remainder(s, x, y)
    if node.attributes.get("fmod"):
        return rest
    opposed = s.Less(s.Mul(rest, s.Min(s.Max(y, -1), 1)), 0)
    return s.Where(opposed, s.Add(rest, y), rest)


@rewrite("write BitwiseNot as a subtraction", "BitwiseNot")
def lower_bitwise_not(s: Builder, node: Node) -> Tensor:
    x = operand(node)
    if x.dtype in ("uint8", "uint16"):
        return s.Sub(np.iinfo(x.dtype).max, s.cast(x, "int32"))
    require(x.dtype.startswith("int"))
    return s.Sub(-1, x if x.dtype == "int64" else s.cast(x, "int32"))


def _bits(s: Builder, x: Tensor, count: int) -> Tensor:
    """The lowest bits of a flat int32 as `[elements, count]`; the last is the sign, in two's complement."""
    negative = s.cast(s.Less(x, 0), "int32")
    # Complementing a negative number leaves one that division can take apart.
    flip = s.Sub(1, s.Mul(negative, 2))
    shifted = s.Div(s.Sub(s.Mul(x, flip), negative), 1 << np.arange(count - 1))
    return s.Concat(s.Add(s.Mul(remainder(s, shifted, 2), flip), negative), negative, axis=1)


@rewrite("compute a bitwise op bit by bit", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
def lower_bitwise(s: Builder, node: Node) -> Tensor:
    output = result(node)
    count = min(DTYPE_BITS[output.dtype] + output.dtype.startswith("u"), 32)
    flat = [s.reshape(s.expand(s.cast(x, "int32"), dims(output)), (size(output), 1)) for x in node.reads()]
    a, b = (_bits(s, x, count) for x in flat)
    bits = s.Mul(a, b)
    if node.op_type != "BitwiseAnd":
        bits = s.Sub(s.Add(a, b), s.scale(bits, 1 if node.op_type == "BitwiseOr" else 2))
    # HTP sums integers with 24 bits of precision, so a negative result is put together from its small complement.
    negative = s.slice(bits, 1, count - 1, count)
    flip = s.Sub(1, s.Mul(negative, 2))
    complement = s.Add(s.Mul(s.slice(bits, 1, 0, count - 1), flip), negative)
    return s.Sub(s.Mul(s.reduce("ReduceSum", s.Mul(complement, 1 << np.arange(count - 1)), [1]), flip), negative)


@rewrite("write BitShift as a multiplication or division", "BitShift")
def lower_bit_shift(s: Builder, node: Node) -> Tensor:
    x = operand(node)
    require(x.dtype in INTEGERS and x.dtype.startswith("u"))
    factor = s.Gather(s.constant(1 << np.arange(31), "int32"), s.cast(operand(node, 1), "int32"))
    if node.attributes["direction"] == "RIGHT":
        return s.Div(s.cast(x, "int32"), factor)
    return wrap(s, s.Mul(s.cast(x, "int32"), factor), x.dtype)
