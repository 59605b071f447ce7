"""Constant folding. The runtime folds a node only if its CPU provider can run it, and keeps quantised weights."""

from collections.abc import Callable

from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.model.inference.folding import NOT_DETERMINISTIC, has_foreseeable_size
from qnnlint.model.inference.refine import Refiner, completed
from qnnlint.model.values import as_initializer, is_op, stored_scalar
from qnnlint.ort.kernels import has_kernel
from qnnlint.ort.simplify.editor import Editor

_MOST_FOLDED_BYTES = 1 << 30  # the runtime leaves a larger result to be computed on each run


def is_deterministic(node: Node) -> bool:
    """As far as the runtime assumes, which trusts no other domain but for Q and DQ."""
    if node.domain:
        return node.is_qdq
    return node.op_type not in NOT_DETERMINISTIC and node.op_type != "Dropout" and not node.subgraphs


def fold_constants(editor: Editor, refiner: Refiner, *, keep_dq: bool = True) -> None:
    _sweep(editor, refiner, lambda node: _folds(editor, node, keep_dq))
    for node in editor.nodes_of("If"):
        _inline_taken_branch(editor, node)


def refresh_shapes(editor: Editor, refiner: Refiner) -> None:
    if editor.stale:
        _sweep(editor, refiner, lambda node: False)


def _sweep(editor: Editor, refiner: Refiner, folds: Callable[[Node], bool]) -> None:
    """Fold the chosen nodes, and carry better shapes downstream."""
    swapped: dict[Tensor, Tensor] = {}
    improved: set[Tensor] = set()
    measured: list[Tensor] = []
    for node in editor.nodes():
        if swapped:
            editor.substitute(node, swapped)
        written = node.outputs
        if node in editor.stale or (improved and not improved.isdisjoint(node.inputs)):
            for old, new in refiner.better_outputs(node).items():
                swapped[old] = new
                improved.add(new)
                editor.set_output(node, node.outputs.index(old), new)
        if folds(node):
            editor.remove(node)
            measured += node.reads() if node.op_type == "Shape" else ()
            for old, new in zip(filter(None, written), node.writes(), strict=True):
                swapped[old] = as_initializer(new)
                if new is not old:
                    improved.add(swapped[old])
    editor.stale.clear()
    editor.substitute_outputs(swapped)
    for tensor in measured:
        editor.remove_unused(editor.producer(tensor))


def _folds(editor: Editor, node: Node, keep_dq: bool) -> bool:
    if node.op_type == "Shape" and not node.domain:
        operand = node.input(0)
        return operand is not None and operand.static_shape is not None
    for tensor in node.inputs:
        if tensor is not None and (not tensor.stored or tensor.overridable):
            return False
    if keep_dq and node.op_type == "DequantizeLinear" and not _starts_constant_group(editor, node):
        return False
    if any(tensor.container != "tensor" or (tensor.nbytes or 0) > _MOST_FOLDED_BYTES for tensor in node.writes()):
        return False
    return is_deterministic(node) and has_foreseeable_size(node) and has_kernel(node, editor.onnxruntime)


def _starts_constant_group(editor: Editor, dq: Node) -> bool:
    """DQ, an op of one operand, then Q: all three fold."""
    op = editor.sole_consumer(dq.output())
    if op is None or len(op.inputs) != 1 or len(op.outputs) != 1 or not is_deterministic(op):
        return False
    after = editor.sole_consumer(op.output())
    return after is not None and after.op_type == "QuantizeLinear"


def _inline_taken_branch(editor: Editor, node: Node) -> None:
    condition = stored_scalar(node.input(0)) if is_op(node, "If") else None
    branch = node.attributes.get("then_branch" if condition else "else_branch")
    if condition is None or not isinstance(branch, Graph) or len(branch.outputs) != len(node.outputs):
        return
    inner = editor.open(node, branch)
    taken = inner.freeze()
    editor.remove(node)
    for member in taken.nodes:
        editor.stale.add(editor.adopt(member))
    for result, output in zip(taken.outputs, node.outputs, strict=True):
        if output is None:
            continue
        if inner.producer(result) is None or not editor.producer(result):
            editor.stale.add(editor.add("Identity", [result], [output]))
        else:
            merged = editor.tensor(output, shape=completed(output.shape, result.shape))
            merged.source = result.source
            editor.swap(result, merged)
            editor.swap(output, merged)
            editor.stale.update(editor.consumers(merged))
