"""Measures how far the simulator is from the CPU on a case, and remembers the answer."""

import hashlib
import json
from importlib import metadata
from pathlib import Path

import onnx

from tools.provider_changes.builder import Builder
from tools.sweep.comparison import relative_error, rounding_noise
from tools.sweep.simulator import Simulator

RELEASE = metadata.version("onnxruntime-qnn")


class Measurer:
    """`cache` is a file of earlier answers, one JSON line each, to which new ones are added."""

    def __init__(self, soc: int, cache: Path | None) -> None:
        self.soc, self._cache, self._simulator = soc, cache, Simulator()
        lines = cache.read_text().splitlines() if cache and cache.exists() else []
        self._known: dict[str, float | str] = dict(map(json.loads, lines))

    def error(self, case: Builder, fixed: onnx.ModelProto | None = None) -> float | str:
        """The worst relative error of an output, or the phase in which the run ended without one.

        `fixed` runs on the simulator in place of the case's own model.
        """
        content = (fixed or case.model()).SerializeToString() + b"".join(data.tobytes() for data in case.feeds.values())
        key = f"{RELEASE} {self.soc} {hashlib.sha256(content).hexdigest()[:24]}"
        if key not in self._known:
            self._known[key] = self._measure(case, fixed)
            if self._cache:
                with self._cache.open("a") as file:
                    print(json.dumps([key, self._known[key]]), file=file)
        return self._known[key]

    def close(self) -> None:
        self._simulator.close()

    def _measure(self, case: Builder, fixed: onnx.ModelProto | None) -> float | str:
        model = case.model()
        expected = self._simulator.cpu(model, case.feeds).outputs
        if expected is None:
            return "no reference"
        run = self._simulator.htp(fixed or model, case.feeds, self.soc)
        if run.outputs is None:
            return run.phase
        triples = zip(expected, run.outputs, model.graph.output, strict=True)
        return max(relative_error(want, got, rounding_noise(model, output.name)) for want, got, output in triples)
