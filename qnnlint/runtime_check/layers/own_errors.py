"""Every piece's own error, from one compilation.

The CPU provider runs the whole model and keeps what each piece reads and writes. The pieces then lie side by side in
one model, each with inputs and outputs of its own, and the target runs that on the CPU's values.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import onnx
from onnx import compose

from qnnlint.errors import QnnlintError
from qnnlint.model.graph import Graph
from qnnlint.ops.quantisation import encoding_of
from qnnlint.runtime_check.export import graph_proto, leading_to, model_around, to_model
from qnnlint.runtime_check.layers.pieces import Piece, cut_out
from qnnlint.runtime_check.numbers import compare

if TYPE_CHECKING:
    from qnnlint.model.graph import Array, Tensor
    from qnnlint.runtime_check.trials import Trials
    from qnnlint.target import Target

_MASKED = -6e4  # a score this low is out of a softmax, whether it is -65504, -3.4e38 or -inf
_ROUNDING_STEPS = 4
_ROUNDING_SHARE = 0.02  # of a float's own size plus the tensor's typical size
_FP16_SMALLEST_NORMAL = 2.0**-14
_MOST_BYTES = 4 << 30


class OwnError(NamedTuple):
    piece: Piece
    part: Graph
    feeds: dict[str, Array]
    differences: dict[Tensor, Array]  # the target's outputs less the CPU's; in steps where they are quantised
    tensor: Tensor  # the output that is furthest off
    relative: float | None  # None when there is NaN or Inf, or all should be zero
    steps: float | None  # the largest difference, if `tensor` is quantised
    beyond_rounding: bool


class OwnErrors:
    """Measures pieces of one model on one set of inputs."""

    def __init__(self, trials: Trials, graph: Graph, target: Target, feeds: Mapping[str, Array]) -> None:
        self._trials = trials
        self._graph = graph
        self._target = target
        self.values = dict(feeds)  # the CPU's, by name
        self.unmeasured: list[Piece] = []  # those that do not run by themselves

    def of(self, pieces: Sequence[Piece]) -> list[OwnError]:
        parts = {piece: part for piece in pieces if (part := cut_out(self._graph, piece))}
        self._compute([x for part in parts.values() for x in (*part.inputs, *part.outputs)])
        return list(self._measure(list(parts.items()))) if parts else []

    def _compute(self, tensors: Sequence[Tensor]) -> None:
        wanted = [x for x in dict.fromkeys(tensors) if x.name not in self.values]
        if sum(x.nbytes or 0 for x in wanted) > _MOST_BYTES:
            raise QnnlintError("the layers' values are too large to keep; try smaller inputs")
        if wanted:
            whole = leading_to(self._graph, wanted)
            feeds = {x.name: self.values[x.name] for x in whole.inputs}
            run = self._trials.run_model(to_model(whole), None, feeds, "every layer on the CPU")
            if run.stop is not None:
                raise QnnlintError(f"the CPU provider does not give the layers' values: {run.stop.message}")
            self.values |= run.outputs

    def _measure(self, parts: list[tuple[Piece, Graph]]) -> Iterator[OwnError]:
        """If the pieces do not run together, halves are tried, until those that do not run are left."""
        together = onnx.GraphProto()
        feeds: dict[str, Array] = {}
        for number, (_, part) in enumerate(parts):
            together.MergeFrom(compose.add_prefix_graph(graph_proto(part), f"{number}/"))
            feeds |= {f"{number}/{x.name}": self.values[x.name] for x in part.inputs}
        model = model_around(together, self._graph)
        run = self._trials.run_model(model, self._target, feeds, f"{len(parts):,} layers apart")
        if run.stop is None:
            for number, (piece, part) in enumerate(parts):
                errors = [self._error(piece, part, x, run.outputs[f"{number}/{x.name}"]) for x in part.outputs]
                worst = max(errors, key=lambda error: (error.beyond_rounding, error.relative or 0))
                yield worst._replace(differences={x: d for error in errors for x, d in error.differences.items()})
        elif len(parts) == 1:
            self.unmeasured.append(parts[0][0])
        else:
            yield from self._measure(parts[: len(parts) // 2])
            yield from self._measure(parts[len(parts) // 2 :])

    def _error(self, piece: Piece, part: Graph, tensor: Tensor, actual: Array) -> OwnError:
        expected, producer = self.values[tensor.name], part.producer(tensor)
        assert producer is not None
        if expected.shape != actual.shape:
            actual = np.resize(actual, expected.shape)
        want: Array
        got: Array
        if expected.dtype.kind == "f":
            ignored = ~np.isfinite(expected) | ((expected <= _MASKED) & (actual <= _MASKED))
            want, got = (np.where(ignored, 0, values).astype(np.float32) for values in (expected, actual))
            sizes = np.abs(want)
            typical = np.median(sizes[sizes > 0]) if sizes.any() else 0
            allowed = _ROUNDING_SHARE * (sizes + typical) + _FP16_SMALLEST_NORMAL
        else:
            encoding = encoding_of(producer) if producer.is_qdq else None
            zero = int(encoding.zero_point) if encoding else 0
            want, got = expected.astype(np.int64) - zero, actual.astype(np.int64) - zero
            allowed = _ROUNDING_STEPS if producer.is_qdq else 0
        with np.errstate(all="ignore"):
            difference = np.asarray(got - want)
        found = compare(tensor.name, want.astype(np.float64), got.astype(np.float64))
        # An error before a Q that is measured too would count twice.
        counted = not (producer.is_qdq and producer.input(0) in part.outputs) and difference.any()
        return OwnError(
            piece,
            part,
            {x.name: self.values[x.name] for x in part.inputs},
            {tensor: difference} if counted else {},
            tensor,
            None if found.nan or found.inf else found.relative_error,
            found.max_error if producer.is_qdq else None,
            not np.all(np.abs(difference) <= allowed),
        )
