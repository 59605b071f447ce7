"""A recipe says how to compute one node's results with other nodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from qnnlint.model.graph import Node, Tensor
from qnnlint.model.limits import MAX_VALUE_ELEMENTS
from qnnlint.rewrites.edit import NO_FIT, Edit, Remedy
from qnnlint.rewrites.site import Site
from qnnlint.rewrites.sketch import Sketch

_MOST_FOLDED = 1 << 28  # elements of a constant that a recipe may compute
_EXTENTS = ("dilations", "kernel_shape", "pads", "strides", "rotary_embedding_dim")

Build = Callable[[Sketch, Node], Tensor | Sequence[Tensor | None]]


class Recipe(NamedTuple):
    remedy: Remedy
    op_types: tuple[str, ...]  # qualified by domain; empty for any op
    build: Build

    def edit(self, node: Node, site: Site) -> Edit | None:
        """None if the recipe does not fit."""
        if self.op_types and node.qualified_type not in self.op_types:
            return None
        if _is_outsize(node):
            return None
        sketch = Sketch(site)
        try:
            with np.errstate(all="ignore"):
                results = self.build(sketch, node)
            nodes = sketch.finish(node, [results] if isinstance(results, Tensor) else results)
        except NO_FIT:
            return None
        return Edit(node, tuple(nodes), (self.remedy,)) if nodes else None


def _is_outsize(node: Node) -> bool:
    """Recipes make tables as long as an axis or a window, and a lint must stay small whatever a file claims."""
    sizes = [dim for x in node.reads() + node.writes() if not x.constant for dim in x.shape or ()]
    sizes += [number for name in _EXTENTS for number in np.ravel(node.attributes.get(name, ())).tolist()]
    if any(isinstance(size, int) and abs(size) > MAX_VALUE_ELEMENTS for size in sizes):
        return True
    return any(x.constant and (x.size or 0) > _MOST_FOLDED for x in node.writes() if not node.is_qdq)


def recipe(description: str, *op_types: str, safe: bool = True) -> Callable[[Build], Recipe]:
    """Declare a recipe. The function's name is the fix's public id."""
    return lambda build: Recipe(Remedy(build.__name__.replace("_", "-"), description, safe), op_types, build)
