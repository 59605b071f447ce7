"""Op checks, looked up as the provider looks up its builders: by op type alone."""

from collections.abc import Callable

from qnnlint.ort.verdict import Refusal
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.unit import Unit

OpCheck = Callable[[Unit, Profile], Refusal | None]

CHECKS: dict[str, OpCheck] = {}


def checks(*op_types: str) -> Callable[[OpCheck], OpCheck]:
    """Register the whole verdict for these op types. It sees only units whose shapes are static."""

    def register(check: OpCheck) -> OpCheck:
        CHECKS.update(dict.fromkeys(op_types, check))
        return check

    return register
