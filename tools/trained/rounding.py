"""python -m tools.trained.rounding FOLDER

Holds `coarse-activations` against what each 8-bit model of `tools.trained.build` loses on the CPU provider: its worst
cosine to the float model, on the held-out inputs.
"""

import argparse
import os
from collections import Counter
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime as ort

import qnnlint
from tools.trained.zoo import ZOO


def worst_cosine(folder: Path) -> float:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    sessions = [ort.InferenceSession(folder / f"{form}.onnx", options) for form in ("float", "a8w8")]
    cosines = []
    for path in sorted((folder / "held-out").glob("*.npz")):
        for pair in zip(*(session.run(None, dict(np.load(path))) for session in sessions), strict=True):
            exact, rounded = (output.ravel().astype(np.float64) for output in pair)
            cosines.append(exact @ rounded / (np.linalg.norm(exact) * np.linalg.norm(rounded)))
    return float(min(cosines))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.trained.rounding", description=__doc__)
    parser.add_argument("folder", type=Path)
    tally: Counter[str] = Counter()
    for path in sorted(parser.parse_args().folder.glob("*/a8w8.onnx")):
        findings = qnnlint.lint(path, select=["coarse-activations"]).findings
        name, cosine = path.parent.name, worst_cosine(path.parent)
        group = "set aside" if name in ZOO and ZOO[name].set_aside else "fitted"
        state = "wrong" if cosine < qnnlint.RuntimeSettings().min_cosine else "right"
        tally[label := f"{group}, {state}, {findings[0].severity if findings else 'no finding'}"] += 1
        print(f"{name}: cosine {cosine:.4f}, {label}", flush=True)
    print(*(f"{number:3} {label}" for label, number in sorted(tally.items())), sep="\n")


if __name__ == "__main__":
    main()
