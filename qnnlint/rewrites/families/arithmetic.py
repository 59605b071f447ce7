"""Integer and bit arithmetic, built from the few integer ops that HTP has: Add, Sub, Mul, Div and comparisons."""

import numpy as np

from qnnlint.model.dtypes import DTYPE_BITS, FLOATS, INTEGERS
from qnnlint.model.graph import Node, Tensor
from qnnlint.rewrites.builder import Builder, dims, operand, result, size, value
from qnnlint.rewrites.edit import require
from qnnlint.rewrites.rewrite import rewrite

_MOST_MULTIPLICATIONS = 16


def remainder(b: Builder, x: Tensor, divisor: Tensor | int) -> Tensor:
    """The integer remainder, with the sign of `x`."""
    return b.Sub(x, b.Mul(b.Div(x, divisor), divisor))


def wrap(b: Builder, x: Tensor, dtype: str) -> Tensor:
    """Bring an int32 into the range of a narrower type as overflow does. HTP's Cast would saturate."""
    if DTYPE_BITS[dtype] >= 32:
        return x
    period, lowest = 1 << DTYPE_BITS[dtype], int(np.iinfo(dtype).min)
    rest = remainder(b, b.Sub(x, lowest) if lowest else x, period)
    return b.Add(rest, b.Where(b.Less(rest, 0), b.constant(period + lowest, x.dtype), lowest))


@rewrite("write IsNaN as a comparison of a value with itself", "IsNaN")
def lower_is_nan(b: Builder, node: Node) -> Tensor:
    return b.Not(b.Equal(operand(node), operand(node)))


@rewrite("write an integer Neg as a subtraction", "Neg")
def lower_neg(b: Builder, node: Node) -> Tensor:
    return b.Sub(0, operand(node))


@rewrite("write an integer Sign with Max and Min", "Sign")
def lower_sign(b: Builder, node: Node) -> Tensor:
    require(operand(node).dtype in ("int32", "int64"))
    return b.Min(b.Max(operand(node), -1), 1)


@rewrite("write Pow with a whole exponent as multiplications", "Pow")
def lower_pow(b: Builder, node: Node) -> Tensor:
    x = operand(node)
    exponents = value(node.input(1)).ravel()
    require(exponents.size and (exponents == exponents[0]).all() and exponents[0] in range(1, _MOST_MULTIPLICATIONS))
    power = x
    for _ in range(int(exponents[0]) - 1):
        power = b.Mul(power, x)
    return b.expand(power, dims(result(node)))


@rewrite("give Pow's exponent the type of its base", "Pow")
def cast_exponent(b: Builder, node: Node) -> Tensor:
    x, exponent = operand(node), operand(node, 1)
    require(x.dtype in FLOATS and exponent.dtype != x.dtype)
    return b.Pow(x, b.cast(exponent, x.dtype))


@rewrite("write Mod with Div, Mul and Sub", "Mod")
def lower_mod(b: Builder, node: Node) -> Tensor:
    x, y = operand(node), operand(node, 1)
    if x.dtype in FLOATS:
        require(node.attributes.get("fmod"))
        magnitude, period = b.Abs(x), b.Abs(y)
        return b.Mul(b.Sub(magnitude, b.Mul(b.Floor(b.Div(magnitude, period)), period)), b.Sign(x))
    require(x.dtype in ("int32", "int64"))
    rest = remainder(b, x, y)
    if node.attributes.get("fmod"):
        return rest
    opposed = b.Less(b.Mul(rest, b.Min(b.Max(y, -1), 1)), 0)
    return b.Where(opposed, b.Add(rest, y), rest)


@rewrite("write BitwiseNot as a subtraction", "BitwiseNot")
def lower_bitwise_not(b: Builder, node: Node) -> Tensor:
    x = operand(node)
    if x.dtype in ("uint8", "uint16"):
        return b.Sub(np.iinfo(x.dtype).max, b.cast(x, "int32"))
    require(x.dtype.startswith("int"))
    return b.Sub(-1, x if x.dtype == "int64" else b.cast(x, "int32"))


def _bits(b: Builder, x: Tensor, count: int) -> Tensor:
    """The lowest bits of a flat int32 as `[elements, count]`; the last is the sign, in two's complement."""
    negative = b.cast(b.Less(x, 0), "int32")
    # Complementing a negative number leaves one that division can take apart.
    flip = b.Sub(1, b.Mul(negative, 2))
    shifted = b.Div(b.Sub(b.Mul(x, flip), negative), 1 << np.arange(count - 1))
    return b.Concat(b.Add(b.Mul(remainder(b, shifted, 2), flip), negative), negative, axis=1)


@rewrite("compute a bitwise op bit by bit", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
def lower_bitwise(b: Builder, node: Node) -> Tensor:
    output = result(node)
    require(output.dtype in INTEGERS)
    count = min(DTYPE_BITS[output.dtype] + output.dtype.startswith("u"), 32)
    flat = [b.reshape(b.expand(b.cast(x, "int32"), dims(output)), (size(output), 1)) for x in node.reads()]
    lhs, rhs = (_bits(b, x, count) for x in flat)
    bits = b.Mul(lhs, rhs)
    if node.op_type != "BitwiseAnd":
        bits = b.Sub(b.Add(lhs, rhs), b.scale(bits, 1 if node.op_type == "BitwiseOr" else 2))
    # HTP sums integers with 24 bits of precision, so a negative result is put together from its small complement.
    negative = b.slice(bits, 1, count - 1, count)
    flip = b.Sub(1, b.Mul(negative, 2))
    complement = b.Add(b.Mul(b.slice(bits, 1, 0, count - 1), flip), negative)
    return b.Sub(b.Mul(b.reduce("ReduceSum", b.Mul(complement, 1 << np.arange(count - 1)), [1]), flip), negative)


@rewrite("write BitShift as a multiplication or division", "BitShift")
def lower_bit_shift(b: Builder, node: Node) -> Tensor:
    x = operand(node)
    require(x.dtype in INTEGERS and x.dtype.startswith("u"))
    factor = b.Gather(b.constant(1 << np.arange(31), "int32"), b.cast(operand(node, 1), "int32"))
    if node.attributes["direction"] == "RIGHT":
        return b.Div(b.cast(x, "int32"), factor)
    return wrap(b, b.Mul(b.cast(x, "int32"), factor), x.dtype)
