"""Element-wise functions in terms of those that HTP has. The forms avoid results that leave fp16's range."""

import math

from qnnlint.model.dtypes import FLOATS
from qnnlint.model.graph import Node, Tensor
from qnnlint.rewrites.builder import Builder, dims, operand, result
from qnnlint.rewrites.edit import require
from qnnlint.rewrites.rewrite import rewrite


@rewrite("write Softsign as x / (1 + |x|)", "Softsign")
def lower_softsign(s: Builder, node: Node) -> Tensor:
    x = operand(node)
    return s.Div(x, s.Add(s.Abs(x), 1))


@rewrite("write Cosh and Sinh with Exp", "Cosh", "Sinh")
def lower_hyperbolic(s: Builder, node: Node) -> Tensor:
    x = operand(node)
    cosh = s.Add(s.Exp(s.Sub(x, math.log(2))), s.Exp(s.Sub(-math.log(2), x)))
    # The difference of the two exponentials would cancel near zero.
    return cosh if node.op_type == "Cosh" else s.Mul(s.Tanh(x), cosh)


@rewrite("write Asin and Acos with Atan", "Asin", "Acos")
def lower_inverse_sine(s: Builder, node: Node) -> Tensor:
    x = operand(node)
    if node.op_type == "Asin":
        cosine = s.Sqrt(s.Mul(s.Sub(1, x), s.Add(x, 1)))
        return s.Mul(s.Atan(s.Div(x, s.Add(cosine, 1))), 2)
    # Not as a right angle less Asin, which would cancel near 1.
    magnitude = s.Abs(x)
    acute = s.Mul(s.Atan(s.Div(s.Sqrt(s.Sub(1, magnitude)), s.Sqrt(s.Add(magnitude, 1)))), 2)
    return s.Abs(s.Sub(s.Mul(s.cast(s.Less(x, 0), x.dtype), math.pi), acute))


@rewrite("write Asinh, Acosh and Atanh with Log", "Asinh", "Acosh", "Atanh")
def lower_inverse_hyperbolic(s: Builder, node: Node) -> Tensor:
    x = operand(node)
    if node.op_type == "Atanh":
        return s.Mul(s.Sub(s.Log(s.Add(x, 1)), s.Log(s.Sub(1, x))), 0.5)
    if node.op_type == "Acosh":
        return s.Log(s.Add(x, s.Mul(s.Sqrt(s.Sub(x, 1)), s.Sqrt(s.Add(x, 1)))))
    magnitude = s.Abs(x)
    bound = s.Max(magnitude, 1)
    small, unit = s.Div(magnitude, bound), s.Div(1, bound)
    hypotenuse = s.Sqrt(s.Add(s.Mul(small, small), s.Mul(unit, unit)))
    return s.Mul(s.Sign(x), s.Add(s.Log(bound), s.Log(s.Add(small, hypotenuse))))


@rewrite("write Tan as Sin / Cos", "Tan")
def lower_tan(s: Builder, node: Node) -> Tensor:
    return s.Div(s.Sin(operand(node)), s.Cos(operand(node)))


@rewrite("write Celu with Exp", "Celu")
def lower_celu(s: Builder, node: Node) -> Tensor:
    # Not through HTP's Elu, which is a little off at zero.
    x, alpha = operand(node), node.attributes.get("alpha", 1.0)
    return s.Add(s.Max(x, 0), s.scale(s.Sub(s.Exp(s.scale(s.Min(x, 0), 1 / alpha)), 1), alpha))


@rewrite("write Mish as x * Tanh(Softplus(x))", "Mish")
def lower_mish(s: Builder, node: Node) -> Tensor:
    return s.Mul(operand(node), s.Tanh(s.Softplus(operand(node))))


@rewrite("write Shrink with Where", "Shrink")
def lower_shrink(s: Builder, node: Node) -> Tensor:
    x = operand(node)
    bias, bound = node.attributes.get("bias", 0.0), node.attributes.get("lambd", 0.5)
    x = x if x.dtype in FLOATS else s.cast(x, "float32")
    raised, lowered = (s.Add(x, bias), s.Sub(x, bias)) if bias else (x, x)
    return s.Where(s.Less(x, -bound), raised, s.Where(s.Greater(x, bound), lowered, 0))


@rewrite("approximate a lone Erf with Tanh", "Erf", safe=False)
def approximate_erf(s: Builder, node: Node) -> Tensor:
    # A minimax fit, within 4e-5 of Erf. The polynomial turns back beyond the clip, where Erf is 1.
    x = s.clip(operand(node), -4, 4)
    square = s.Mul(x, x)
    return s.Tanh(s.Mul(x, s.Add(s.Mul(square, s.Add(s.Mul(square, -0.0017865), 0.1040812)), 1.1281434)))


@rewrite("write Clip or Relu as Max and Min", "Clip", "Relu")
def lower_clip(s: Builder, node: Node) -> Tensor:
    x = operand(node)
    low = 0 if node.op_type == "Relu" else node.attributes.get("min", node.input(1))
    high = node.attributes.get("max", node.input(2))
    x = x if low is None else s.Max(x, low)
    return x if high is None else s.Min(x, high)


@rewrite("write PRelu with Max and Min", "PRelu")
def lower_prelu(s: Builder, node: Node) -> Tensor:
    x = operand(node)
    return s.Add(s.Max(x, 0), s.Mul(s.Min(x, 0), operand(node, 1)))


@rewrite("take whatever is beyond fp16 for infinite, since HTP has no infinity", "IsInf", safe=False)
def lower_is_inf(s: Builder, node: Node) -> Tensor:
    x = operand(node)
    positive, negative = node.attributes.get("detect_positive", 1), node.attributes.get("detect_negative", 1)
    require(positive or negative)
    return s.Greater(s.Mul(s.Abs(x) if positive and negative else x if positive else s.Neg(x), 0.25), 65504 / 4)


@rewrite("drop a Dropout that does nothing at inference", "Dropout")
def drop_dropout(s: Builder, node: Node) -> list[Tensor]:
    training = node.input(2)
    require(training is None or training.value() == 0)
    return [operand(node), s.expand(s.constant(True, "bool"), dims(result(node)))]


@rewrite("chain an op of many operands two at a time", "Sum", "Mean", "Max", "Min")
def chain_operands(s: Builder, node: Node) -> Tensor:
    total, *others = node.reads()
    require(len(others) != 1 or node.op_type in ("Sum", "Mean"))
    for other in others:
        total = s.op("Add" if node.op_type in ("Sum", "Mean") else node.op_type, total, other)
    return s.scale(total, 1 / len(node.inputs)) if node.op_type == "Mean" else total
