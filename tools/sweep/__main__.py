"""python -m tools.sweep {one-op,graphs,sizes} --seed S --count N

Draws generated models, runs those that lie wholly on HTP on the simulator and on the CPU
provider, and lists each one on which the result and the lint disagree: wrong with no warning, or right with one.
"""

import argparse
import importlib
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import qnnlint
from tools.differential.runner import signature
from tools.sweep.comparison import random_feeds, relative_error, rounding_noise, without_quantisation
from tools.sweep.shrink import shrink
from tools.sweep.simulator import Simulator

WRONG = 0.05
_SUITES = {"one-op": "tools.differential.one_op", "graphs": "tools.differential.graphs", "sizes": "tools.sweep.sizes"}
_RANDOM_OPS = ("Bernoulli", "Dropout", "Multinomial", "Random")
_PARTIAL_OPS = ("Asin", "Div", "Inverse", "Log", "Pow", "Reciprocal", "Sqrt")
_PLACEMENT_RULES = ("unsupported-op", "session-failure")  # tools.differential measures those
_MOST_LINES = 13
_POSITIVE = (0.25, 1.0)  # for models that take a root or a logarithm, or divide


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.sweep", description=__doc__)
    parser.add_argument("suite", choices=_SUITES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--soc", type=int, default=60)
    parser.add_argument("--ops", nargs="+", default=[], help="only these op types, or generator modules")
    parser.add_argument("--save", type=Path, help="folder for the models that are wrong or draw a false alarm")
    return parser.parse_args()


def _finite(outputs: list[Any] | None) -> bool:
    arrays = [output for output in outputs or () if isinstance(output, np.ndarray) and output.dtype.kind in "fiub"]
    return bool(outputs) and len(arrays) == len(outputs or ()) and all(np.isfinite(array).all() for array in arrays)


def _defined(simulator: Simulator, model: onnx.ModelProto, feeds: dict[str, Any]) -> bool:
    if not any(node.op_type in _PARTIAL_OPS for node in model.graph.node):
        return True
    return _finite(simulator.cpu(without_quantisation(model), feeds).outputs)


def _error(model: onnx.ModelProto, expected: list[Any], actual: list[Any]) -> float:
    triples = zip(expected, actual, model.graph.output, strict=True)
    return max(relative_error(want, got, rounding_noise(model, output.name)) for want, got, output in triples)


def judge(simulator: Simulator, model: onnx.ModelProto, soc: int) -> tuple[str, str]:
    """The model's class, and what to show of it."""

    def is_wrong(part: onnx.ModelProto, feeds: dict[str, Any]) -> bool:
        want, got = simulator.cpu(part, feeds).outputs, simulator.htp(part, feeds, soc).outputs
        return bool(want and got and _finite(want) and _error(part, want, got) > WRONG)

    if any(node.op_type.startswith(_RANDOM_OPS) for node in model.graph.node):
        return "no reference", ""
    for bounds in (None, _POSITIVE):
        feeds = random_feeds(model, bounds)
        # A Q hides NaN, so the float model has to be finite too.
        if _finite(expected := simulator.cpu(model, feeds).outputs) and _defined(simulator, model, feeds):
            break
    else:
        return "no reference", ""
    run = simulator.htp(model, feeds, soc)
    if run.outputs is None and run.phase != "run":
        return "not wholly on HTP", ""
    findings = [each for each in qnnlint.lint(model, soc=soc).findings if each.rule not in _PLACEMENT_RULES]
    loud = " ".join(sorted({finding.rule for finding in findings if finding.severity != "note"}))
    if run.outputs is None:
        return "run fails, reported" if loud else "run fails, MISSED", f"{run.error[-120:]}\n{signature(model)}"
    error = _error(model, expected or [], run.outputs)
    if error <= WRONG:
        return ("right, FALSE ALARM", f"{loud}\n{signature(model)}") if loud else ("right", "")
    if loud or any(finding.rule == "miscomputed-op" for finding in findings):
        return "wrong, reported" if loud else "wrong, noted", ""
    return "wrong, MISSED", f"error {error:.2g}\n{signature(shrink(simulator, model, feeds, is_wrong))}"


def main() -> None:
    arguments = _arguments()
    suite = importlib.import_module(_SUITES[arguments.suite])
    simulator = Simulator()
    classes: Counter[str] = Counter()
    for sample in suite.samples(arguments.seed, arguments.count, arguments.ops):
        verdict, remark = judge(simulator, sample.model, arguments.soc)
        classes[verdict] += 1
        if verdict.endswith(("MISSED", "ALARM")):
            print(f"{sample.name}: {verdict}:", "\n      ".join(remark.splitlines()[:_MOST_LINES]), flush=True)
        if arguments.save and "," in verdict:
            arguments.save.mkdir(parents=True, exist_ok=True)
            onnx.save(sample.model, arguments.save / f"{sample.name}.onnx")
    simulator.close()
    print("; ".join(f"{number:,} {verdict}" for verdict, number in classes.most_common()))


if __name__ == "__main__":
    main()
