"""Measures how many generated models with a fallback `--fix --unsafe-fixes` moves wholly onto HTP.

    python -m tools.fix_rate --seed S --count N

The real runtime judges both ends. A model counts when it leaves a compute node on the CPU, and is mended when the
fixed one has none there, at most one partition, and on the simulator a cosine of 0.999 or more, on every output,
against the original on the CPU provider. Symbolic sizes are fixed at 1.
"""

import argparse
import importlib
import tempfile
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from qnnlint.config.settings import Settings
from qnnlint.finding import Result
from qnnlint.fix import fix_file
from qnnlint.fix.running import Answer
from qnnlint.fix.verify import fitted
from qnnlint.model.load import load_graph
from qnnlint.runtime_check.inputs import generate_inputs
from qnnlint.runtime_check.numbers import compare
from qnnlint.target import Target, make_target
from tools import oracle
from tools.differential.runner import Sample, ask

LEAST_COSINE = 0.999
MENDED = "mended"
_NOISE = 2e-3  # two steps of fp16 at unit size
_FRESH_INPUTS = 1  # a seed other than the one that --fix verifies with


class Verdict(NamedTuple):
    outcome: str
    detail: str = ""


def run_forked(path: Path, feeds: Mapping[str, Any], target: Target | None) -> Answer:
    """Verifies through the oracle's forks, which start ten times faster than the product's own child processes."""
    backend = {"backend": "cpu"} if target is None else {"soc": target.soc, "ep_options": target.ep_options}
    verdict = oracle.ask(path, feeds=feeds, **backend)
    if verdict.outputs is None:
        return Answer(None, verdict.error or verdict.run_error)
    names = [output.name for output in onnx.load(path, load_external_data=False).graph.output]
    return Answer(dict(zip(names, verdict.outputs, strict=True)))


def confirm(original: Path, model: Path, target: Target, feeds: Mapping[str, Any] | None = None) -> Verdict:
    """Whether a model gives the original's results on the simulator and, unless it is that, runs wholly on HTP."""
    feeds = feeds or generate_inputs(load_graph(original, target.dims), _FRESH_INPUTS)
    real = oracle.ask(model, soc=target.soc, ep_options=target.ep_options, feeds=fitted([feeds], model)[0], timeout=900)
    if real.session != "ok":
        return Verdict("fails", real.error[-200:])
    if real.cpu_compute and model != original:
        return Verdict("falls back", " ".join(sorted({op_type for _, op_type in real.cpu_compute})))
    if len(real.partitions) > 1 and model != original:
        return Verdict("several partitions", " ".join(sorted({op_type for _, op_type in real.cpu})))
    expected = run_forked(original, feeds, None)
    if real.outputs is None or expected.outputs is None:
        return Verdict("does not run", (real.run_error or expected.problem)[-200:])
    cosines = []
    for (name, want), got in zip(expected.outputs.items(), real.outputs, strict=True):
        found = compare(name, want, got.reshape(want.shape) if got.size == want.size else got)
        if found.problem or found.nan or found.inf:
            return Verdict("inexact", f"{name}: {found.problem or 'NaN or Inf'}")
        # A result that is zero throughout has no direction, and so no cosine.
        vanishes = np.abs(want.astype(float)).max(initial=0) < _NOISE and (found.max_error or 0) < _NOISE
        cosines.append(1.0 if found.cosine is None or vanishes else found.cosine)
    return Verdict(MENDED if min(cosines) >= LEAST_COSINE else "inexact", f"cosine {min(cosines):.6f}")


def _fix(sample: Sample, folder: Path) -> tuple[Verdict, Result]:
    original, fixed = folder / f"{sample.name}.onnx", folder / f"{sample.name}.qnn.onnx"
    onnx.save(sample.model, original)
    target = make_target(soc=sample.soc, ep_options=sample.ep_options)
    sizes = {dim: 1 for x in load_graph(original).inputs for dim in x.shape or () if isinstance(dim, str)}
    target = replace(target, dims=sizes)
    result = fix_file(original, fixed, target, Settings(), unsafe=True, overwrite=True, run=run_forked)
    if result.fixes is None:
        return Verdict("error", result.errors[0].message), result
    verdict = confirm(original, fixed, target)
    if verdict.outcome == "inexact" and confirm(original, original, target).outcome == "inexact":
        return verdict._replace(outcome="inexact, as the original was"), result
    return verdict, result


def _explain(sample: Sample, verdict: Verdict, result: Result) -> None:
    print(f"{sample.name} ({sample.group}, soc {sample.soc}): {verdict.outcome}: {verdict.detail}")
    fixes = result.fixes or {"applied": [], "rolled_back": []}
    lines = [f"applied: {' '.join(fix['id'] for fix in fixes['applied'])}"] if fixes["applied"] else []
    lines += [f"rolled back {fix['id']}: {fix['reason']}" for fix in fixes["rolled_back"]]
    lines += [f"{finding.rule}: {finding.message}" for finding in result.findings if finding.severity != "note"]
    for line in lines[:6]:
        print(f"    {line[:220]}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.fix_rate", description=__doc__)
    parser.add_argument("--suite", choices=["graphs", "one-op"], default="graphs")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=200, help="models to draw; those with a fallback are fixed")
    parser.add_argument("--ops", nargs="+", default=[], help="as for tools.differential")
    parser.add_argument("--only", nargs="+", type=int, help="the numbers of the models to look at again")
    parser.add_argument("--cache", type=Path, help="folder that keeps the compiler's verdicts on the originals")
    parser.add_argument("--save", type=Path, help="folder that keeps the models, before and after")
    arguments = parser.parse_args()
    suite = importlib.import_module(f"tools.differential.{arguments.suite.replace('-', '_')}")
    outcomes: dict[str, Counter[str]] = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.save or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for number, sample in enumerate(suite.samples(arguments.seed, arguments.count, arguments.ops)):
            if (arguments.only and number not in arguments.only) or ask(sample, arguments.cache).outcome != "cpu":
                continue
            verdict, result = _fix(sample, folder)
            quantised = any(node.op_type == "QuantizeLinear" for node in sample.model.graph.node)
            kind = "quantised activations" if quantised else "float activations"
            for group in ("all", kind if result.target.chip.has_float else "on a chip without float"):
                outcomes[group][verdict.outcome] += 1
            if verdict.outcome != MENDED:
                _explain(sample, verdict, result)
    for group, tally in sorted(outcomes.items()):
        total = max(tally.total(), 1)
        placed = sum(n for outcome, n in tally.items() if outcome == MENDED or outcome.startswith("inexact"))
        print(f"{group}: {tally.total()} with a fallback; {placed} wholly on HTP ({placed / total:.1%});", end=" ")
        print(f"{tally[MENDED]} mended ({tally[MENDED] / total:.1%})")
        print("    " + "; ".join(f"{n} {outcome}" for outcome, n in tally.most_common() if outcome != MENDED))


if __name__ == "__main__":
    main()
