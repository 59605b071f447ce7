"""Moves a float32 model to float16 on SM8350, the one chip that does not do so by itself.

Its float32 kernels fail to finalise in more combinations than can be predicted, so this is preferred to a safe fix
where it is allowed. It has to be the whole model, since a mix of both types fails too.
"""

from __future__ import annotations

from qnnlint.model.graph import Node
from qnnlint.rules.fixes.edit import Change, Edit, Request, change_of
from qnnlint.rules.fixes.legalise import legalise_cure
from qnnlint.rules.fixes.recipes.control_flow import flatten_if
from qnnlint.rules.fixes.recipes.types import narrow_float32
from qnnlint.rules.fixes.site import Site
from qnnlint.rules.rule import Context

_SM8350 = 30


def to_float16(rule: str, refused: Node, ctx: Context, request: Request) -> Change | None:
    """None unless that mends the refused node."""
    if not (request.unsafe and ctx.target.is_htp and ctx.target.soc == _SM8350) or ctx.graph.nodes_of("QuantizeLinear"):
        return None
    site = Site(ctx.graph)
    if not site.holds(refused):
        return None
    flat = None if request.sample else flatten_if.edit(refused, site)
    if flat is not None and request.allows(flatten_if.remedy, refused):
        return change_of(rule, [flat])  # its Where is refused in turn, and the next round converts the model
    own = legalise_cure((narrow_float32,), refused, site, ctx.target, request)
    if own is None:
        return None
    return Change(rule, (narrow_float32.remedy,), (own,) if request.sample else ctx.shared(_every_node))


def _every_node(ctx: Context) -> tuple[Edit, ...]:
    site, request = Site(ctx.graph), Request(unsafe=True)
    nodes = (node for node in ctx.graph.nodes if site.holds(node) and not all(x.constant for x in node.writes()))
    edits = (legalise_cure((narrow_float32,), node, site, ctx.target, request) for node in nodes)
    return tuple(filter(None, edits))


def is_conversion(node: Node, edit: Edit) -> bool:
    """Whether a node is one of the Casts around such an edit. Those of neighbours cancel out."""
    types = {x.dtype for x in node.reads() + node.writes()}
    return edit.remedies[0] == narrow_float32.remedy and node.op_type == "Cast" and types == {"float16", "float32"}
