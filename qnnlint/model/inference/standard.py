"""ONNX's own inference for one node, remembered by signature because layers repeat."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import cache, lru_cache
from typing import TYPE_CHECKING

import onnx
from google.protobuf.message import DecodeError

from qnnlint.model.declared import declared_tensor
from qnnlint.model.dtypes import DTYPE_CODES
from qnnlint.model.graph import ModelInfo, Node, Shape, Tensor

if TYPE_CHECKING:
    from qnnlint.model.graph import Array

# The operands whose values decide an output's shape.
SHAPE_OPERANDS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("ConstantOfShape", "BlackmanWindow", "HammingWindow", "HannWindow"), (0,)),
    **dict.fromkeys(("Reshape", "Expand", "Tile", "Squeeze", "Unsqueeze", "Split", "TopK", "OneHot"), (1,)),
    **dict.fromkeys(("Upsample", "AffineGrid", "CenterCropPad", "SplitToSequence"), (1,)),
    **dict.fromkeys((f"Reduce{kind}" for kind in ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min")), (1,)),
    **dict.fromkeys(("ReduceProd", "ReduceSum", "ReduceSumSquare"), (1,)),
    **dict.fromkeys(("Col2Im", "DFT"), (1, 2)),
    **dict.fromkeys(("Pad", "STFT"), (1, 3)),
    "MaxUnpool": (2,),
    "MelWeightMatrix": (0, 1),
    "Range": (0, 1, 2),
    "Resize": (1, 2, 3),
    "Slice": (1, 2, 3, 4),
}
_MOST_SHAPE_ELEMENTS = 4096
_Inferred = list[Tensor | None] | str


class InvalidNodeError(Exception):
    """The node breaks its op's definition."""


def runtime_value(tensor: Tensor | None) -> Array | None:
    """A short constant that the runtime knows before it runs. It does not fold all that could be folded."""
    if tensor is None or not (tensor.stored or getattr(tensor.source, "by_runtime", True)):
        return None
    return tensor.value(_MOST_SHAPE_ELEMENTS)


@cache
def find_schema(op_type: str, domain: str, opset: int) -> onnx.defs.OpSchema | None:
    try:
        return onnx.defs.get_schema(op_type, min(opset, 1 << 30), domain)
    except (onnx.defs.SchemaError, TypeError):
        return None


class StandardOps:
    def __init__(self, info: ModelInfo) -> None:
        self._ir_version = min(max(info.ir_version, 3), onnx.IR_VERSION)
        self._known: dict[Hashable, _Inferred] = {}

    def infer(self, node: Node) -> bool:
        """Type the node's outputs. False if ONNX does not define the op."""
        schema = find_schema(node.op_type, node.domain, node.opset)
        if schema is None:
            return False
        # An optional may hold a sequence, which a Tensor cannot tell.
        if not all(tensor.dtype and tensor.container != "optional" for tensor in node.inputs if tensor is not None):
            return True
        if node.op_type in ("GroupNormalization", "STFT") and self._infer_as_runtime(node):
            return True
        values = {
            place: value
            for place in SHAPE_OPERANDS.get(node.op_type, ())
            if (value := runtime_value(node.input(place))) is not None
        }
        signature = (
            schema,
            tuple([tensor and (tensor.dtype, tensor.shape, tensor.container) for tensor in node.inputs]),
            tuple([(name, _attribute_key(value)) for name, value in node.attributes.items()]),
            tuple([(place, value.tobytes()) for place, value in values.items()]),
            tuple([tensor is None for tensor in node.outputs]),
        )
        inferred = self._known.get(signature)
        if inferred is None:
            data = {f"i{place}": onnx.numpy_helper.from_array(value) for place, value in values.items()}
            inferred = self._known[signature] = self._ask_onnx(schema, node, data)
        if isinstance(inferred, str):
            raise InvalidNodeError(inferred)
        for tensor, result in zip(node.outputs, inferred, strict=True):
            if tensor is not None and result is not None:
                tensor.dtype, tensor.container = result.dtype, result.container
                tensor.shape = None if result.container == "sequence" else result.shape  # the runtime forgets it
        return True

    def _infer_as_runtime(self, node: Node) -> bool:
        """The runtime infers no shape for GroupNormalization, and loads an STFT of a signal of rank 2."""
        first, output = node.input(0), node.output()
        if first is None or output is None:
            return False
        if node.op_type == "GroupNormalization":
            output.dtype = first.dtype
            return True
        if first.shape is None or len(first.shape) != 2:
            return False
        signal = Tensor(first.name, first.dtype, (*first.shape, 1))
        return self.infer(replace(node, inputs=(signal, *node.inputs[1:])))

    def _ask_onnx(self, schema: onnx.defs.OpSchema, node: Node, data: dict[str, onnx.TensorProto]) -> _Inferred:
        types = {f"i{place}": type_proto(t.dtype, t.shape, t.container) for place, t in enumerate(node.inputs) if t}
        imports = [onnx.helper.make_opsetid(node.domain, node.opset)]
        try:
            proto = anonymous_proto(node, schema)
            found = onnx.shape_inference.infer_node_outputs(schema, proto, types, data, None, imports, self._ir_version)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            return " ".join(str(error).split())
        except (ValueError, TypeError, RuntimeError, IndexError, OverflowError, MemoryError, DecodeError):
            return [None] * len(node.outputs)
        return [declared_tensor("", found[name]) if name in found else None for name in proto.output]


def _attribute_key(value: object) -> Hashable:
    if isinstance(value, Tensor):
        return value.dtype, value.shape
    return str(value) if isinstance(value, onnx.TypeProto) else value


def anonymous_proto(node: Node, schema: onnx.defs.OpSchema) -> onnx.NodeProto:
    """The node with operands called `i0`, `i1`... and results `o0`..., so that no odd name reaches native code."""
    proto = onnx.NodeProto(
        op_type=node.op_type,
        domain=node.domain,
        input=[f"i{place}" if tensor else "" for place, tensor in enumerate(node.inputs)],
        output=[f"o{place}" if tensor else "" for place, tensor in enumerate(node.outputs)],
    )
    for name, value in node.attributes.items():
        if isinstance(value, Tensor):
            array = value.value()
            if array is not None:
                proto.attribute.append(onnx.helper.make_attribute(name, onnx.numpy_helper.from_array(array)))
        elif value == () and name in schema.attributes:
            proto.attribute.add(name=name, type=int(schema.attributes[name].type))  # type: ignore[call-overload]
        elif value is not None:
            proto.attribute.append(onnx.helper.make_attribute(name, value))
    return proto


@lru_cache(maxsize=4096)
def type_proto(dtype: str, shape: Shape | None, container: str) -> onnx.TypeProto:
    element = onnx.helper.make_tensor_type_proto(DTYPE_CODES[dtype], shape)
    if container == "sequence":
        return onnx.helper.make_sequence_type_proto(element)
    return onnx.helper.make_optional_type_proto(element) if container == "optional" else element
