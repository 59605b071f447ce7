"""The float model that `--reference` names, on the CPU provider."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import onnx

from qnnlint.errors import QnnlintError
from qnnlint.model.adapt import adapt_like, counterpart
from qnnlint.model.load import load_graph
from qnnlint.model.model_file import open_model
from qnnlint.runtime_check.far_side.worker import SIMPLIFIED
from qnnlint.runtime_check.running import Job, Results, Runner
from qnnlint.runtime_check.staging import stage
from qnnlint.wording import listing

if TYPE_CHECKING:
    from qnnlint.model.graph import Array, Graph


class ReferenceFile(NamedTuple):
    model: Path | onnx.ModelProto
    graph: Graph
    names: dict[str, str]  # of its outputs, each with the name that the model has for it


def open_reference(path: str | Path, graph: Graph, dims: Mapping[str, int]) -> ReferenceFile:
    """Outputs that were renamed are matched by position."""
    try:
        file = adapt_like(open_model(path), graph, dims)
        model, own = file.whole(), load_graph(file, dims)
    except QnnlintError as error:
        raise QnnlintError(f"--reference {path}: {error}") from error
    offered = {tensor.name for tensor in graph.inputs}
    if missing := [tensor.name for tensor in own.inputs if tensor.name not in offered]:
        raise QnnlintError(f"--reference {path}: it needs inputs that the model does not have: {listing(missing)}")
    theirs, ours = ([tensor.name for tensor in each.outputs] for each in (own, graph))
    if not set(theirs).isdisjoint(ours) or file.assumed.cut_at:
        names = {counterpart(graph, x, theirs): x.name for x in graph.outputs if x.name not in theirs}
        return ReferenceFile(model, own, {name: ours for name, ours in names.items() if name})
    if len(theirs) != len(ours):
        raise QnnlintError(f"--reference {path}: none of its outputs ({listing(theirs)}) is an output of the model")
    return ReferenceFile(model, own, dict(zip(theirs, ours, strict=True)))


class Reference:
    def __init__(self, runner: Runner, file: ReferenceFile) -> None:
        self._runner = runner
        self._file = file
        self._staged = stage(runner, file.model, file.graph, {})

    def run(self, steps: Sequence[Mapping[str, Array]], state: Mapping[str, str]) -> Results:
        """Its outputs, under the model's names."""
        own_names = {ours: theirs for theirs, ours in self._file.names.items()}
        fed_back = {own_names.get(output, output): name for output, name in state.items()}
        feeds = self._runner.stage_feeds(map(self._fitted, steps))._replace(state=fed_back)
        run = self._runner.run(Job(self._staged, None, feeds, optimise=False))
        if run.stop is not None:
            raise QnnlintError(f"the CPU provider cannot run it: {run.stop.message}")
        return Results(self._runner, run, self._file.names)

    def _fitted(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        """A model that was converted to fp16, or whose indices were narrowed, takes other types than its original."""
        return {
            x.name: feeds[x.name].astype(x.dtype) if _widens(feeds[x.name], x.dtype) else feeds[x.name]
            for x in self._file.graph.inputs
        }

    @cached_property
    def forms(self) -> list[Graph]:
        """As it is, and as a quantiser's pre-processing leaves it, with each batch norm folded into its weights."""
        run = self._runner.run(Job(self._staged, None, simplify=True))
        if run.stop is not None or not run.files.get(SIMPLIFIED):
            return [self._file.graph]
        return [self._file.graph, load_graph(onnx.load_from_string(self._runner.host.read(run.file(SIMPLIFIED))))]


def _widens(values: Array, dtype: str) -> bool:
    return (
        dtype in ("float32", "float64")
        if values.dtype.kind == "f"
        else (values.dtype.name, dtype) == ("int32", "int64")
    )
