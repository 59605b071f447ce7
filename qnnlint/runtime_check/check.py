"""The runtime check, from a model to observations."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import onnx

from qnnlint.model.graph import Graph
from qnnlint.placement.placement import Placement
from qnnlint.runtime_check.observations import Observations, Stop
from qnnlint.runtime_check.settings import RuntimeSettings
from qnnlint.target import Target


def observe(
    model: Path | onnx.ModelProto,
    graph: Graph,
    target: Target,
    predicted: Placement,
    settings: RuntimeSettings,
    progress: Callable[[str], None],
) -> Observations:
    reason = "the runtime check is not built yet"
    return Observations(settings.timeout, Stop("unavailable", None, reason), problems=[reason])


def reconcile(predicted: Placement, observations: Observations, graph: Graph) -> Placement:
    return predicted
