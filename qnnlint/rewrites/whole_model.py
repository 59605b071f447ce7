"""Rewrites that work on the model as a whole rather than on a node. `qnnlint.fix.passes` carries them out."""

from collections.abc import Callable
from typing import NamedTuple

from qnnlint.model.graph import Node
from qnnlint.ort.kernels import loadable_opset, version
from qnnlint.qnn.profile import profile_of
from qnnlint.rewrites.edit import FixKind
from qnnlint.rewrites.fault import Fault, PlacedModel

FIX_DIMENSIONS = FixKind("fix-dimensions", "fix the dimensions given with --dim or --shape, and fold the shapes")
CONSTANT_INPUTS = FixKind("constant-inputs", "make constants of the inputs given with --const")
CUT_MODEL = FixKind("cut-model", "end the model at the tensors given with --cut-at")
FOLD_CONSTANTS = FixKind("fold-constants", "fold the constants and the shape arithmetic, as the optimiser would have")
DROP_INITIALIZER_INPUTS = FixKind("drop-initializer-inputs", "drop the initializers from the inputs")
LOWER_VERSIONS = FixKind("lower-versions", "declare the newest IR version and opsets that the runtime reads")
REMOVE_UNUSED = FixKind("remove-unused-nodes", "remove the nodes whose results nothing reads")
LIFT_CONSTANTS = FixKind("lift-constants", "move the values of Constant nodes to the initializers")
INLINE_FUNCTIONS = FixKind("inline-functions", "inline the model's local functions, to reach the nodes inside them")


class ModelRewrite(NamedTuple):
    kind: FixKind
    helps: Callable[[Fault, PlacedModel], bool] = lambda fault, model: True


def _has_sizes(fault: Fault, model: PlacedModel) -> bool:
    declared = (dim for shape in model.graph.info.declared_shapes.values() for dim in shape or ())
    return any(dim in model.target.dims for dim in declared)


def _computes_constants(fault: Fault, model: PlacedModel) -> bool:
    return any(tensor.constant for node in fault.nodes if not node.is_qdq for tensor in node.writes())


def _has_older_ops(fault: Fault, model: PlacedModel) -> bool:
    runtime = profile_of(model.target).onnxruntime
    return all(version(node, loadable_opset(runtime, node.domain, node.opset)) for node in model.graph.walk())


def _is_unused(fault: Fault, model: PlacedModel) -> bool:
    return not model.shared(_unused).isdisjoint(fault.nodes)


def _unused(model: PlacedModel) -> set[Node]:
    needed, unused = set(model.graph.outputs), set()
    for node in reversed(model.graph.nodes):
        if needed.isdisjoint(node.writes()):
            unused.add(node)
        else:
            needed.update(node.reads())
    return unused


MODEL_REWRITES = (
    ModelRewrite(FIX_DIMENSIONS, _has_sizes),
    ModelRewrite(FOLD_CONSTANTS, _computes_constants),
    ModelRewrite(DROP_INITIALIZER_INPUTS),
    ModelRewrite(LOWER_VERSIONS, _has_older_ops),
    ModelRewrite(REMOVE_UNUSED, _is_unused),
    ModelRewrite(LIFT_CONSTANTS),
    ModelRewrite(INLINE_FUNCTIONS),
)
