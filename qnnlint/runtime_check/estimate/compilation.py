"""Compiles a model for the stand-in chip in a guarded child, and reads the figures that the compiler writes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from qnnlint.errors import QnnlintError
from qnnlint.model.adapt import adapt
from qnnlint.model.load import load_graph
from qnnlint.model.model_file import open_model
from qnnlint.qnn.context_binary.binary import describe_file
from qnnlint.runtime_check.estimate.schedule import OpCost, read_schedules
from qnnlint.runtime_check.estimate.stand_in import stand_in_for
from qnnlint.runtime_check.host import connect
from qnnlint.runtime_check.running import Job, Run, Runner, StagedModel
from qnnlint.runtime_check.session_options import CONTEXT_ENABLE, CONTEXT_PATH, Options
from qnnlint.runtime_check.settings import RuntimeSettings
from qnnlint.runtime_check.staging import stage

if TYPE_CHECKING:
    import onnx

    from qnnlint.target import Target

_PROFILE, _PROFILE_LOG, _SCHEMATIC = "estimate.csv", "estimate_qnn.log", "_schematic.bin"
_CONTEXT, _BINARY = "estimate.onnx", "estimate_qnn.bin"
_CYCLES, _SPILL = "Simulated (Accelerator exec cycles)", "Intermediate Spill"
_UNCOSTED = "Missing Ops (Number of Ops with no Costs associated)"
_NEGATIVE = 1 << 63  # the profile prints cycles unsigned
_FIGURE = re.compile(r"^\d+,BACKEND,(\d+),\w+,BACKEND,SUB-EVENT,([^,\r\n]*)", re.MULTILINE)
_FINALISED = re.compile(r"^(?=\d+,FINALIZE,)", re.MULTILINE)


class CompiledPartition(NamedTuple):
    cycles: int
    spill_bytes: int
    context_bytes: int  # its weights, and an even part of the rest of the binary
    uncosted_ops: int  # kernels that the compiler counts as free, for want of a figure
    ops: tuple[OpCost, ...] = ()  # with `by_op`


class Compilation(NamedTuple):
    """The compiler's figures for the NPU's part of a model. There are no partitions when it all runs on the CPU."""

    partitions: tuple[CompiledPartition, ...]
    context_bytes: int
    release: str | None  # of onnxruntime-qnn; a provider that is built into ONNX Runtime gives none
    facts: Mapping[str, Any]  # the worker's, from which `NodeMap` traces ops to the model's nodes

    @property
    def cycles(self) -> int:
        return sum(partition.cycles for partition in self.partitions)

    @property
    def spill_bytes(self) -> int:
        return sum(partition.spill_bytes for partition in self.partitions)


def compile_model(
    model: Path | onnx.ModelProto, target: Target, settings: RuntimeSettings | None = None, *, by_op: bool = False
) -> Compilation:
    """The compiler's estimate of a model. Raises `QnnlintError` when it gives none."""
    file, target = adapt(open_model(model), target)
    graph = load_graph(file, target.dims)
    with local_runner(settings or RuntimeSettings()) as runner:
        return compile_staged(runner, stage(runner, file.whole(), graph, target.dims), target, by_op=by_op)


@contextmanager
def local_runner(settings: RuntimeSettings) -> Iterator[Runner]:
    """A device compiles only for its own chip, so `--remote` does not apply."""
    if settings.remote is not None:
        settings = RuntimeSettings(timeout=settings.timeout, seed=settings.seed)
    with connect(settings) as host:
        yield Runner(host, settings)


def compile_staged(
    runner: Runner, model: StagedModel, target: Target, *, by_op: bool, progress: Callable[[str], None] | None = None
) -> Compilation:
    """Like `compile_model`, for a runner on this machine. With `by_op` each partition's cycles are split by op."""
    stand_in = stand_in_for(target)
    provider = {"soc_model": str(stand_in.soc), "profiling_file_path": _PROFILE}
    provider["profiling_level"] = "optrace" if by_op else "basic"
    session = {CONTEXT_ENABLE: "1", CONTEXT_PATH: _CONTEXT, "ep.context_embed_mode": "0"}
    job = Job(model, stand_in, extra=Options(provider, session), trace=True, dump=by_op)
    run = runner.run(job, progress)
    if by_op and run.stop is not None and run.stop.outcome == "crashed":  # as the provider's dumps do on some models
        run = runner.run(job._replace(dump=False), progress)
    try:
        if run.stop is not None:
            raise QnnlintError(_complaint(run, stand_in))
        return _read(run, Path(runner.host.path(run.file(""))))
    finally:
        runner.host.remove(run.folder)


def _complaint(run: Run, stand_in: Target) -> str:
    assert run.stop is not None
    if "missing" in run.facts:
        return f"{run.stop.message}; install the extra qnnlint[runtime]"
    if run.stop.outcome == "unavailable":
        return run.stop.message
    hint = "; raise --timeout" if run.stop.outcome == "timeout" else ""
    return f"the model does not compile for the stand-in chip {stand_in.chip.part}: {run.stop.message}{hint}"


def _read(run: Run, folder: Path) -> Compilation:
    release = run.facts["versions"].get("onnxruntime-qnn")
    if _BINARY not in run.files:
        return Compilation((), 0, release, run.facts)
    profile = (folder / _PROFILE).read_text(errors="replace") if _PROFILE in run.files else ""
    blocks = _FINALISED.split(profile)[1:]
    kept = list(_unrepeated(blocks))
    figures = [{label: int(amount) for amount, label in _FIGURE.findall(blocks[position])} for position in kept]
    graphs = sorted(describe_file(folder / _BINARY).graphs, key=lambda graph: _partition_number(graph.name))
    if not figures or not all(_CYCLES in each for each in figures) or len(graphs) not in (0, len(figures)):
        provider = f"onnxruntime-qnn {release}" if release else "this provider"
        raise QnnlintError(f"{provider} gives no estimate on this machine; use x86-64 Linux")
    if any(each[_CYCLES] >= _NEGATIVE for each in figures):
        raise QnnlintError("the compiler's count of cycles overflows, as it can on a float Conv with a large dilation")

    weights = [graph.weight_bytes or 0 for graph in graphs] or [0] * len(figures)
    rest = (run.files[_BINARY] - sum(weights)) // len(figures)
    partitions = [
        CompiledPartition(each[_CYCLES], each.get(_SPILL, 0), own + rest, each.get(_UNCOSTED, 0))
        for each, own in zip(figures, weights, strict=True)
    ]
    names = sorted((name.removesuffix(_SCHEMATIC) for name in run.files if _SCHEMATIC in name), key=_partition_number)
    if len(names) == len(kept) and _PROFILE_LOG in run.files:
        schematics = {position: folder / f"{name}{_SCHEMATIC}" for position, name in zip(kept, names, strict=True)}
        schedules = read_schedules(folder / _PROFILE_LOG, schematics)
        partitions = [each._replace(ops=schedules.get(at, ())) for each, at in zip(partitions, kept, strict=True)]
    return Compilation(tuple(partitions), run.files[_BINARY], release, run.facts)


def _unrepeated(blocks: list[str]) -> Iterator[int]:
    """The provider writes a partition's figures once more as it starts on the next partition."""
    position = 0
    while position < len(blocks):
        yield position
        position += 2 if blocks[position : position + 2] == [blocks[position]] * 2 else 1


def _partition_number(graph_name: str) -> int:
    number = graph_name.rpartition("_")[2]
    return int(number) if number.isdigit() else 0
