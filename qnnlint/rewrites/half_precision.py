"""Moves a whole model between float32 and float16, for the chips on which that is the way to the NPU."""

from __future__ import annotations

from qnnlint.model.graph import Node, Tensor
from qnnlint.qnn.support.table import WITHOUT_FP16_SOC
from qnnlint.rewrites.edit import Change, Edit, Request, change_of
from qnnlint.rewrites.legalise import lacks_float, legalise_cure
from qnnlint.rewrites.recipes.control_flow import flatten_if, unroll_loop
from qnnlint.rewrites.recipes.types import leave_float16, narrow_float32
from qnnlint.rewrites.site import Site
from qnnlint.rules.rule import Context


def change_precision(rule: str, refused: Node, ctx: Context, request: Request) -> Change | None:
    """None unless that helps the refused node."""
    target, site = ctx.target, Site(ctx.graph)
    widens = lacks_float(target) and _has_float16(refused)
    narrows = target.is_htp and target.soc == WITHOUT_FP16_SOC and not ctx.graph.nodes_of("QuantizeLinear")
    if not (request.unsafe and (widens or narrows) and site.holds(refused)):
        return None
    for recipe in (flatten_if, unroll_loop):  # a later round converts the nodes that this brings out
        if request.allows(recipe.remedy, refused) and (flat := recipe.edit(refused, site)):
            return None if request.sample else change_of(rule, [flat])
    return _to_float32(rule, refused, ctx, request) if widens else _to_float16(rule, refused, ctx, request)


def _to_float16(rule: str, refused: Node, ctx: Context, request: Request) -> Change | None:
    """SM8350 is the one chip that computes float32 as it is.

    Those kernels fail to finalise in more combinations than can be predicted, and so does a mix of both types.
    """
    own = legalise_cure((narrow_float32,), refused, Site(ctx.graph), ctx.target, request)
    return own and Change(rule, (narrow_float32.remedy,), (own,) if request.sample else ctx.shared(_narrowed))


def _to_float32(rule: str, refused: Node, ctx: Context, request: Request) -> Change | None:
    """A chip without float quantises only float32, and has no Cast from float16."""
    own = leave_float16.edit(refused, Site(ctx.graph))
    if (
        own is None
        or (leave_float16.remedy.id, "") in request.barred
        or not request.allows(leave_float16.remedy, refused)
    ):
        return None
    ends = [x for x in dict.fromkeys(ctx.graph.inputs + ctx.graph.outputs) if x.dtype == "float16"]
    if any(x.static_shape is None for x in ends):
        return None
    interface = tuple((x, Tensor(x.name, "float32", x.shape)) for x in ends)
    return Change(rule, (leave_float16.remedy,), (own,) if request.sample else ctx.shared(_widened), interface)


def _running(ctx: Context) -> list[Node]:
    site = Site(ctx.graph)
    return [node for node in ctx.graph.nodes if site.holds(node) and not all(x.constant for x in node.writes())]


def _narrowed(ctx: Context) -> tuple[Edit, ...]:
    site, request = Site(ctx.graph), Request(unsafe=True)
    return tuple(filter(None, (legalise_cure((narrow_float32,), n, site, ctx.target, request) for n in _running(ctx))))


def _widened(ctx: Context) -> tuple[Edit, ...]:
    site = Site(ctx.graph)
    return tuple(filter(None, (leave_float16.edit(node, site) for node in _running(ctx) if _has_float16(node))))


def _has_float16(node: Node) -> bool:
    return any(x.dtype == "float16" for x in node.reads() + node.writes())


def is_conversion(node: Node, edit: Edit) -> bool:
    """Whether a node is one of the Casts around such an edit. Those of neighbours cancel out."""
    whole = edit.remedies[0] in (narrow_float32.remedy, leave_float16.remedy)
    return (
        whole and node.op_type == "Cast" and {x.dtype for x in node.reads() + node.writes()} == {"float16", "float32"}
    )
