"""The inputs that fixes are verified and calibrated with."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from qnnlint.runtime_check.observations import GENERATED
from qnnlint.runtime_check.samples import SampleSet, gather_samples

if TYPE_CHECKING:
    from qnnlint.model.graph import Graph
    from qnnlint.runtime_check.settings import RuntimeSettings
    from qnnlint.schemas.fixes import FixCalibration

_GENERATED_SETS = 8
_CALIBRATION_SEED = 1 << 20  # added to the user's, so that verification sees other values than calibration did


class Samples:
    def __init__(self, graph: Graph, settings: RuntimeSettings) -> None:
        """The user's files are read at once, so that a mistake in them costs no work."""
        self._graph = graph
        self._settings = settings
        if settings.inputs or settings.state:
            self.for_verifying  # noqa: B018

    @cached_property
    def for_verifying(self) -> SampleSet:
        return gather_samples(self._graph, self._settings, awkward=False)

    @cached_property
    def for_calibrating(self) -> SampleSet:
        if GENERATED not in self.for_verifying.sources.values():
            return self.for_verifying
        settings = replace(self._settings, seed=self._settings.seed + _CALIBRATION_SEED)
        return gather_samples(self._graph, settings, least=_GENERATED_SETS, awkward=False)

    def describe_calibration(self) -> FixCalibration:
        sources = self.for_calibrating.sources
        return {
            "sets": len(self.for_calibrating.samples),
            "given": [name for name, source in sources.items() if source != GENERATED],
            "generated": [name for name, source in sources.items() if source == GENERATED],
        }
