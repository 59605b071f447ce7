"""Every rewrite for a refused node, in the order in which they are tried."""

from types import ModuleType

from qnnlint.rewrites.families import (
    activations,
    arithmetic,
    attention,
    calibrated,
    constants,
    contrib,
    control_flow,
    convolution,
    indexing,
    integer_chips,
    integer_ops,
    linear,
    norms,
    quantised,
    rank,
    recurrent,
    reductions,
    types,
    windows,
)
from qnnlint.rewrites.rewrite import Rewrite

# A plain Reshape, Slice or Transpose is better than the op in any other form.
_FIRST = (indexing.gather_as_slice, indexing.lower_depth_to_space)
_LAST = (quantised.run_in_float, integer_chips.quantise_lowering)
_FOR_OTHER_RULES = (
    types.narrow_float32,
    types.leave_float16,
    integer_ops.undo_dynamic_quantisation,
    constants.declare_shape,
    quantised.strip_qdq,
    quantised.quantise_inside,
    convolution.pad_unevenly,
    convolution.pad_outside,
    rank.end_in_reshape,
)


def _defined_in(*families: ModuleType) -> list[Rewrite]:
    found = (item for family in families for item in vars(family).values() if isinstance(item, Rewrite))
    return [rewrite for rewrite in found if rewrite not in (*_FIRST, *_LAST, *_FOR_OTHER_RULES)]


# These keep the op, in another rank, type or encoding.
_KEEPING = _defined_in(quantised, integer_ops, rank, types)
_LOWERING = _defined_in(
    *(activations, arithmetic, reductions, indexing, linear, norms, windows),
    *(convolution, contrib, attention, recurrent, control_flow),
)

# Each rewrite, with whether what it makes may need further rewrites. The least change comes first.
_LEAST = (
    *((rewrite, True) for rewrite in (*_defined_in(constants), *_FIRST)),
    *((rewrite, False) for rewrite in _KEEPING),
)
ATTEMPTS = (*_LEAST, *((rewrite, True) for rewrite in (*_LOWERING, *_KEEPING, *_LAST)))
ATTEMPTS_WITHOUT_FLOAT = (
    *_LEAST,
    *((rewrite, False) for rewrite in (integer_chips.quantise_lowering, *calibrated.FINELY)),
    *((rewrite, True) for rewrite in (integer_chips.blend, *_LOWERING, *_KEEPING)),
    (calibrated.COARSELY, False),
)
