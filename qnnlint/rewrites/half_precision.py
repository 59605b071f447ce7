"""Moves a whole model between float32 and float16, for the chips on which that is the way to the NPU."""

from __future__ import annotations

from qnnlint.model.graph import Node, Tensor
from qnnlint.qnn.profile import WITHOUT_FP16_SOC
from qnnlint.rewrites.edit import Change, Edit, Request, change_of
from qnnlint.rewrites.families.control_flow import flatten_if, unroll_loop
from qnnlint.rewrites.families.types import leave_float16, narrow_float32
from qnnlint.rewrites.fault import Fault, PlacedModel
from qnnlint.rewrites.legalise import lacks_float, legalise_with
from qnnlint.rewrites.site import Site


def change_precision(fault: Fault, refused: Node, model: PlacedModel, request: Request) -> Change | None:
    """None unless that helps the refused node."""
    target, site = model.target, Site(model.graph)
    widens = lacks_float(target) and _has_float16(refused)
    narrows = target.is_htp and target.soc == WITHOUT_FP16_SOC and not model.graph.nodes_of("QuantizeLinear")
    if not (request.unsafe and (widens or narrows) and site.holds(refused)):
        return None
    for rewrite in (flatten_if, unroll_loop):  # a later round converts the nodes that this brings out
        if request.allows(rewrite.kind, refused) and (flat := rewrite.edit(refused, site)):
            return None if request.sample else change_of(fault, [flat])
    return _to_float32(fault, refused, model, request) if widens else _to_float16(fault, refused, model, request)


def _to_float16(fault: Fault, refused: Node, model: PlacedModel, request: Request) -> Change | None:
    """SM8350 is the one chip that computes float32 as it is.

    Those kernels fail to finalise in more combinations than can be predicted, and so does a mix of both types.
    """
    own = legalise_with((narrow_float32,), refused, Site(model.graph), model.target, request)
    return own and Change(fault, (narrow_float32.kind,), (own,) if request.sample else model.shared(_narrowed))


def _to_float32(fault: Fault, refused: Node, model: PlacedModel, request: Request) -> Change | None:
    """A chip without float quantises only float32, and has no Cast from float16."""
    own = leave_float16.edit(refused, Site(model.graph))
    if own is None or (leave_float16.kind.id, "") in request.barred or not request.allows(leave_float16.kind, refused):
        return None
    ends = [x for x in dict.fromkeys(model.graph.inputs + model.graph.outputs) if x.dtype == "float16"]
    if any(x.static_shape is None for x in ends):
        return None
    interface = tuple((x, Tensor(x.name, "float32", x.shape)) for x in ends)
    return Change(fault, (leave_float16.kind,), (own,) if request.sample else model.shared(_widened), interface)


def _running(model: PlacedModel) -> list[Node]:
    site = Site(model.graph)
    return [node for node in model.graph.nodes if site.holds(node) and not all(x.constant for x in node.writes())]


def _narrowed(model: PlacedModel) -> tuple[Edit, ...]:
    site, request = Site(model.graph), Request(unsafe=True)
    edits = (legalise_with((narrow_float32,), node, site, model.target, request) for node in _running(model))
    return tuple(filter(None, edits))


def _widened(model: PlacedModel) -> tuple[Edit, ...]:
    site = Site(model.graph)
    return tuple(filter(None, (leave_float16.edit(node, site) for node in _running(model) if _has_float16(node))))


def _has_float16(node: Node) -> bool:
    return any(x.dtype == "float16" for x in node.reads() + node.writes())


def is_conversion(node: Node, edit: Edit) -> bool:
    """Whether a node is one of the Casts around such an edit. Those of neighbours cancel out."""
    whole = edit.kinds[0] in (narrow_float32.kind, leave_float16.kind)
    return (
        whole and node.op_type == "Cast" and {x.dtype for x in node.reads() + node.writes()} == {"float16", "float32"}
    )
