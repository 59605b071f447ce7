"""Two kinds of failure that many ops share, so that their defects are worded alike."""

from collections.abc import Callable

from qnnlint.ort.verdict import Effect
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Defect
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.profile import SM8350, Profile
from qnnlint.qnn.support.measured import HIGH_RANK
from qnnlint.qnn.unit import Unit

_Decorator = Callable[[Callable[[Unit, Profile], Answer]], Defect]


def rank_5_failure(*op_types: str, subject: str, examples: Examples, effect: Effect = "fails") -> _Decorator:
    """The compiler takes most ops at rank 5 by rewriting them to rank 4, and fails where it has no rewrite."""
    message = f"the compiler fails on {subject} at rank {HIGH_RANK}"
    remedy = f"merge axes with a Reshape, down to rank {HIGH_RANK - 1}"
    return defect.refusal(*op_types, effect=effect, message=message, remedy=remedy, examples=examples, key="rank")


def failure_without_fp16(*op_types: str, form: str, examples: Examples) -> _Decorator:
    """The compiler rewrites some float32 forms into ops that it has only in fp16."""
    message = f"on $chip, float32 $op {form} validates and then fails to compile"
    remedy, examples = "convert the model to float16, or quantise it", examples._replace(soc="30")
    return defect.refusal(*op_types, message=message, remedy=remedy, examples=examples, chips=SM8350, key="chip")
