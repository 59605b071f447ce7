"""Softmax and LogSoftmax."""

from qnnlint.evidence import Severity
from qnnlint.model.values import axis_of
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.measured import measured
from qnnlint.qnn.support.operands import first, result, row_length
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.support.table import TOP_RANK
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit
from qnnlint.wording import figure

_NEGLIGIBLE = 0.01
_FINEST_LOGIT = 2**-19
_LONGEST_SPOILT = 80
_VECTOR_BYTES = 128
_LONGEST_SHIFTED = 513


@checks("Softmax", "LogSoftmax")
def softmax(unit: Unit, profile: Profile) -> Refusal | None:
    rank = first(unit).rank
    if unit.node.opset < 13:  # the input is first flattened at the axis
        form = f"{unit.op_type} before opset 13"
        return measured(unit, profile, form, rank=rank if rank >= TOP_RANK else axis_of(unit.node, 1) + 1)
    last = axis_of(unit.node, -1) >= rank - 1
    return measured(unit, profile, "" if last else f"{unit.op_type} on an inner axis")


@defect.miscomputation(
    "LogSoftmax",
    message="HTP gives stray values for a LogSoftmax over an axis of size 1, which should be 0",
    remedy="check the axis; if it is meant, write the result as x - x",
    examples=Examples("float[4,8,{{1|2}}] x", "y = LogSoftmax(x)"),
    rewrites=("lower-log-softmax",),
    key="$op one-element",
)
def log_softmax_of_one(unit: Unit, _: Surroundings) -> bool:
    """Over an axis of size 1. Quantised, only if the output's range holds negative values."""
    encoding = result(unit).encoding
    return row_length(unit) == 1 and (encoding is None or encoding.low < -_NEGLIGIBLE)


@defect.miscomputation(
    "LogSoftmax",
    message="HTP's LogSoftmax over $length elements, one more than a multiple of 64, shifts each row by a stray amount",
    remedy="write it as x - max - Log(ReduceSum(Exp(x - max)))",
    examples=Examples("float[50,{{65|66}}] x", "y = LogSoftmax(x)"),
    rewrites=("lower-log-softmax",),
)
def log_softmax_of_64n_plus_1(unit: Unit, _: Surroundings) -> Answer:
    """Over 65, 129, 193 or so on elements, as for a vocabulary of 128 or 1,024 tokens and a blank; in 8 bits, over one
    more than a multiple of 128. The order within a row stays right, but its probabilities no longer add up to 1. The
    shift shrinks as rows grow, and with over 513 elements it is a note.
    """
    length, encoding = row_length(unit), first(unit).encoding
    lanes = _VECTOR_BYTES if encoding is not None and encoding.bits == 8 else _VECTOR_BYTES // 2
    severity: Severity = "note" if length > _LONGEST_SHIFTED else "error"
    return length > 1 and length % lanes == 1 and Match({"length": length}, severity)


@defect.miscomputation(
    "Softmax",
    severity="warning",
    message="HTP's 16-bit Softmax is far off when its input spans only $span",
    remedy="widen its input's range to 0.25 or more, through extra_options={'TensorQuantOverrides': ...}",
    examples=Examples(
        "float[16,5] x",
        "a = QDQ<uint16, {{0.000001|0.000004}}, 0>(x); b = Softmax(a); y = QDQ<uint16, 0.000015258789, 0>(b)",
        input_range="0:0.06",
    ),
    rewrites=("run-in-float",),
)
def softmax_of_narrow_range(unit: Unit, _: Surroundings) -> Answer:
    """In 16 bits, over several elements, with an input whose range is narrower than 0.125. The error shrinks as
    rows grow, and with over 80 elements it is a note.
    """
    encoding = first(unit).encoding
    if encoding is None or encoding.bits != 16 or row_length(unit) == 1:
        return None
    severity: Severity = "note" if row_length(unit) > _LONGEST_SPOILT else "warning"
    return encoding.scale < _FINEST_LOGIT and Match({"span": figure(encoding.span)}, severity)
