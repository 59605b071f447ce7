"""The function bodies that ONNX Runtime gives to its own activations."""

import numpy as np

from qnnlint.model.graph import Graph, ModelInfo, Node, Tensor
from qnnlint.model.values import Computed

# A step is an op and its operands: `x` and `bias` are the call's, `%n` is the result of step n, a number is a constant.
_BODIES = {
    "Gelu": "Mul x 0.70710678, Erf %0, Add 1 %1, Mul 0.5 %2, Mul x %3",
    "QuickGelu": "Mul 1.702 x, Sigmoid %0, Mul x %1",
    "FastGelu": "Add x bias, Mul %0 %0, Mul 0.035677 %1, Add 0.797885 %2, Mul %0 %3, Tanh %4, Add 1 %5, Mul %0 %6, "
    "Mul 0.5 %7",
}


def contrib_body(call: Node) -> Graph | None:
    steps = _BODIES.get(call.op_type) if call.domain == "com.microsoft" else None
    operand = call.input(0)
    if steps is None or operand is None or operand.dtype not in ("float16", "float32", "float64"):
        return None
    if call.input(1) is None:
        steps = steps.replace("Add x bias", "Identity x")

    def constant(text: str) -> Tensor:
        value = np.array(float(text), operand.dtype)
        return Tensor(text, operand.dtype, (), stored=True, source=Computed(lambda: value))

    inputs = [Tensor("x"), Tensor("bias")][: len(call.reads())]
    known = {tensor.name: tensor for tensor in inputs}
    nodes: list[Node] = []
    for step in steps.split(", "):
        op_type, *names = step.split()
        result = known[f"%{len(nodes)}"] = Tensor(call.name)
        nodes.append(Node(call.name, op_type, tuple(known.get(name) or constant(name) for name in names), (result,)))
    return Graph(nodes, inputs, nodes[-1].writes(), (), ModelInfo())
