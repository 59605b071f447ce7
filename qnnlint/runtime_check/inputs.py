"""Seeded inputs that are valid for the graph: what reads an input decides what it may hold."""

from __future__ import annotations

import math
import re
import zlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qnnlint.errors import QnnlintError
from qnnlint.model.names import is_mask
from qnnlint.ops.attention import gives_lengths
from qnnlint.runtime_check.awkward import awkward_values, counted_from_the_end, with_a_masked_row
from qnnlint.wording import byte_size

if TYPE_CHECKING:
    from qnnlint.model.graph import Array, Graph, Node, Tensor

Ranges = Mapping[str, tuple[float, float]]

_FLOATS = ("float16", "float32", "float64")
_INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
NUMPY_TYPES = (*_FLOATS, *_INTEGERS, "bool", "string")
_MOST_ELEMENTS = 1 << 28
_WIDEST_CALIBRATION = 1e6  # a range wider than this is a mask's, not a measure of the input
_OPEN_SIZE, _OPEN_IMAGE_SIZE = 16, 64  # for dimensions that nothing fixes; the batch gets 1
# Ops whose output holds values of their first input.
_CARRIERS = frozenset({
    "Cast", "CastLike", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity", "Pad", "Reshape",
    "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze",
})  # fmt: skip
_MERGERS = ("Concat", "Where", "Min", "Max")
_SCATTERS = ("Scatter", "ScatterElements", "ScatterND")
_AXIS_INDEXERS = ("Gather", "GatherElements", "GatherBlockQuantized", "Scatter", "ScatterElements")
_INDEXERS = frozenset({*_AXIS_INDEXERS, "GatherND", "ScatterND", "OneHot"})
_POSITIVE = {("Log", 0), ("Sqrt", 0), ("Reciprocal", 0), ("Div", 1), ("Mod", 1), ("BatchNormalization", 4)}
_POSITIVE |= {("QuantizeLinear", 1), ("DequantizeLinear", 1), ("ReduceLogSum", 0), ("Range", 2)}
_DOMAINS = {"Asin": (-0.95, 0.95), "Acos": (-0.95, 0.95), "Atanh": (-0.95, 0.95), "Acosh": (1.0, 3.0)}
_SHAPES = {("Reshape", 1), ("Expand", 1), ("ConstantOfShape", 0), ("Resize", 3)}
_AXES = {("Squeeze", 1), ("Unsqueeze", 1), ("CumSum", 1), ("Slice", 3), ("Pad", 3)}
_SAFE_VALUES = {("Slice", 1): 0, ("TensorScatter", 2): 0} | dict.fromkeys([*_SHAPES, ("Slice", 4), ("Tile", 1)], 1)
_CLASS_READERS = ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss", "ArrayFeatureExtractor")
_TABLE_OF_IDS = {("EmbedLayerNormalization", 0): 2, ("EmbedLayerNormalization", 1): 4, ("RotaryEmbedding", 3): 1}


class Use(NamedTuple):
    """A node that reads an input's values, perhaps rearranged or with a constant added."""

    node: Node
    position: int
    offset: int = 0


def generate_inputs(
    graph: Graph, seed: int = 0, ranges: Ranges | None = None, *, awkward: bool = False
) -> dict[str, Array]:
    """A value for every input. `ranges` bounds inputs by name; the empty name stands for every float input.

    `awkward` mixes in zeros of either sign, silence, saturation, ties, negative indices and wholly masked rows.
    """
    sizes: dict[str, int] = {}
    return {x.name: generate_input(graph, x, seed, ranges or {}, sizes, awkward=awkward) for x in graph.inputs}


def generate_input(
    graph: Graph, tensor: Tensor, seed: int, ranges: Ranges, sizes: dict[str, int], *, awkward: bool = False
) -> Array:
    """`sizes` holds what each symbolic dimension stands for, and gains those chosen here."""
    shape = _shape(tensor, sizes)
    # Seeded by name, so that an input keeps its values when others come or go.
    random = np.random.default_rng([seed, zlib.crc32(tensor.name.encode(errors="replace"))])
    bounds = ranges.get(tensor.name, ranges.get("") if tensor.dtype in _FLOATS and not is_mask(tensor) else None)
    values: Array
    if tensor.dtype == "string":
        return np.asarray(random.choice(["a", "b", "c"], shape))
    if bounds is not None and tensor.dtype in _FLOATS:
        values = random.uniform(*bounds, shape)
    elif bounds is not None:
        values = random.integers(math.ceil(bounds[0]), max(math.ceil(bounds[0]), math.floor(bounds[1])) + 1, shape)
    elif is_mask(tensor):
        values = np.ones(shape) if gives_lengths(graph, tensor) else _mask(shape)
    elif tensor.dtype == "bool":
        values = random.integers(0, 2, shape) if math.prod(shape) > 1 else np.ones(shape)
    elif tensor.dtype in _FLOATS:
        values = _floats(list(_uses(graph, tensor)), shape, random)
    else:
        values = _integers(graph, tensor, shape, random)
    if awkward:
        values = _made_awkward(graph, tensor, np.asarray(values), bounds, random)
    return np.asarray(values).astype(tensor.dtype)


def _made_awkward(
    graph: Graph, tensor: Tensor, values: Array, bounds: tuple[float, float] | None, random: np.random.Generator
) -> Array:
    """Values that the graph demands, such as a shape or the ids of an embedding, stay as they are."""
    uses = list(_uses(graph, tensor))
    if is_mask(tensor) and bounds is None:
        return values if gives_lengths(graph, tensor) else with_a_masked_row(values)
    if (size := _index_limit(uses)) is not None:
        signed = tensor.dtype.startswith("int") and bounds is None
        from_the_end = signed and all(_takes_negative_indices(use, size) for use in uses)
        return counted_from_the_end(values, size, random) if from_the_end else values
    if tensor.dtype in _FLOATS:
        quantisers = [use.node for use in uses if use.node.op_type == "QuantizeLinear" and use.position == 0]
        calibrated = _calibrated_range(quantisers[0]) if quantisers else None
        fits = calibrated is not None and calibrated[1] - calibrated[0] < _WIDEST_CALIBRATION
        return awkward_values(values, random, bounds or (calibrated if fits else None))
    return values


def _takes_negative_indices(use: Use, size: int) -> bool:
    data = use.node.input(0)
    indexes = use.node.op_type in _AXIS_INDEXERS and not use.offset and _choices(use.node, use.position) == size
    return indexes and data is not None and not data.constant and data.static_shape is not None


def _shape(tensor: Tensor, sizes: dict[str, int]) -> tuple[int, ...]:
    if tensor.container != "tensor" or tensor.dtype not in NUMPY_TYPES:
        kind = tensor.dtype or "untyped" if tensor.container == "tensor" else tensor.container
        raise QnnlintError(f"cannot generate values for the {kind} input '{tensor.name}'")
    if tensor.shape is None:
        raise QnnlintError(f"cannot generate values for the input '{tensor.name}', whose rank is unknown")
    shape = []
    for axis, dim in enumerate(tensor.shape):
        usual = 1 if axis == 0 else _OPEN_IMAGE_SIZE if len(tensor.shape) == 4 and axis > 1 else _OPEN_SIZE
        size = sizes.setdefault(dim, usual) if isinstance(dim, str) else dim
        shape.append(usual if size is None or size < 0 else size)
    if math.prod(shape) > _MOST_ELEMENTS:
        needed = byte_size(math.prod(shape) * np.dtype(tensor.dtype.replace("string", "U1")).itemsize)
        raise QnnlintError(f"the input '{tensor.name}' is too large to generate ({needed})")
    return tuple(shape)


def _mask(shape: tuple[int, ...]) -> Array:
    """Ones, then a padded last quarter, so that masking is exercised and no row is wholly masked."""
    mask = np.ones(shape)
    if shape:
        mask[..., shape[-1] - shape[-1] // 4 :] = 0
    return mask


def _constant(tensor: Tensor | None) -> Array | None:
    value = tensor.value(most=1 << 16) if tensor is not None else None
    return value.astype(np.float64) if value is not None and value.size and value.dtype.kind not in "OSU" else None


def _uses(graph: Graph, source: Tensor) -> Iterator[Use]:
    pending, seen = [(source, 0)], {source}
    while pending:
        tensor, offset = pending.pop()
        for reader in dict.fromkeys(graph.consumers(tensor)):
            for node in (reader, *(inner for body in reader.subgraphs for inner in body.walk())):
                for position in (n for n, operand in enumerate(node.inputs) if operand is tensor):
                    shift = _shift(node, position)
                    if shift is None:
                        yield Use(node, position, offset)
                    elif fresh := [output for output in node.writes() if output not in seen]:
                        seen.update(fresh)
                        pending += [(output, offset + shift) for output in fresh]


def _shift(node: Node, position: int) -> int | None:
    """What a node adds to the values that it passes on; None when it does more than that."""
    if node.op_type in _MERGERS or (node.op_type in _CARRIERS and position == 0):
        return 0
    if (node.op_type, position) in (("Add", 0), ("Add", 1), ("Sub", 0)) and node.writes()[0].dtype in _INTEGERS:
        other = _constant(node.input(1 - position))
        if other is not None:
            return int(other.max()) if node.op_type == "Add" else -int(other.max())
    return None


def _floats(uses: list[Use], shape: tuple[int, ...], random: np.random.Generator) -> Array:
    values = random.standard_normal(shape)
    for node, position, _ in uses:
        exponent = _constant(node.input(1)) if node.op_type == "Pow" else np.ones(1)
        if (node.op_type, position) in _POSITIVE or (position == 0 and (exponent is None or (exponent % 1).any())):
            return random.uniform(0.5, 1.5, shape)
        if node.op_type in _DOMAINS:
            return random.uniform(*_DOMAINS[node.op_type], shape)
        if node.op_type == "QuantizeLinear" and (calibrated := _calibrated_range(node)):
            low, high = calibrated
            if high - low < _WIDEST_CALIBRATION:
                values = np.clip((low + high) / 2 + values * (high - low) / 6, low, high)
            break
    limit = _index_limit(uses)
    return values if limit is None else random.integers(0, limit, shape)


def _calibrated_range(quantise: Node) -> tuple[float, float] | None:
    scale, zero, output = _constant(quantise.input(1)), _constant(quantise.input(2)), quantise.output()
    if scale is None or scale.size != 1 or output is None or output.dtype not in _INTEGERS or not scale.item() > 0:
        return None
    limits, centre = np.iinfo(output.dtype), 0.0 if zero is None else float(zero.mean())
    return (limits.min - centre) * scale.item(), (limits.max - centre) * scale.item()


def _axis_size(tensor: Tensor | None, axis: object) -> int:
    """The size of an axis; 1 when it is unknown, which leaves only the index 0."""
    shape = tensor.shape or () if tensor is not None else ()
    size = shape[axis] if isinstance(axis, int) and -len(shape) <= axis < len(shape) else None
    return size if isinstance(size, int) else 1


def _choices(node: Node, position: int) -> int | None:
    """How many values an index operand can take; None when the operand is no index."""
    if node.op_type in _AXIS_INDEXERS and position == 1:
        return _axis_size(node.input(0), node.attributes.get("axis", node.attributes.get("gather_axis", 0)))
    if node.op_type in ("GatherND", "ScatterND") and position == 1:
        first = node.attributes.get("batch_dims", 0)
        axes = range(first, first + _axis_size(node.input(1), -1)) if isinstance(first, int) else ()
        return min((_axis_size(node.input(0), axis) for axis in axes), default=1)
    if node.op_type == "OneHot" and position == 0:
        depth = _constant(node.input(1))
        return 1 if depth is None else int(depth.max())
    if node.op_type == "RotaryEmbedding" and node.domain and position == 1:
        return _axis_size(node.input(2), 0) - _axis_size(node.input(0), -2) + 1
    if node.op_type in _CLASS_READERS and position == 1:
        return _axis_size(node.input(0), -1 if node.domain else 1)
    if node.op_type == "RoiAlign" and position == 2:
        return _axis_size(node.input(0), 0)
    table = _TABLE_OF_IDS.get((node.op_type, position))
    return None if table is None else _axis_size(node.input(table), 0)


def _index_limit(uses: list[Use]) -> int | None:
    limits = [size - use.offset for use in uses if (size := _choices(use.node, use.position)) is not None]
    return max(1, min(limits)) if limits else None


def _demanded(graph: Graph, tensor: Tensor, uses: list[Use]) -> Array | int | None:
    """The one value that suits a shape, an axis or a length."""
    for node, position, _ in uses:
        result = node.output()
        if (node.op_type, position) in _SHAPES and result and result.static_shape and result.rank == tensor.size:
            return np.array(result.static_shape).reshape(tensor.static_shape or ())
        if node.op_type in ("LSTM", "GRU", "RNN") and position == 4:
            return _axis_size(node.input(0), node.attributes.get("layout", 0))
        if node.op_type == "GroupQueryAttention" and position in (5, 6):
            return _axis_size(node.input(0), 1) - (position == 5)
        if node.op_type == "TopK" and position == 1:
            return _axis_size(result, node.attributes.get("axis", -1))
        if (node.op_type, position) in _AXES or (node.op_type.startswith("Reduce") and position == 1):
            return np.arange(tensor.size).reshape(tensor.static_shape or ()) if tensor.size else 0
        if (node.op_type, position) in _SAFE_VALUES:
            return _SAFE_VALUES[node.op_type, position]
    if re.search(r"len(gths?|s)?$", tensor.name, re.IGNORECASE) and (tensor.rank or 0) <= 1:
        sequence = next((other for other in graph.inputs if (other.rank or 0) > 1), None)
        return _shape(sequence, {})[1] if sequence is not None else None
    return None


def _reaches_an_index(graph: Graph, source: Tensor) -> bool:
    reached = {source}
    for node in graph.walk():
        if not reached.isdisjoint(node.reads()):
            if node.op_type in _INDEXERS and node.input(node.op_type != "OneHot") in reached:
                return True
            reached.update(tensor for tensor in node.writes() if tensor.dtype not in _FLOATS)
    return False


def _integers(graph: Graph, tensor: Tensor, shape: tuple[int, ...], random: np.random.Generator) -> Array:
    uses = list(_uses(graph, tensor))
    limits = np.iinfo(tensor.dtype)
    if (limit := _index_limit(uses)) is not None:
        # Repeated targets would make a scatter's result depend on the order of writes.
        if "position" in tensor.name.lower() or any(use.node.op_type in _SCATTERS for use in uses):
            return _distinct(uses, shape, limit)
        lowest = min(max(0, *(-use.offset for use in uses)), limit - 1)
        return random.integers(lowest, min(limit, limits.max + 1), shape)
    if (demanded := _demanded(graph, tensor, uses)) is not None:
        return np.broadcast_to(demanded, shape)
    if _reaches_an_index(graph, tensor):
        return random.integers(0, 2, shape)
    if any((use.node.op_type, use.position) in _POSITIVE for use in uses):
        return random.integers(1, 10, shape)
    if limits.bits == 8 or any(use.node.is_qdq for use in uses):
        return random.integers(limits.min, limits.max, shape, dtype=tensor.dtype, endpoint=True)
    return random.integers(0, 10, shape)


def _distinct(uses: list[Use], shape: tuple[int, ...], limit: int) -> Array:
    """Indices that count up: along the scattered axis, or through every coordinate for ScatterND."""
    scatter = next((use.node for use in uses if use.node.op_type in _SCATTERS), None)
    if not shape or not math.prod(shape):
        return np.zeros(shape)
    if scatter is not None and scatter.op_type == "ScatterND":
        rows = np.arange(math.prod(shape[:-1]))
        return np.stack([rows // limit**digit % limit for digit in range(shape[-1])], axis=-1).reshape(shape)
    axis = scatter.attributes.get("axis", 0) if scatter is not None else -1
    return np.asarray(np.indices(shape)[axis if axis in range(-len(shape), len(shape)) else -1] % limit)
