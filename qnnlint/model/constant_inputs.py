"""Makes an input a constant, as `--const` asks."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import onnx

from qnnlint.errors import UsageError
from qnnlint.model.cutting import keep_only
from qnnlint.model.dtypes import DTYPE_CODES, FLOATS, INTEGERS
from qnnlint.model.limits import MAX_VALUE_ELEMENTS
from qnnlint.wording import count

if TYPE_CHECKING:
    from qnnlint.model.graph import Array, Tensor

_FIRST_IR_WITH_FREE_INITIALIZERS = 4


def constant_for(tensor: Tensor, text: str) -> Array:
    """The comma-separated numbers in the input's type and shape. One number fills an input of any static shape."""
    if tensor.container != "tensor" or tensor.dtype not in (*FLOATS, *INTEGERS, "bool"):
        raise UsageError(f"the input is {tensor.describe()}, and only numbers and booleans can be given")
    values = np.array([_element(word, tensor.dtype) for word in text.split(",")])
    shape = tensor.shape if tensor.shape is not None else values.shape if values.size > 1 else ()
    sizes = [size if isinstance(size, int) else -1 for size in shape]
    if -1 not in sizes and math.prod(sizes) > MAX_VALUE_ELEMENTS:
        raise UsageError(f"the input has more than the limit of {MAX_VALUE_ELEMENTS:,} elements")
    if -1 in sizes and values.size == 1 and len(sizes) > 1:
        raise UsageError(f"the input is {tensor.describe()}: fix its shape as well, with --shape or --dim")
    try:
        return np.full(sizes, values[0]) if values.size == 1 and -1 not in sizes else values.reshape(sizes)
    except ValueError:
        raise UsageError(f"the input is {tensor.describe()}, which {count(values.size, 'value')} do not fill") from None


def _element(word: str, dtype: str) -> Array:
    number = float(word)
    kind = onnx.helper.tensor_dtype_to_np_dtype(DTYPE_CODES[dtype])
    if dtype in FLOATS:
        with np.errstate(over="ignore"):
            element = np.array(number).astype(kind)
        holds = math.isfinite(element) == math.isfinite(number)
    else:
        whole = int(word) if word.lstrip("-").isdigit() else number  # a float would round a large int64
        with np.errstate(invalid="ignore"):
            element = np.array(whole if abs(number) < 2**64 else 0).astype(kind)
        holds = int(element) == whole
    if not holds:
        raise UsageError(f"the input is {dtype}, which cannot hold {word}")
    return element


def make_constant(values: Mapping[str, Array], model: onnx.ModelProto) -> None:
    graph = model.graph
    keep_only(graph.initializer, lambda tensor: tensor.name not in values)
    graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in values.items())
    if model.ir_version >= _FIRST_IR_WITH_FREE_INITIALIZERS:
        keep_only(graph.input, lambda value: value.name not in values)
