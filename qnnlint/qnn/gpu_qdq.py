"""Quantised activations, on which the GPU backend is reported to hang."""

from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.ort.verdict import GPU_QDQ, Failure, Refusal

_HANG = Refusal(
    GPU_QDQ,
    "the GPU backend does not support quantised activations, and is reported to hang while compiling them",
    "run the float32 or float16 model on the GPU, quantising at most its weights, or run this one on qnn-htp",
    "reported",
    "hangs",
)


def gpu_qdq_failures(graph: Graph) -> list[Failure]:
    """One failure for the model: the Q and DQ nodes on activations, then the ops between them."""
    nodes = list(graph.walk())
    weights = _weights(nodes)
    converters = [node for node in nodes if node.is_qdq and not weights.issuperset(node.writes())]
    if not converters:
        return []
    dequantised = {node.output() for node in converters if node.op_type == "DequantizeLinear"}
    quantised = {node.input(0) for node in converters if node.op_type == "QuantizeLinear"}
    between = [
        n for n in nodes if not n.is_qdq and dequantised.intersection(n.reads()) and quantised.intersection(n.writes())
    ]
    return [Failure(_HANG, (*converters, *between))]


def _weights(nodes: list[Node]) -> set[Tensor]:
    """What follows from stored tensors alone, even those that a caller may override."""
    weights: set[Tensor] = set()
    for node in nodes:
        operands = node.reads()[:1] if node.is_qdq else node.reads()
        if operands and all(tensor.source is not None or tensor.stored or tensor in weights for tensor in operands):
            weights.update(node.writes())
    return weights
