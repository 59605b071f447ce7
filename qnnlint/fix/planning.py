"""Which of the possible changes the next round tries."""

from qnnlint.engine.offers import fault_of, placed_model
from qnnlint.fix.score import Score
from qnnlint.rewrites import whole_model
from qnnlint.rewrites.changes import changes_for
from qnnlint.rewrites.edit import Change, Request
from qnnlint.rewrites.families.control_flow import flatten_if
from qnnlint.rewrites.families.integer_ops import lower_qlinear
from qnnlint.rewrites.families.quantised import lower_quantiser, wrap_in_qdq
from qnnlint.rewrites.families.types import leave_float16, narrow_float32
from qnnlint.rewrites.pending import pending_in

# A model in the QOperator format is converted from op to op, and does worse until that is done.
_TO_QDQ = (lower_qlinear.kind, wrap_in_qdq.kind)
# These only prepare for later rounds. Whether that paid is judged at the end.
ON_CREDIT = (*_TO_QDQ, leave_float16.kind, flatten_if.kind)
_SPEED_TURN = 4


def plan(score: Score, request: Request) -> list[Change]:
    """Changes to the whole model go first and alone, since they move the nodes that edits refer to."""
    model = score.context.shared(placed_model)
    found = (change for each in score.diagnostics for change in changes_for(fault_of(*each), model, request))
    changes = list({(change.kinds, *(edit.node for edit in change.edits)): change for change in found}.values())
    whole = [change for change in changes if not change.edits]
    versions = [change for change in whole if change.kind == whole_model.LOWER_VERSIONS]
    turn = min(map(_turn, changes), default=0)
    changes = [change for change in changes if _turn(change) == turn]
    if turn == _SPEED_TURN:  # one kind at a time, so that each is measured by itself
        return [change for change in changes if change.kind == changes[0].kind]
    # Mending a failure often ends the doubts about numbers there, as when it lets HTP fuse a norm.
    return versions or whole or [change for change in changes if change.fault.refused] or changes


def _turn(change: Change) -> int:
    """Changes of an earlier turn go first, and the others are planned afresh after them."""
    if change.fault.only_speed:
        return _SPEED_TURN
    if change.kind in _TO_QDQ:
        return -1
    if change.kind == lower_quantiser.kind:  # a Q or DQ is often refused only for the op beside it
        return 3
    # These take in all that the others bring, and a mask that is yet to be clamped would spoil the ranges.
    if pending_in(change.edits):
        return 2
    return int(change.kind in (narrow_float32.kind, leave_float16.kind))
