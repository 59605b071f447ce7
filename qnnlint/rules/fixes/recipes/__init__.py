"""Every recipe for a refused node, in the order in which they are tried."""

from qnnlint.rules.fixes.recipe import Recipe
from qnnlint.rules.fixes.recipes import (
    activations,
    arithmetic,
    contrib,
    convolution,
    empty,
    indexing,
    linear,
    norms,
    quantised,
    rank,
    reductions,
    types,
    windows,
)

# The least change comes first: keeping an op in another rank or type beats taking it apart.
_FAMILIES = (empty, quantised, rank, types, activations, arithmetic, reductions, indexing, linear, norms, windows)
_CURES_ONLY = (quantised.strip_qdq, convolution.pad_unevenly)
_DEFINED = [
    item
    for family in (*_FAMILIES, convolution, contrib)
    for item in vars(family).values()
    if isinstance(item, Recipe) and item not in _CURES_ONLY
]
_FIRST = (indexing.gather_as_slice,)
_LAST = (quantised.run_in_float,)

RECIPES = tuple(sorted(_DEFINED, key=lambda recipe: (recipe in _LAST) - (recipe in _FIRST)))
