"""python -m tools.sweep.models MODEL.onnx...

Runs real models on the simulator and on the CPU provider, and sets the cosine beside what qnnlint reports. The inputs
come from a .npz file of the same name, if there is one.
"""

import sys
from pathlib import Path

import numpy as np
import onnx

import qnnlint
from tools.sweep.comparison import random_feeds
from tools.sweep.simulator import Simulator

_SECONDS = 1800


def measure(simulator: Simulator, path: Path) -> str:
    model, inputs = onnx.load(path), path.with_suffix(".npz")
    feeds = dict(np.load(inputs)) if inputs.exists() else random_feeds(model)
    expected, run = simulator.cpu(model, feeds), simulator.htp(model, feeds)
    if expected.outputs is None or run.outputs is None:
        return f"no result ({run.phase or expected.phase})"
    want, got = (outputs[0].astype(np.float64).ravel() for outputs in (expected.outputs, run.outputs))
    return f"cosine {want @ got / np.linalg.norm(want) / np.linalg.norm(got):.5f}"


def main() -> None:
    simulator = Simulator(_SECONDS)
    for path in map(Path, sys.argv[1:]):
        results = (qnnlint.lint(path, soc=60, scan_weights=scan) for scan in (False, True))
        said = {f"{finding.severity}[{finding.rule}]" for result in results for finding in result.findings}
        print(f"{path.name}: {measure(simulator, path)}; {' '.join(sorted(said)) or 'no findings'}", flush=True)
        simulator.close()  # it keeps its first session, which is large


if __name__ == "__main__":
    main()
