"""Holds the target's outputs against the CPU provider's, and both against a float reference."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from qnnlint.errors import QnnlintError
from qnnlint.model.load import load_graph
from qnnlint.model.model_file import open_model
from qnnlint.runtime_check.numbers import Judge, compare
from qnnlint.runtime_check.observations import OutputCheck
from qnnlint.runtime_check.running import Job, Runner
from qnnlint.runtime_check.staging import stage
from qnnlint.wording import listing

if TYPE_CHECKING:
    import onnx

    from qnnlint.model.graph import Array, Graph

    Arrays = Mapping[str, Array]


class Reference(NamedTuple):
    model: Path | onnx.ModelProto
    graph: Graph


def open_reference(path: str | Path, graph: Graph, dims: Mapping[str, int]) -> Reference:
    try:
        file = open_model(path)
        reference = Reference(file.whole(), load_graph(file, dims))
    except QnnlintError as error:
        raise QnnlintError(f"--reference {path}: {error}") from error
    offered = {tensor.name for tensor in graph.inputs}
    if missing := [tensor.name for tensor in reference.graph.inputs if tensor.name not in offered]:
        raise QnnlintError(f"--reference {path}: it needs inputs that the model does not have: {listing(missing)}")
    return reference


def run_reference(runner: Runner, reference: Reference, feeds: Arrays, names: list[str]) -> dict[str, Array]:
    """The reference's outputs, under the model's `names`. Outputs that were renamed are matched by position."""
    own = {}
    for tensor in reference.graph.inputs:
        value = feeds[tensor.name]
        widens = value.dtype.kind == "f" and tensor.dtype in ("float32", "float64")  # for a model converted to fp16
        own[tensor.name] = value.astype(tensor.dtype) if widens else value
    model = stage(runner, reference.model, reference.graph, {})
    run = runner.run(Job(model, None, runner.stage_feeds(own), optimise=False))
    if run.stop is not None:
        raise QnnlintError(f"the CPU provider cannot run it: {run.stop.message}")
    if not run.outputs.keys().isdisjoint(names):
        return run.outputs
    if len(run.outputs) != len(names):
        raise QnnlintError(f"none of its outputs ({listing(run.outputs)}) is an output of the model")
    return dict(zip(names, run.outputs.values(), strict=True))


def check_outputs(judge: Judge, actual: Arrays, expected: Arrays, reference: Arrays) -> list[OutputCheck]:
    checks = []
    for name, value in actual.items():
        if name not in expected or judge.is_random(name):
            continue
        check = OutputCheck(*judge.weigh(name, expected[name], value))
        if name in reference:
            loss = compare(name, reference[name], expected[name])
            total = compare(name, reference[name], value)
            check = check._replace(quantisation=loss, total=total, quantisation_fault=judge.fault(loss))
        checks.append(check)
    return checks
