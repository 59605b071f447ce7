"""Applies changes to a model."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import onnx_ir as ir
from onnx_ir.passes import common
from onnxscript import optimizer

from qnnlint.fix.adapters import cancel_adapters, ir_type, narrow_interface
from qnnlint.fix.calibration import drop_repeats
from qnnlint.fix.edits import apply_edits
from qnnlint.model.graph import Graph
from qnnlint.model.limits import MAX_VALUE_ELEMENTS
from qnnlint.ort.kernels import loadable_opset, newest_ir_version
from qnnlint.qnn.profile import profile_of
from qnnlint.rewrites import whole_model
from qnnlint.rewrites.edit import Change
from qnnlint.target import Target

_FIRST_IR_WITH_FREE_INITIALIZERS = 4


def apply(model: ir.Model, changes: Sequence[Change], graph: Graph, target: Target, *, calibrated: bool = True) -> None:
    """`graph` is the linter's view of the model, from which the changes were planned."""
    if model.ir_version < _FIRST_IR_WITH_FREE_INITIALIZERS:
        _drop_initializer_inputs(model, graph)
    for kind in dict.fromkeys(change.kind for change in changes if not change.edits):
        if kind == whole_model.LOWER_VERSIONS:
            _lower_versions(model, profile_of(target).onnxruntime)
        else:
            _PASSES[kind](model, graph)
    if edits := [edit for change in changes for edit in change.edits]:
        apply_edits(model, edits)
        narrow_interface(model.graph, [pair for change in changes for pair in change.interface])
        cancel_adapters(model.graph)
        if calibrated:  # until then all planned quantisation parameters look alike
            drop_repeats(model.graph)
        common.RemoveUnusedNodesPass()(model)


def _fix_dimensions(model: ir.Model, graph: Graph) -> None:
    """The linter has resolved the shapes under `--dim`, further than ONNX's inference gets. They are written in."""
    tensors = {x.name: x for x in (*graph.inputs, *(x for node in graph.nodes for x in node.writes()))}
    for value in (*model.graph.inputs, *(value for node in model.graph for value in node.outputs)):
        tensor = tensors.get(value.name or "")
        if tensor is None or tensor.shape is None or not tensor.dtype or tensor.container != "tensor":
            continue
        declared = (
            value.shape if value.shape is not None and len(value.shape) == tensor.rank else [None] * len(tensor.shape)
        )
        sizes = [dim if isinstance(dim, int) else old for dim, old in zip(tensor.shape, declared, strict=True)]
        value.type, value.shape = value.type or ir.TensorType(ir_type(tensor.dtype)), ir.Shape(sizes)

    optimizer.fold_constants(model, onnx_shape_inference=True, should_fold=_may_fold)
    common.RemoveUnusedNodesPass()(model)


def _may_fold(node: ir.Node) -> bool | None:
    """None leaves it to the optimiser, which looks at a result's size only after it has computed it."""
    shapes = [output.shape for output in node.outputs]
    small = all(
        each is not None and each.is_static() and math.prod(each.numpy()) <= MAX_VALUE_ELEMENTS for each in shapes
    )
    return None if small and node.op_type not in ("QuantizeLinear", "DequantizeLinear") else False


def _drop_initializer_inputs(model: ir.Model, graph: Graph) -> None:
    common.RemoveInitializersFromInputsPass()(model)
    model.ir_version = max(model.ir_version, _FIRST_IR_WITH_FREE_INITIALIZERS)


def _lower_versions(model: ir.Model, onnxruntime: str) -> None:
    """The checker and the comparison then show whether any op had come to depend on the newer opset."""
    model.ir_version = min(model.ir_version, newest_ir_version(onnxruntime))
    for imports in (model.opset_imports, *(function.opset_imports for function in model.functions.values())):
        for domain, number in imports.items():
            imports[domain] = loadable_opset(onnxruntime, domain, number)


def _remove_unused(model: ir.Model, graph: Graph) -> None:
    common.RemoveUnusedNodesPass()(model)


def _lift_constants(model: ir.Model, graph: Graph) -> None:
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)


def _inline_functions(model: ir.Model, graph: Graph) -> None:
    common.InlinePass()(model)
    common.RemoveUnusedFunctionsPass()(model)  # type: ignore[no-untyped-call]


_PASSES: dict[object, Callable[[ir.Model, Graph], None]] = {
    whole_model.FIX_DIMENSIONS: _fix_dimensions,
    whole_model.FOLD_CONSTANTS: _fix_dimensions,
    whole_model.DROP_INITIALIZER_INPUTS: _drop_initializer_inputs,
    whole_model.REMOVE_UNUSED: _remove_unused,
    whole_model.LIFT_CONSTANTS: _lift_constants,
    whole_model.INLINE_FUNCTIONS: _inline_functions,
}
