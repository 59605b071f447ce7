"""The ops that ONNX Runtime knows, and those that its CPU provider runs. `python -m tools.probe` writes the table."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from qnnlint.model.graph import Node

TABLE_PATH = Path(__file__).with_name("cpu_kernels.json")
DEPRECATED = "deprecated"

# A kernel is a list of constraints. Each holds the operands that it covers (`i0`, `o1`) and the types they may have.
_Kernel = list[tuple[list[str], frozenset[str]]]


@cache
def table() -> dict[str, Any]:
    loaded: dict[str, Any] = json.loads(TABLE_PATH.read_bytes())
    return loaded


@cache
def _definition(qualified_type: str, opset: int, onnxruntime: str = "") -> tuple[int, list[_Kernel]]:
    """An older version of the runtime has a section of its own, with the kernels in which it differs."""
    versions = table()["ops"].get(qualified_type, {}) | table().get(f"ops {onnxruntime}", {}).get(qualified_type, {})
    since = max((number for number in map(int, versions) if number <= opset), default=0)
    if not since or versions[str(since)] == DEPRECATED:
        return 0, []
    return since, [[_constraint(text) for text in kernel.split()] for kernel in versions[str(since)]]


def _constraint(text: str) -> tuple[list[str], frozenset[str]]:
    operands, _, types = text.partition("=")
    return operands.split("|"), frozenset(table()["type_sets"].get(types, types).split(","))


def version(node: Node, opset: int | None = None) -> int:
    """The opset that last changed the node's op, or 0 if the runtime does not know the op."""
    return _definition(node.qualified_type, opset or node.opset)[0]


def has_kernel(node: Node, onnxruntime: str = "", *, widen_float16: bool = False) -> bool:
    """Whether the CPU provider runs the node; with `widen_float16`, if need be between casts to and from float32."""
    kernels = _definition(node.qualified_type, node.opset, onnxruntime)[1]
    if any(_fits(node, kernel, "float16") for kernel in kernels):
        return True
    widens = widen_float16 and any(tensor.dtype == "float16" for tensor in node.inputs if tensor is not None)
    return widens and any(_fits(node, kernel, "float32") for kernel in kernels)


def first_operand_types(node: Node, onnxruntime: str) -> list[str]:
    """The types that some CPU kernel of the op takes as its first operand."""
    kernels = _definition(node.qualified_type, node.opset, onnxruntime)[1]
    return sorted({dtype for kernel in kernels for operands, types in kernel if "i0" in operands for dtype in types})


def _fits(node: Node, kernel: _Kernel, float16_as: str) -> bool:
    for operands, types in kernel:
        for operand in operands:
            tensor = (node.input if operand[0] == "i" else node.output)(int(operand[1:]))
            if tensor is not None:
                dtype = float16_as if tensor.dtype == "float16" else tensor.dtype
                if dtype and tensor.container == "tensor" and dtype not in types:
                    return False
                break
    return True


def newest_ir_version(onnxruntime: str) -> int:
    return int(table()["loads"][onnxruntime]["ir_version"])


def loadable_opset(onnxruntime: str, domain: str, opset: int) -> int:
    """The opset, or the domain's newest that this version of the runtime knows, if that is older."""
    return min(opset, int(table()["loads"][onnxruntime]["opsets"].get(domain, opset)))
