"""A rewrite says how to compute one node's results with other nodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.model.limits import MAX_VALUE_ELEMENTS
from qnnlint.rewrites.builder import Builder
from qnnlint.rewrites.edit import NO_FIT, Edit, FixKind, Request
from qnnlint.rewrites.problem import Problem
from qnnlint.rewrites.site import Site

_MOST_FOLDED = 1 << 28  # elements of a constant that a rewrite may compute
_EXTENTS = ("dilations", "kernel_shape", "pads", "strides", "rotary_embedding_dim")

Build = Callable[[Builder, Node], Tensor | Sequence[Tensor | None]]
Locate = Callable[[Problem, Graph], Sequence[Node]]


class Rewrite(NamedTuple):
    kind: FixKind
    op_types: tuple[str, ...]  # qualified by domain; empty for any op
    build: Build
    at: Locate | None = None  # finds the nodes to replace, if they are not those that a problem names

    def edit(self, node: Node, site: Site) -> Edit | None:
        """None if the rewrite does not fit."""
        if self.op_types and node.qualified_type not in self.op_types:
            return None
        if _is_outsize(node):
            return None
        builder = Builder(site)
        try:
            with np.errstate(all="ignore"):
                results = self.build(builder, node)
            nodes = builder.finish(node, [results] if isinstance(results, Tensor) else results)
        except NO_FIT:
            return None
        return Edit(node, tuple(nodes), (self.kind,)) if nodes else None


def _is_outsize(node: Node) -> bool:
    """Rewrites make tables as long as an axis or a window, and a lint must stay small whatever a file claims."""
    sizes = [dim for x in node.reads() + node.writes() if not x.constant for dim in x.shape or ()]
    sizes += [number for name in _EXTENTS for number in np.ravel(node.attributes.get(name, ())).tolist()]
    if any(isinstance(size, int) and abs(size) > MAX_VALUE_ELEMENTS for size in sizes):
        return True
    return any(x.constant and (x.size or 0) > _MOST_FOLDED for x in node.writes() if not node.is_qdq)


def rewrite(
    description: str, *op_types: str, safe: bool = True, at: Locate | None = None
) -> Callable[[Build], Rewrite]:
    """Declare a rewrite. The function's name is the fix's public id."""
    return lambda build: Rewrite(FixKind(build.__name__.replace("_", "-"), description, safe), op_types, build, at)


def nodes_to_replace(rewrites: Sequence[Rewrite], problem: Problem, graph: Graph) -> Sequence[Node]:
    return next((each.at(problem, graph) for each in rewrites if each.at), problem.nodes)


def first_edit(rewrites: Sequence[Rewrite], node: Node, site: Site, request: Request) -> Edit | None:
    return next(filter(None, (each.edit(node, site) for each in rewrites if request.allows(each.kind, node))), None)
