"""Every recipe for a refused node, in the order in which they are tried."""

from types import ModuleType

from qnnlint.rules.fixes.recipe import Recipe
from qnnlint.rules.fixes.recipes import (
    activations,
    arithmetic,
    attention,
    constants,
    contrib,
    control_flow,
    convolution,
    indexing,
    linear,
    norms,
    quantised,
    rank,
    recurrent,
    reductions,
    types,
    windows,
)


def _defined_in(*families: ModuleType) -> list[Recipe]:
    found = (item for family in families for item in vars(family).values() if isinstance(item, Recipe))
    return [recipe for recipe in found if recipe not in _SPECIAL]


# The first two are tried ahead of and after the others. The rest answer rules of their own.
_SPECIAL = (
    indexing.gather_as_slice,
    quantised.run_in_float,
    quantised.strip_qdq,
    convolution.pad_unevenly,
    convolution.pad_outside,
    rank.end_in_reshape,
)
# These keep the op, in another rank, type or encoding.
_KEEPING = _defined_in(quantised, rank, types)
_LOWERING = _defined_in(
    activations,
    arithmetic,
    reductions,
    indexing,
    linear,
    norms,
    windows,
    convolution,
    contrib,
    attention,
    recurrent,
    control_flow,
)

# Each recipe, with whether what it makes may need further recipes. The least change comes first.
ATTEMPTS = (
    *((recipe, True) for recipe in (*_defined_in(constants), indexing.gather_as_slice)),
    *((recipe, False) for recipe in _KEEPING),
    *((recipe, True) for recipe in (*_LOWERING, *_KEEPING, quantised.run_in_float)),
)
