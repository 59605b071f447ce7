"""The inputs that fixes are verified and calibrated with."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qnnlint.config.settings import Settings
from qnnlint.model.graph import Graph
from qnnlint.runtime_check.input_files import read_inputs
from qnnlint.runtime_check.inputs import generate_input

if TYPE_CHECKING:
    from qnnlint.model.graph import Array

_GENERATED_SETS = 8
_CALIBRATION_SEED = 1 << 20  # added to the user's, so that verification sees other values than calibration did


class Samples:
    def __init__(self, graph: Graph, settings: Settings, sources: Sequence[str | Path] = ()) -> None:
        """`sources` are the user's `--inputs`."""
        self._graph = graph
        self._sources = tuple(sources or (settings.runtime.inputs if settings.runtime else ()))
        self._seed = settings.runtime.seed if settings.runtime else 0
        self._ranges = {"" if name == "*" else name: bounds for name, bounds in settings.input_ranges.items()}
        self._given = set(read_inputs(graph, self._sources, {}))

    @cached_property
    def for_verifying(self) -> Mapping[str, Array]:
        return self._feeds(self._sources, self._seed)

    def for_calibrating(self) -> Iterator[Mapping[str, Array]]:
        for number, sources in enumerate(self._calibration_sources()):
            yield self._feeds(sources, self._seed + _CALIBRATION_SEED + number)

    def describe_calibration(self) -> dict[str, Any]:
        names = [x.name for x in self._graph.inputs]
        return {
            "sets": len(self._calibration_sources()),
            "given": [name for name in names if name in self._given],
            "generated": [name for name in names if name not in self._given],
        }

    def _calibration_sources(self) -> list[tuple[str | Path, ...]]:
        """A folder of ONNX test data may hold many sets of inputs."""
        for source in self._sources:
            if sets := sorted(Path(source).glob("test_data_set_*")):
                return [tuple(each if other is source else other for other in self._sources) for each in sets]
        return [self._sources] * (1 if len(self._given) == len(self._graph.inputs) else _GENERATED_SETS)

    def _feeds(self, sources: tuple[str | Path, ...], seed: int) -> dict[str, Array]:
        sizes: dict[str, int] = {}
        given = read_inputs(self._graph, sources, sizes)
        return {
            x.name: given[x.name][0] if x.name in given else generate_input(self._graph, x, seed, self._ranges, sizes)
            for x in self._graph.inputs
        }
