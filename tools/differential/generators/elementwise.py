"""Arithmetic, activations, logic, comparison and casts."""

from qnnlint.model.dtypes import DTYPE_CODES
from tools.differential.builder import MICROSOFT, Value
from tools.differential.case import DTYPE_WEIGHTS, Case, generates

_FLOAT_ATTRIBUTES = {
    "Celu": ["alpha"],
    "Elu": ["alpha"],
    "HardSigmoid": ["alpha", "beta"],
    "LeakyRelu": ["alpha"],
    "Selu": ["alpha", "gamma"],
    "Shrink": ["bias", "lambd"],
    "ThresholdedRelu": ["alpha"],
}


@generates("Abs", "Asin", "Atan", "Ceil", "Cos", "Elu", "Exp", "Floor", "HardSigmoid", "HardSwish", "IsNaN")
@generates("LeakyRelu", "Log", "Neg", "Not", "Reciprocal", "Relu", "Round", "Selu", "Sigmoid", "Sign", "Sin")
@generates("Softplus", "Sqrt", "Tan", "Tanh", "ThresholdedRelu")
@generates("Acos", "Acosh", "Asinh", "Atanh", "BitwiseNot", "Celu", "Cosh", "Erf", "Mish", weight=0.2)
@generates("Shrink", "Sinh", "Softsign", weight=0.2)
def unary(case: Case) -> None:
    attributes = {name: case.maybe(0.2, 1.0, 1 / 6, 0.5, 2.0) for name in _FLOAT_ATTRIBUTES.get(case.op_type, ())}
    case.finish([case.activation(case.dtype(), case.shape())], **attributes)


@generates("Swish", weight=0.5)
def swish(case: Case) -> None:
    case.import_opset(24)
    case.finish([case.activation(case.dtype(), case.shape())], alpha=case.maybe(1.0, 1.702))


@generates("Gelu")
def gelu(case: Case) -> None:
    case.finish([case.activation(case.dtype(), case.shape())], approximate=case.maybe("none", "tanh"))


@generates("Gelu", "QuickGelu")
@generates("FastGelu", weight=0.2)
def contrib_activation(case: Case) -> None:
    dtype, shape = case.dtype(among=["float32", "float16", "float64"]), case.shape()
    alpha = case.maybe(1.0, 1.702) if case.op_type == "QuickGelu" else None
    case.finish([case.activation(dtype, shape)], outputs=[(dtype, shape)], domain=MICROSOFT, alpha=alpha)


@generates("IsInf", weight=0.3)
def is_inf(case: Case) -> None:
    x = case.activation(case.dtype(), case.shape())
    case.finish([x], detect_negative=case.maybe(0, 1), detect_positive=case.maybe(0, 1))


@generates("Softmax", "LogSoftmax", weight=2)
@generates("Hardmax", weight=0.3)
def softmax(case: Case) -> None:
    shape = case.shape(1)
    axis = case.axis(len(shape)) if len(shape) == 1 or case.chance(0.7) else None
    case.finish([case.activation(case.dtype(), shape)], axis=axis)


def _broadcast(case: Case, *dtypes: str) -> list[Value]:
    """Operands that broadcast together, of which at least one is not constant."""
    shape = case.shape()
    runtime = case.rng.randrange(len(dtypes)) if case.chance(0.3) else 0
    return [
        case.activation(dtype, shape if case.chance(0.8) else case.broadcastable(shape))
        if position == runtime
        else case.operand(dtype, case.broadcastable(shape))
        for position, dtype in enumerate(dtypes)
    ]


@generates("Add", "Sub", "Mul", "Div", weight=2)
@generates("And", "Or", "Xor", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
@generates("BitwiseAnd", "BitwiseOr", "BitwiseXor", weight=0.1)
def binary(case: Case) -> None:
    case.finish(_broadcast(case, *[case.dtype()] * 2))


@generates("BitShift", weight=0.1)
def bit_shift(case: Case) -> None:
    case.finish(_broadcast(case, *[case.dtype()] * 2), direction=case.pick("LEFT", "RIGHT"))


@generates("Mod")
def mod(case: Case) -> None:
    dtype = case.dtype()
    case.finish(_broadcast(case, dtype, dtype), fmod=1 if "float" in dtype and case.chance(0.8) else case.maybe(0, 1))


@generates("Pow", weight=1.5)
def power(case: Case) -> None:
    dtype = case.dtype()
    exponent = dtype if case.chance(0.7) else case.dtype(1)
    if case.chance(0.4):
        value = case.pick(2, 3, 1, 0.5, -1) if "float" in exponent else case.pick(2, 3)
        case.finish([case.activation(dtype, case.shape()), case.constant(case.pick(value, [value]), exponent)])
    else:
        case.finish(_broadcast(case, dtype, exponent))


@generates("Max", "Min", "Sum", "Mean")
def variadic(case: Case) -> None:
    case.finish(_broadcast(case, *[case.dtype()] * case.pick(1, 2, 2, 2, 2, 3, 4)))


@generates("PRelu")
def prelu(case: Case) -> None:
    dtype, shape = case.dtype(), case.shape()
    case.finish([case.activation(dtype, shape), case.operand(dtype, case.broadcastable(shape), constant=0.7)])


@generates("Where", weight=1.5)
def where(case: Case) -> None:
    case.finish(_broadcast(case, "bool", *[case.dtype(1)] * 2))


@generates("Clip", weight=2)
def clip(case: Case) -> None:
    dtype = case.dtype()

    def bound(value: int) -> Value | None:
        if case.chance(0.25):
            return None
        if case.form != "plain" and case.chance(0.3):
            return case.operand(dtype, [], constant=0.8)
        return case.parameter(value, dtype, runtime=0.15)

    low = case.pick(0, 1) if dtype.startswith("u") else case.pick(0, -1)
    case.finish([case.activation(dtype, case.shape()), bound(low), bound(case.pick(2, 6))])


@generates("Cast", weight=4)
def cast(case: Case) -> None:
    types = list(DTYPE_WEIGHTS)
    source = case.pick(*types) if case.chance(0.5) else case.dtype()
    result = case.pick(*types) if case.chance(0.5) else case.weighted(DTYPE_WEIGHTS)
    case.finish([case.activation(source, case.shape())], to=DTYPE_CODES[result])


@generates("CastLike")
def cast_like(case: Case) -> None:
    case.finish([case.activation(case.dtype(), case.shape()), case.operand(case.dtype(1), case.shape())])


@generates("QuantizeLinear", "DequantizeLinear", weight=2)
def conversion(case: Case) -> None:
    """A lone Q or DQ. A Neg keeps it off the model's edge, where the CPU would take it on purpose."""
    real, shape = case.pick("float32", "float32", "float16"), case.shape()
    encoding = case.weight_encoding(shape, case.axis(len(shape)) if shape and case.chance(0.3) else None)
    if case.op_type == "QuantizeLinear":
        x = case.input(real, shape)
        case.output(case.quantise(case.node("Neg", [x]) if case.chance(0.7) else x, encoding))
    elif case.chance(0.5):
        y = case.dequantise(case.input(encoding.dtype, shape), encoding, real)
        case.output(case.node("Neg", [y]) if case.chance(0.7) else y)
    else:
        case.output(case.node("Add", [case.input(real, shape), case.quantised_constant(shape, encoding, real)]))
