"""python -m tools.sweep {one-op,graphs} --seed S --count N

Draws models from the differential generators, runs those that lie wholly on HTP on the simulator and on the CPU
provider, and lists each one on which the result and the lint disagree: wrong with no warning, or right with one.
"""

import argparse
import importlib
import textwrap
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import qnnlint
from tools.differential.runner import signature
from tools.sweep.comparison import random_feeds, relative_error, rounding_noise
from tools.sweep.simulator import Simulator

WRONG = 0.05
_SUITES = {"one-op": "one_op", "graphs": "whole_graph"}
_RANDOM_OPS = ("Bernoulli", "Dropout", "Multinomial", "Random")
_POSITIVE = (0.25, 1.0)  # for models that take a root or a logarithm, or divide


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.sweep", description=__doc__)
    parser.add_argument("suite", choices=list(_SUITES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--soc", type=int, default=60)
    parser.add_argument("--ops", nargs="+", default=[], help="only these op types, or generator modules")
    parser.add_argument("--save", type=Path, help="folder for the models that are wrong or draw a false alarm")
    return parser.parse_args()


def _finite(outputs: list[Any] | None) -> bool:
    arrays = [output for output in outputs or () if isinstance(output, np.ndarray) and output.dtype.kind in "fiub"]
    return bool(outputs) and len(arrays) == len(outputs or ()) and all(np.isfinite(array).all() for array in arrays)


def judge(simulator: Simulator, model: onnx.ModelProto, soc: int) -> tuple[str, str]:
    """The model's class, and a remark."""
    if any(node.op_type.startswith(_RANDOM_OPS) for node in model.graph.node):
        return "no reference", ""
    for bounds in (None, _POSITIVE):
        feeds = random_feeds(model, bounds)
        if _finite(expected := simulator.cpu(model, feeds).outputs):
            break
    else:
        return "no reference", ""
    run = simulator.htp(model, feeds, soc)
    if run.outputs is None and run.phase != "run":
        return "not wholly on HTP", ""
    loud = sorted({finding.rule for finding in qnnlint.lint(model, soc=soc).findings if finding.severity != "note"})
    if run.outputs is None:
        return ("run fails, reported" if loud else "run fails, MISSED"), run.error[-120:]
    names = (output.name for output in model.graph.output)
    triples = zip(expected or (), run.outputs, names, strict=True)
    error = max(relative_error(want, got, rounding_noise(model, name)) for want, got, name in triples)
    remark = f"error {error:.2g} {' '.join(loud)}"
    loud = [rule for rule in loud if rule != "unsupported-op"]  # a lone Q or DQ on the CPU is no matter of numbers
    if error > WRONG:
        return ("wrong, reported" if loud else "wrong, MISSED"), remark
    return ("right, FALSE ALARM" if loud else "right"), remark


def main() -> None:
    arguments = _arguments()
    suite = importlib.import_module(f"tools.differential.{_SUITES[arguments.suite]}")
    simulator = Simulator()
    classes: Counter[str] = Counter()
    for sample in suite.samples(arguments.seed, arguments.count, arguments.ops):
        verdict, remark = judge(simulator, sample.model, arguments.soc)
        classes[verdict] += 1
        if verdict.endswith(("MISSED", "ALARM")):
            print(f"{sample.name}: {verdict}: {remark}")
            print(textwrap.indent("\n".join(signature(sample.model).splitlines()[:12]), "      "), flush=True)
        if arguments.save and "," in verdict:
            arguments.save.mkdir(parents=True, exist_ok=True)
            onnx.save(sample.model, arguments.save / f"{sample.name}.onnx")
    simulator.close()
    print("; ".join(f"{number:,} {verdict}" for verdict, number in classes.most_common()))


if __name__ == "__main__":
    main()
