"""Ops that make a tensor rather than transform one, and matrix oddities."""

from qnnlint.model.dtypes import DTYPE_CODES
from tools.differential.builder import MICROSOFT
from tools.differential.case import Case, generates

_FLOATS = ["float32", "float16", "float64"]


@generates("Range", weight=0.7)
def range_(case: Case) -> None:
    dtype = case.dtype()
    case.finish([case.parameter(value, dtype, runtime=0.25) for value in (1, case.pick(1, 5, 9), case.pick(1, 2))])


@generates("RandomUniformLike", "RandomNormalLike", "Bernoulli")
def random_like(case: Case) -> None:
    dtype = case.dtype()
    results = [*_FLOATS, "float32", *["bool", "int32", "int64", "uint8"] * (case.op_type == "Bernoulli")]
    result = case.pick(*results) if "float" not in dtype or case.chance(0.4) else None
    case.finish([case.activation(dtype, case.shape())], dtype=DTYPE_CODES.get(result), seed=case.maybe(1.0))


@generates("RandomUniform", "RandomNormal", weight=0.2)
def random_tensor(case: Case) -> None:
    case.finish([], shape=case.shape(1), dtype=DTYPE_CODES[case.dtype(among=_FLOATS)])


@generates("Multinomial", weight=0.1)
def multinomial(case: Case) -> None:
    case.finish([case.activation(case.dtype(), case.shape(2, 2))], sample_size=case.maybe(2))


@generates("ConstantOfShape", weight=0.2)
def constant_of_shape(case: Case) -> None:
    case.finish([case.parameter(case.shape(1), runtime=0.5)])


@generates("EyeLike", weight=0.2)
def eye_like(case: Case) -> None:
    case.finish([case.activation(case.dtype(), case.shape(2, 2))], k=case.maybe(1))


@generates("Inverse")
@generates("Det", weight=0.1)
def square_matrix(case: Case) -> None:
    dtype, shape = case.dtype(among=_FLOATS), case.shape(0, 4) + [case.pick(2, 2, 2, 3)] * 2
    contrib = {"domain": MICROSOFT, "outputs": [(dtype, shape)]} if case.op_type == "Inverse" else {}
    case.finish([case.activation(dtype, shape)], **contrib)


@generates("DynamicQuantizeLinear", weight=0.2)
def dynamic_quantise(case: Case) -> None:
    case.finish([case.input("float32", case.shape())], outputs=3)


@generates("QLinearAdd", "QLinearMul", "QLinearSigmoid", weight=0.1)
def quantised_operator(case: Case) -> None:
    dtype, shape = case.pick("uint8", "int8"), case.shape()
    encoding = [case.constant(0.1, "float32"), case.constant(0, dtype)]
    operands = [[case.input(dtype, shape), *encoding] for _ in range(1 if case.op_type == "QLinearSigmoid" else 2)]
    flat = [value for operand in operands for value in operand]
    case.finish(flat + encoding, domain=MICROSOFT, outputs=[(dtype, shape)])
