"""Extends quantisation across ops that only move data, by adding Q and DQ pairs on their far side."""

from collections.abc import Collection

from qnnlint.model.graph import Node, Tensor
from qnnlint.model.values import is_initializer
from qnnlint.ops.quantisation import DQ, Q, is_dq, is_per_tensor, is_q
from qnnlint.ort.simplify.editor import Editor
from qnnlint.ort.verdict import Failure, Refusal

_MOVERS = ("MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")

_CAPTURED = Refusal(
    "quantised-capture",
    "the runtime aborts while it extends quantisation past this op, because a subgraph reads the result",
    "put a QuantizeLinear and a DequantizeLinear after the op",
    effect="crashes",
)


def propagate(editor: Editor, disabled: Collection[str] = ()) -> None:
    known = [op_type for op_type in _MOVERS if f"QDQPropagationTransformer:{op_type}" not in disabled]
    movers = [node for node in editor.nodes_of(*known) if _moves_data(node, known)]
    # In a well-quantised model nearly every mover already lies between a DQ and a Q.
    movers = [node for node in movers if not _is_enclosed(editor, node)]
    for q in [editor.sole_consumer(node.output()) for node in movers]:
        if is_q(q) and is_per_tensor(q):
            _backward(editor, q, known)
    for dq in [editor.producer(node.input(0)) for node in movers]:
        if is_dq(dq) and is_per_tensor(dq) and not is_initializer(dq.input(0)):
            _forward(editor, dq, known)


def _moves_data(node: Node, known: Collection[str]) -> bool:
    if node.op_type not in known or node.domain or node.input(0) is None or node.output() is None:
        return False
    return node.op_type != "MaxPool" or node.opset >= 12


def _is_enclosed(editor: Editor, node: Node) -> bool:
    before, after = editor.producer(node.inputs[0]), editor.sole_consumer(node.outputs[0])
    return before is not None and after is not None and (before.op_type, after.op_type) == (DQ, Q)


def _backward(editor: Editor, q: Node, known: Collection[str]) -> None:
    mover = editor.producer(q.input(0))
    while mover is not None and _moves_data(mover, known) and (tensor := mover.input(0)) is not None:
        earlier = editor.producer(tensor)
        if earlier is not None and (is_dq(earlier) or editor.sole_consumer(tensor) is None):
            return
        codes = _add_q(editor, q, tensor, q.output())
        editor.set_input(mover, 0, _add_dq(editor, q, codes, editor.tensor(tensor)))
        mover = earlier


def _forward(editor: Editor, dq: Node, known: Collection[str]) -> None:
    pending = [editor.sole_consumer(dq.output())]
    while pending:
        mover = pending.pop()
        if mover is None or not _moves_data(mover, known) or (result := mover.output()) is None:
            continue
        readers = list(dict.fromkeys(editor.consumers(result)))
        if any(map(is_q, readers)) or not editor.is_used(result):
            continue
        for reader in readers:
            if result in reader.captures:
                editor.failures.append(Failure(_CAPTURED, (*mover.origins, *reader.origins)))
        plain = editor.tensor(result)
        editor.set_output(mover, 0, plain)
        # `duplicate_dq` then gives each reader its own.
        _add_dq(editor, dq, _add_q(editor, dq, plain, dq.input(0)), result)
        pending += readers


def _add_q(editor: Editor, model: Node, tensor: Tensor, like: Tensor | None) -> Tensor:
    codes = editor.tensor(tensor, dtype=like.dtype if like else "")
    editor.add(Q, (tensor, *model.inputs[1:]), [codes], domain=model.domain)
    return codes


def _add_dq(editor: Editor, model: Node, codes: Tensor, result: Tensor) -> Tensor:
    editor.add(DQ, (codes, *model.inputs[1:]), [result], domain=model.domain)
    return result
