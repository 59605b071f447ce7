"""A rewrite says how to compute one node's results with other nodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import NamedTuple

import numpy as np

from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.rewrites.builder import Builder
from qnnlint.rewrites.edit import NO_FIT, Edit, FixKind, Request
from qnnlint.rewrites.fault import Fault
from qnnlint.rewrites.preconditions import is_rewritable
from qnnlint.rewrites.site import Site

Build = Callable[[Builder, Node], Tensor | Sequence[Tensor | None]]
Locate = Callable[[Fault, Graph], Sequence[Node]]


class Rewrite(NamedTuple):
    """A way to replace one node. The `rewrite` decorator makes one."""

    kind: FixKind
    op_types: tuple[str, ...]  # qualified by domain; empty for any op
    build: Build
    at: Locate | None = None  # finds the nodes to replace, if they are not those that a fault names

    def edit(self, node: Node, site: Site) -> Edit | None:
        """None if the rewrite does not fit."""
        if (self.op_types and node.qualified_type not in self.op_types) or not is_rewritable(node):
            return None
        builder = Builder(site)
        try:
            with np.errstate(all="ignore"):
                results = self.build(builder, node)
            nodes = builder.finish(node, [results] if isinstance(results, Tensor) else results)
        except NO_FIT:
            return None
        return Edit(node, tuple(nodes), (self.kind,)) if nodes else None


def rewrite(
    description: str, *op_types: str, safe: bool = True, at: Locate | None = None, needs_estimate: bool = False
) -> Callable[[Build], Rewrite]:
    """Declare a function as a rewrite of these ops, or of any if none is given. Its name is the fix's public id.

    The function gets a builder and a node, and returns what stands for the node's results. It raises
    `InapplicableError` for a node that it does not fit. A safe rewrite keeps the results within rounding.
    One that `needs_estimate` is tried only with `--estimate`.
    """

    def declare(build: Build) -> Rewrite:
        return Rewrite(
            FixKind(build.__name__.replace("_", "-"), description, safe, needs_estimate), op_types, build, at
        )

    return declare


def nodes_to_replace(rewrites: Sequence[Rewrite], fault: Fault, graph: Graph) -> Sequence[Node]:
    return next((each.at(fault, graph) for each in rewrites if each.at), fault.nodes)


def first_edit(rewrites: Sequence[Rewrite], node: Node, site: Site, request: Request) -> Edit | None:
    return next(filter(None, (each.edit(node, site) for each in rewrites if request.allows(each.kind, node))), None)


def rewrites_in(family: ModuleType) -> dict[str, Rewrite]:
    return {item.kind.id: item for item in vars(family).values() if isinstance(item, Rewrite)}
