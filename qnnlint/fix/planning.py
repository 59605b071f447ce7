"""Which of the possible changes the next round tries."""

from qnnlint.fix.standing import Standing
from qnnlint.rewrites import whole_model
from qnnlint.rewrites.catalogue import REFUSAL_RULES, changes_for
from qnnlint.rewrites.edit import Change, Request
from qnnlint.rewrites.grids import pending_in
from qnnlint.rewrites.recipes.control_flow import flatten_if
from qnnlint.rewrites.recipes.integer_ops import lower_qlinear
from qnnlint.rewrites.recipes.quantised import lower_quantiser, wrap_in_qdq
from qnnlint.rewrites.recipes.types import leave_float16, narrow_float32

# A model in the QOperator format is converted from op to op, and does worse until that is done.
_TO_QDQ = (lower_qlinear.remedy, wrap_in_qdq.remedy)
# These only prepare for later rounds. Whether that paid is judged at the end.
ON_CREDIT = (*_TO_QDQ, leave_float16.remedy, flatten_if.remedy)


def plan(standing: Standing, request: Request) -> list[Change]:
    """Changes to the whole model go first and alone, since they move the nodes that edits refer to."""
    ctx = standing.context
    found = (change for rule, said in standing.diagnostics for change in changes_for(rule, said, ctx, request))
    changes = list({(change.remedies, *(edit.node for edit in change.edits)): change for change in found}.values())
    whole = [change for change in changes if not change.edits]
    versions = [change for change in whole if change.remedy == whole_model.LOWER_VERSIONS]
    turn = min(map(_turn, changes), default=0)
    changes = [change for change in changes if _turn(change) == turn]
    # Mending a failure often ends the doubts about numbers there, as when it lets HTP fuse a norm.
    return versions or whole or [change for change in changes if change.rule in REFUSAL_RULES] or changes


def _turn(change: Change) -> int:
    """Changes of an earlier turn go first, and the others are planned afresh after them."""
    if change.remedy in _TO_QDQ:
        return -1
    if change.remedy == lower_quantiser.remedy:  # a Q or DQ is often refused only for the op beside it
        return 3
    # These take in all that the others bring, and a mask that is yet to be clamped would spoil the ranges.
    if pending_in(change.edits):
        return 2
    return int(change.remedy in (narrow_float32.remedy, leave_float16.remedy))
