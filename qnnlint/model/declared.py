"""Types and shapes as a file declares them."""

from collections.abc import Mapping

import onnx

from qnnlint.errors import ModelError
from qnnlint.model.dtypes import DTYPE_NAMES
from qnnlint.model.graph import Dim, Shape, Tensor
from qnnlint.model.limits import MAX_RANK
from qnnlint.model.names import text


def declared_tensor(name: str, declared: onnx.TypeProto) -> Tensor:
    """A tensor of the given type. Sizes that are negative or nameless are None."""
    container = ""
    while (kind := declared.WhichOneof("value")) in ("sequence_type", "optional_type", "map_type"):
        container = container or kind.removesuffix("_type")
        declared = declared.map_type.value_type if kind == "map_type" else getattr(declared, kind).elem_type
    if kind not in ("tensor_type", "sparse_tensor_type"):
        return Tensor(name, container=container or "tensor")
    element = getattr(declared, kind)
    shape = None
    if element.HasField("shape"):
        if len(element.shape.dim) > MAX_RANK:
            raise ModelError(f"tensor '{name}' has more than the limit of {MAX_RANK} dimensions")
        shape = tuple([_dim(dim) for dim in element.shape.dim])
    return Tensor(name, DTYPE_NAMES.get(element.elem_type, ""), shape, container or kind.removesuffix("_type"))


def _dim(dim: onnx.TensorShapeProto.Dimension) -> Dim:
    size = dim.dim_value
    if size > 0 or (size == 0 and dim.HasField("dim_value")):
        return size
    name = text(dim.dim_param)
    return name if name not in ("", "?", "-1") else None


def name_open_dims(tensor: Tensor) -> Shape | None:
    """An input's shape with each nameless size called `input[axis]`, so that `--dim` can fix it."""
    if tensor.shape is None:
        return None
    return tuple(f"{tensor.name}[{axis}]" if dim is None else dim for axis, dim in enumerate(tensor.shape))


def with_dims(shape: Shape | None, dims: Mapping[str, int]) -> Shape | None:
    if shape is None or not dims:
        return shape
    return tuple([dims.get(dim, dim) if isinstance(dim, str) else dim for dim in shape])
