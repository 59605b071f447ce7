"""Einsum, of which the provider knows five shapes of equation."""

import re
from functools import cache

from qnnlint.ort.verdict import Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.ops.matrices import batch_words
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.gpu import known_broken
from qnnlint.qnn.support.measured import HIGH_RANK
from qnnlint.qnn.support.operand_types import require_types
from qnnlint.qnn.support.operands import first
from qnnlint.qnn.support.refusals import require_rank
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit

_PRODUCT, _BROADCAST, _SUM = "product", "broadcast product", "multiply and sum"
_REMEDY = "write it with MatMul and Transpose"


@cache
def _lowering(equation: str) -> str:
    match = re.fullmatch(r"([A-Za-z]{2,}),([A-Za-z]{2,})->([A-Za-z]{2,})", equation.replace(" ", ""))
    if match is None:
        return ""
    a, b, y = match.groups()
    if len(a) == len(b) == len(y):
        batched = a[:-2] == b[:-2] == y[:-2] and a[-2] == y[-2]
        if batched and b[-2:] in (a[-1] + y[-1], y[-1] + a[-1]):
            return _PRODUCT
        if len(a) == 4 and a[0] == b[0] == y[0] and (a[3], a[1], b[1]) == (y[3], b[3], y[1]):
            return _PRODUCT
    if (len(a), len(b), len(y)) == (4, 3, 4) and a[:3] == y[:3] and b[1:] == y[3] + a[3]:
        return {a[2]: _SUM, a[1]: _BROADCAST}.get(b[0], "")
    return ""


@checks("Einsum")
def einsum(unit: Unit, profile: Profile) -> Refusal | None:
    equation, data = unit.attribute("equation", ""), unit.input(0)
    lowering = _lowering(equation) if isinstance(equation, str) else ""
    if not lowering:
        accepted = "matrix products such as bij,bjk->bik or bid,bjd->bij, with every axis named"
        return Refusal("attribute", f"Einsum has the equation {equation}; accepted: {accepted}", _REMEDY)
    if lowering == _SUM and (profile.is_gpu or (data is not None and data.quant is not None)):
        where = "on the GPU" if profile.is_gpu else "when quantised"
        return Refusal("attribute", f"Einsum with the equation {equation} is not implemented {where}", _REMEDY)
    if profile.is_gpu:
        broken = known_broken("an Einsum that broadcasts its second input") if lowering == _BROADCAST else None
        return broken or require_types(unit, profile, "Einsum")
    form = "Einsum" + batch_words(unit)
    return require_rank(unit, "input", data, 2, 5) or require_types(unit, profile, form, "weight")


@defect.miscomputation(
    "Einsum",
    message="HTP gets a 16-bit Einsum of rank 5 wrong",
    remedy="write it as a MatMul, or merge the batch axes with a Reshape",
    examples=Examples(
        "float[1,{{4|1}},2,3,4] x, float[1,{{4|1}},2,4,3] u",
        """a = QDQ<uint16, 0.00012, 32768>(x); b = QDQ<uint16, 0.00012, 32768>(u)
        e = Einsum<equation = "abcij,abcjk->abcik">(a, b); y = QDQ<uint16, 0.0004, 32768>(e)""",
    ),
    rewrites=("run-in-float",),
)
def einsum_16_bit_rank_5(unit: Unit, _: Surroundings) -> bool:
    """In 16 bits, with a result of rank 5 and a second axis above 1."""
    shape, encoding = unit.output_dims, first(unit).encoding
    return len(shape) == HIGH_RANK and shape[1] > 1 and encoding is not None and encoding.bits == 16
