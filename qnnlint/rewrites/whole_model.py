"""Remedies that work on the model as a whole rather than on a node."""

from qnnlint.model.graph import Node
from qnnlint.ort.kernels import table, version
from qnnlint.rewrites.edit import Remedy
from qnnlint.rules.rule import Context, Diagnostic

FIX_DIMENSIONS = Remedy("fix-dimensions", "fix the dimensions given with --dim, and fold the shape arithmetic")
DROP_INITIALIZER_INPUTS = Remedy("drop-initializer-inputs", "drop the initializers from the inputs")
LOWER_VERSIONS = Remedy("lower-versions", "declare the newest IR version and opsets that the runtime reads")
REMOVE_UNUSED = Remedy("remove-unused-nodes", "remove the nodes whose results nothing reads")
INLINE_FUNCTIONS = Remedy("inline-functions", "inline the model's local functions, to reach the nodes inside them")


def remedy_for(rule: str, diagnostic: Diagnostic, ctx: Context) -> Remedy | None:
    graph = ctx.graph
    if rule == "dynamic-shape" and diagnostic.key == "inputs":
        declared = (dim for shape in graph.info.declared_shapes.values() for dim in shape or ())
        return FIX_DIMENSIONS if any(dim in ctx.target.dims for dim in declared) else None
    if rule == "overridable-initializer":
        return DROP_INITIALIZER_INPUTS
    if rule == "session-failure" and diagnostic.key in ("ir-version", "opset"):
        newest = table()["opsets"]
        known = all(version(node, min(node.opset, newest.get(node.domain, node.opset))) for node in graph.walk())
        return LOWER_VERSIONS if known else None
    if rule in ("session-failure", "unsupported-op") and not ctx.shared(_unused).isdisjoint(diagnostic.nodes):
        return REMOVE_UNUSED
    return None


def _unused(ctx: Context) -> set[Node]:
    needed, unused = set(ctx.graph.outputs), set()
    for node in reversed(ctx.graph.nodes):
        if needed.isdisjoint(node.writes()):
            unused.add(node)
        else:
            needed.update(node.reads())
    return unused
