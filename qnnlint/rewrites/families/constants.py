"""Results that are known ahead of time, and tensors without elements, which HTP refuses or crashes on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnnlint.model.graph import Node, Tensor
from qnnlint.rewrites.builder import Builder, dims, evaluate, numpy_type, result, size, value, weights
from qnnlint.rewrites.edit import require
from qnnlint.rewrites.rewrite import rewrite


@rewrite("compute ahead of time what depends only on constants")
def fold_constant(b: Builder, node: Node) -> list[Tensor]:
    require(node.inputs and not node.is_qdq and all(x.constant for x in node.reads() + node.writes()))
    return b.like(node, *node.inputs)


@rewrite("replace an empty result by a constant")
def fold_empty_result(b: Builder, node: Node) -> list[Tensor | None]:
    require(all(size(output) == 0 for output in node.writes()))
    return [output and b.constant(np.zeros(dims(output)), output.dtype) for output in node.outputs]


@rewrite("leave empty operands out of a Concat", "Concat")
def drop_empty_operands(b: Builder, node: Node) -> Tensor:
    parts = [x for x in node.reads() if size(x)]
    require(len(parts) < len(node.inputs))
    return b.concat(parts, node.attributes["axis"])


@rewrite("replace what is computed from empty tensors by a constant")
def fold_empty_operands(b: Builder, node: Node) -> Tensor:
    require(not node.domain and not node.subgraphs and not node.op_type.startswith("Random"))
    require(any(size(x) == 0 for x in node.reads()) and all(x.constant or size(x) == 0 for x in node.reads()))

    def elements(x: Tensor) -> NDArray[Any]:
        return weights(x) if size(x) else np.zeros(dims(x), numpy_type(x.dtype))

    def compute() -> object:
        operands = [None if x is None else elements(x) for x in node.inputs]
        return evaluate(node.op_type, node.opset, operands, **node.attributes)

    return b.later(result(node).dtype, dims(result(node)), compute)


@rewrite("write in a shape that is fixed, but that the runtime does not work out")
def declare_shape(b: Builder, node: Node) -> list[Tensor]:
    def literal(x: Tensor | None) -> Tensor | None:
        return b.constant(value(x), x.dtype) if x and x.constant and not x.stored and x.dtype == "int64" else x

    operands = [literal(x) for x in node.inputs]
    if any(x.static_shape is None for x in node.reads()):  # they follow once the nodes before are mended
        require(operands != list(node.inputs))
        return b.same(node, operands)
    return b.like(node, *operands)
