"""Plans the changes that bring refused nodes onto the target."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.ops.traits import MOVES
from qnnlint.ort.verdict import AFFINITY, BACKEND_DOWN, DYNAMIC_SHAPE, GPU_QDQ, IO_OFFLOAD
from qnnlint.qnn.control_flow import TANGLED
from qnnlint.rewrites.carriers import CARRIER_TYPES, carrier_shape, foreign_regions, is_foreign
from qnnlint.rewrites.edit import SAMPLE, Change, Edit, Remedy, Request, change_of
from qnnlint.rewrites.half_precision import change_precision
from qnnlint.rewrites.legalise import legalise
from qnnlint.rewrites.recipes import constants, integer_ops, numbers, quantised, rank, reductions
from qnnlint.rewrites.site import Site
from qnnlint.rules.rule import Context, Diagnostic

NARROW_INTERFACE = Remedy(
    "narrow-interface", "give inputs and outputs a type and rank that HTP takes, and compute in those", safe=False
)
_NOT_THE_NODES_FAULT = (AFFINITY, BACKEND_DOWN, DYNAMIC_SHAPE, GPU_QDQ, IO_OFFLOAD, "lone-qdq")
_CLASHING_INPUT = "input-quantised-and-float"
_CLASHING_KERNELS = "float32-kernels"
_NEAR = 12  # nodes after the cause of a dynamic shape among which it may end
# Cures for failures that come from a node's neighbours, so that a trial of the node alone shows nothing.
IN_CONTEXT = {
    _CLASHING_INPUT: (quantised.quantise_inside,),
    "float-layer-quantised-result": (numbers.subtract_bias,),
    "groupnorm-without-bias": (numbers.gain_first,),
    "rmsnorm-gamma-first": (numbers.gain_last,),
    "scaled-softmax-axis": (numbers.shape_scalar,),
    "wide-transpose-at-boundary": (reductions.plain_arg_max, rank.end_in_reshape),
}


def mend_refusals(rule: str, diagnostic: Diagnostic, ctx: Context, request: Request) -> Iterator[Change]:
    if diagnostic.key in _NOT_THE_NODES_FAULT:
        return
    site, regions = Site(ctx.graph), ctx.shared(_regions)
    planned = ctx.shared(_no_plans_yet).setdefault(request, {})
    culprits = _culprits(diagnostic, ctx)[: SAMPLE if request.sample else None]
    if cures := [edit for node in culprits if (edit := _cure(diagnostic.key, node, site, request))]:
        yield from (change_of(rule, [edit]) for edit in cures)
        return
    for node in culprits:
        if plain := _without_integers(node, ctx, request):
            yield change_of(rule, [plain])
            continue
        region = regions.get(node, [node])
        if region[0] not in planned:
            if diagnostic.key == _CLASHING_KERNELS:
                planned[region[0]] = None
            elif node in regions:
                planned[region[0]] = _move_region(rule, region, ctx, request)
            else:
                planned[region[0]] = change_precision(rule, node, ctx, request) or _mend_node(rule, node, ctx, request)
        if (change := planned[region[0]] or change_precision(rule, node, ctx, request)) is not None:
            yield change


def _without_integers(node: Node, ctx: Context, request: Request) -> Edit | None:
    """An op on plain integers is first written in the usual way, even if what it becomes has to be mended in turn."""
    site, recipe = Site(ctx.graph), integer_ops.lower_qlinear
    if node.op_type in integer_ops.INTEGER_LAYERS:
        ends = (end for cast in site.consumers(node.output()) for end in site.consumers(cast.output()))
        node, recipe = next(ends, node), integer_ops.undo_dynamic_quantisation
    return recipe.edit(node, site) if site.holds(node) and request.allows(recipe.remedy, node) else None


def _cure(key: str, node: Node, site: Site, request: Request) -> Edit | None:
    cures = (each for each in IN_CONTEXT.get(key, ()) if request.allows(each.remedy, node))
    return next(filter(None, (recipe.edit(node, site) for recipe in cures)), None)


def mend_data_dependence(rule: str, diagnostic: Diagnostic, ctx: Context, request: Request) -> Iterator[Change]:
    """Where a shape stops being static: spell it out, unroll the Loop, or reduce without the NonZero."""
    site, recipe = Site(ctx.graph), constants.declare_shape
    starts = [node for node in diagnostic.nodes if site.holds(node) and request.allows(recipe.remedy, node)]
    if edits := [edit for node in starts if (edit := recipe.edit(node, site))]:
        # The Reshapes around it often have the same trouble, and the runtime may have merged them with it.
        others = (node for node in diagnostic.affected if node.op_type == "Reshape" and site.holds(node))
        later = () if request.sample else (recipe.edit(node, site) for node in others if node not in starts)
        yield change_of(rule, [*edits, *filter(None, later)])
    near = [*diagnostic.nodes, *diagnostic.affected[:_NEAR]]
    for node in near:
        if node.subgraphs or node.op_type in ("Compress", *reductions.PLAIN_REDUCTIONS):
            edit = _legalise(node, ctx, request)
            yield from filter(None, [change_of(rule, [edit]) if edit else change_precision(rule, node, ctx, request)])


def _regions(ctx: Context) -> dict[Node, list[Node]]:
    return foreign_regions(ctx.graph)


def _no_plans_yet(ctx: Context) -> dict[Request, dict[Node, Change | None]]:
    return {}


def _refused(ctx: Context) -> set[Node]:
    placement = ctx.placement
    nodes = {node for node, refusal in placement.cpu_nodes.items() if refusal.cause not in _NOT_THE_NODES_FAULT}
    return nodes.union(*(failure.nodes for failure in placement.failures))


def _culprits(diagnostic: Diagnostic, ctx: Context) -> list[Node]:
    """The nodes to replace. Q and DQ nodes that were refused along with an op are left to a later round."""
    owners = ctx.shared(_owners)
    nodes = list(dict.fromkeys(owners.get(node, node) for node in diagnostic.nodes))
    if diagnostic.key == _CLASHING_INPUT:
        inputs = dict.fromkeys(x for node in nodes for x in node.reads() if ctx.graph.is_input(x))
        return [quantiser for x in inputs for quantiser in _quantisers_of(x, ctx.graph)]
    if diagnostic.key == TANGLED.cause:  # the others are on the CPU only because of these
        return [node for node in nodes if node.subgraphs]
    return [node for node in nodes if not node.is_qdq] or nodes


def _quantisers_of(tensor: Tensor, graph: Graph) -> list[Node]:
    """Those behind ops that only move it too, since the runtime brings them forward."""
    readers = list(graph.consumers(tensor))
    for reader in readers:
        readers += [
            after
            for x in reader.writes()
            for after in graph.consumers(x)
            if reader.op_type in MOVES and after.input(0) is x
        ]
    return [reader for reader in readers if reader.op_type == "QuantizeLinear"]


def _owners(ctx: Context) -> dict[Node, Node]:
    """For each node in a branch or a loop, the node of the main graph that holds it."""
    return {inner: node for node in ctx.graph.nodes for body in node.subgraphs for inner in body.walk()}


def _likeness(node: Node) -> Hashable:
    return node.qualified_type, *(x.describe() for x in node.reads() + node.writes())


def _merged_away(ctx: Context) -> dict[Hashable, list[Node]]:
    """Nodes that do not run, by likeness. One that the runtime merged with a twin runs once the twin is replaced."""
    placement, found = ctx.placement, defaultdict(list)
    for node in ctx.graph.nodes:
        idle = node not in placement.qnn_nodes and node not in placement.cpu_nodes
        if idle and not node.is_qdq and not all(x.constant for x in node.writes()):
            found[_likeness(node)].append(node)
    return found


def _mend_node(rule: str, node: Node, ctx: Context, request: Request) -> Change | None:
    edits = _unsigned_surroundings(node, Site(ctx.graph), request) or [_legalise(node, ctx, request)]
    if edits[0] is None:
        return None
    twins = () if request.sample else ctx.shared(_merged_away).get(_likeness(node), ())
    edits += [_legalise(twin, ctx, request) for twin in twins if twin is not node]
    return change_of(rule, [edit for edit in edits if edit is not None])


def _legalise(node: Node, ctx: Context, request: Request) -> Edit | None:
    site = Site(ctx.graph)
    return legalise(node, site, ctx.target, request) if site.holds(node) else None


def _unsigned_surroundings(node: Node, site: Site, request: Request) -> list[Edit | None]:
    """For an op between signed 16-bit activations, the same pairs unsigned: that keeps it quantised."""
    after = [reader for x in node.writes() if (q := site.quantiser(x)) for reader in site.consumers(q.output())]
    pairs = [other for other in (*map(site.dequantiser, node.inputs), *after) if other is not None and other.is_qdq]
    signed = [other for other in pairs if other.reads()[0].dtype == "int16" and not other.reads()[0].constant]
    recipe = quantised.unsigned_activations
    edits = [recipe.edit(other, site) if request.allows(recipe.remedy, other) else None for other in signed]
    return edits if all(edits) else []


def _move_region(rule: str, region: Sequence[Node], ctx: Context, request: Request) -> Change | None:
    """Replace every node of a region. Casts and Reshapes stay on the CPU where it ends, so it must gain more."""
    graph, refused = ctx.graph, ctx.shared(_refused)
    tried = region[:SAMPLE] if request.sample else region
    edits = [edit for node in tried if (edit := _legalise(node, ctx, request)) is not None]
    if not edits:
        return None
    moved = {edit.node for edit in edits}.union(region[len(tried) :])
    foreign = {x for node in moved for x in node.reads() + node.writes() if is_foreign(x) and not x.constant}
    edges = [x for x in dict.fromkeys(graph.inputs + graph.outputs) if x in foreign]
    interface = [(x, carrier) for x in edges if (carrier := _carrier(x, graph)).describe() != x.describe()]
    left = sum(any(other not in moved for other in _neighbours(x, graph) if not other.is_qdq) for x in foreign)
    change = change_of(rule, sorted(edits, key=lambda edit: edit.node.op_type in ("Cast", "Reshape")))
    if interface and request.unsafe and (NARROW_INTERFACE.id, "") not in request.barred:
        return change._replace(remedies=(NARROW_INTERFACE, *change.remedies), interface=tuple(interface))
    return change if rule.endswith("failure") or left + len(interface) < len(moved & refused) else None


def _neighbours(tensor: Tensor, graph: Graph) -> list[Node]:
    return [node for node in (graph.producer(tensor), *graph.consumers(tensor)) if node is not None]


def _carrier(tensor: Tensor, graph: Graph) -> Tensor:
    quantised_values = "int" in tensor.dtype and any(node.is_qdq for node in _neighbours(tensor, graph))
    dtype = tensor.dtype if quantised_values else CARRIER_TYPES.get(tensor.dtype, tensor.dtype)
    return Tensor(tensor.name, dtype, carrier_shape(tensor.static_shape or ()))
