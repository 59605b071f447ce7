"""Scales and zero points that are planned before they are known. `qnnlint.fix` calibrates them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from qnnlint.model.graph import Node, Tensor
from qnnlint.ops.quantisation import INTEGER_LIMITS, Encoding
from qnnlint.rewrites.builder import Deferred, numpy_type

if TYPE_CHECKING:
    from qnnlint.model.graph import Array
    from qnnlint.rewrites.edit import Edit

_NARROWEST = 1e-12


def spanning(low: float, high: float, dtype: str) -> Encoding:
    """An unsigned encoding for these bounds and zero.

    With 16 bits the step is a power of two, which costs under a bit and keeps whole numbers and halves exact.
    """
    low, high, top = min(low, 0.0), max(high, 0.0), INTEGER_LIMITS[dtype][1]
    span = max(high - low or 1.0, _NARROWEST)
    step = 2.0 ** math.ceil(math.log2(span / top)) if dtype == "uint16" else span / top
    return Encoding(dtype, step, round(-low / span * top))


def spanning_values(values: Array, dtype: str = "uint16") -> Encoding:
    finite = values[np.isfinite(values)]
    return spanning(float(finite.min(initial=0)), float(finite.max(initial=0)), dtype)


class PendingEncoding:
    """The encoding of one new activation."""

    def __init__(self, dtype: str, least_bound: float = 0.0) -> None:
        self.least_bound = least_bound  # it must reach this far on both sides of zero
        self.encoding = spanning(-8, 8, dtype)  # stands in until it is calibrated
        self.scale = pending("float32", (), lambda: self.encoding.scale, self.encoding.scale, self)
        self.zero = pending(dtype, (), lambda: self.encoding.zero_point, self.encoding.zero_point, self)


class Pending(Deferred):
    """A constant that holds a stand-in until a fix is applied, so that a lint reads no weights to plan one."""

    def __init__(self, compute: Callable[[], Array], stand_in: Array, planned: PendingEncoding | None) -> None:
        super().__init__(lambda: compute() if self.wanted else stand_in)
        self.wanted = False
        self.planned = planned


def pending(
    dtype: str,
    shape: Sequence[int],
    compute: Callable[[], Any],
    stand_in: float,
    planned: PendingEncoding | None = None,
) -> Tensor:
    kind = numpy_type(dtype)
    filler = np.broadcast_to(np.asarray(stand_in, kind), shape)
    source = Pending(lambda: np.asarray(compute()).astype(kind).reshape(shape), filler, planned)
    return Tensor("", dtype, tuple(shape), stored=True, source=source)


def pending_in(edits: Iterable[Edit]) -> list[Pending]:
    operands = (x for edit in edits for node in edit.replacement for x in node.reads())
    return [x.source for x in operands if isinstance(x.source, Pending)]


def pending_encoding_of(node: Node) -> PendingEncoding | None:
    """Of a Q node whose encoding is to be calibrated."""
    scale = node.input(1) if node.op_type == "QuantizeLinear" else None
    return scale.source.planned if scale is not None and isinstance(scale.source, Pending) else None
