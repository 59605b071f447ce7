"""From a placed model to the report's `estimate` object."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING, NamedTuple

from qnnlint.errors import QnnlintError
from qnnlint.placement.predict import place
from qnnlint.runtime_check.estimate.calibration import Calibration, calibrated_release, calibration_for, precision_mix
from qnnlint.runtime_check.estimate.compilation import Compilation, compile_staged, local_runner
from qnnlint.runtime_check.estimate.cpu_part import time_on_cpu
from qnnlint.runtime_check.estimate.shares import module_shares, node_shares, outliers
from qnnlint.runtime_check.estimate.stand_in import MODE, inflates_cycles, stand_in_for
from qnnlint.runtime_check.node_map import NodeMap
from qnnlint.runtime_check.staging import stage
from qnnlint.wording import count, listing

if TYPE_CHECKING:
    from qnnlint.model.graph import Graph, Node
    from qnnlint.model.model_file import ModelFile
    from qnnlint.placement.placement import Placement
    from qnnlint.runtime_check.settings import RuntimeSettings
    from qnnlint.schemas.estimate import CpuPart, EarlierEstimate, EstimateReport, LatencyFigures, PartitionEstimate
    from qnnlint.target import Target

_NO_FIGURES: LatencyFigures = {
    "latency_ms": None,
    "low_ms": None,
    "high_ms": None,
    "cycles": None,
    "spill_bytes": None,
    "context_bytes": None,
}


class Estimate(NamedTuple):
    report: EstimateReport
    failed: bool = False  # there should have been figures, and there are none


def earlier_figures(report: EstimateReport) -> EarlierEstimate:
    """An estimate as a later model's `before`."""
    return {
        "latency_ms": report["latency_ms"],
        "low_ms": report["low_ms"],
        "high_ms": report["high_ms"],
        "cycles": report["cycles"],
        "spill_bytes": report["spill_bytes"],
        "context_bytes": report["context_bytes"],
        "cpu": report["cpu"],
    }


class Estimator:
    """Estimates one model for any number of targets. Chips that share a stand-in share its compilation."""

    def __init__(self, settings: RuntimeSettings, progress: Callable[[str], None], *, by_node: bool = True) -> None:
        self._settings = settings
        self._progress = progress
        self._by_node = by_node
        self._compilations: dict[str, Compilation | str] = {}  # or why there is none
        self._cpu_times: dict[tuple[str, ...], float | None] = {}

    def estimate(self, file: ModelFile, graph: Graph, target: Target, placement: Placement) -> Estimate:
        if reason := _why_none(graph, target, placement):
            return Estimate(_without_figures(reason))
        try:
            if not placement.partitions:
                cpu = self._cpu_part(graph, placement, placement.cpu_nodes)
                return Estimate(_without_figures("no node runs on the NPU", cpu))
            return Estimate(self._report(file, graph, target, placement))
        except QnnlintError as error:
            return Estimate(_without_figures(str(error)), failed=True)

    def _report(self, file: ModelFile, graph: Graph, target: Target, placement: Placement) -> EstimateReport:
        stand_in = stand_in_for(target)
        if moved := placement.cpu_nodes.keys() ^ place(graph, stand_in).cpu_nodes.keys():
            kinds = listing(sorted({node.op_type for node in moved}), most=3)
            raise QnnlintError(
                f"the stand-in chip {stand_in.chip.part} would place {count(len(moved), 'node')} ({kinds}) "
                f"otherwise than {target.chip.part} does"
            )
        compilation = self._compile(file, graph, target, stand_in)
        node_map = NodeMap(graph, placement, compilation.facts)
        seen = node_map.placement() if "assignment" in compilation.facts else placement
        cpu = self._cpu_part(graph, placement, seen.cpu_nodes)
        if not compilation.partitions:
            return _without_figures("no node runs on the NPU", cpu)

        calibration = calibration_for(target.chip)
        members: list[list[Node]] = [[] for _ in compilation.partitions]
        for node in graph.walk():
            if seen.qnn_nodes.get(node, len(members)) < len(members):
                members[seen.qnn_nodes[node]].append(node)
        mix = precision_mix(placement)
        partitions: list[PartitionEstimate] = [
            {
                **_times(calibration and calibration.latency_ms(each.cycles, mix), calibration),
                "cycles": each.cycles,
                "spill_bytes": each.spill_bytes,
                "context_bytes": each.context_bytes,
                "nodes": len(nodes),
                "first_node": next((node.name for node in nodes if not node.is_qdq), ""),
            }
            for each, nodes in zip(compilation.partitions, members, strict=True)
        ]
        ops = [op for each in compilation.partitions for op in each.ops]
        has_schedules = all(each.ops for each in compilation.partitions)
        shares = node_shares(ops, graph, placement, node_map) if has_schedules else []
        doubts = [
            f"{entry['nodes'][0]} is given far more cycles than its size explains; only a device can tell whether it "
            "is that slow, so the range may not hold"
            for entry in outliers(shares, compilation.cycles, graph, placement)
        ]
        return {
            **_times(calibration and calibration.latency_ms(compilation.cycles, mix, len(partitions)), calibration),
            "cycles": compilation.cycles,
            "spill_bytes": compilation.spill_bytes,
            "context_bytes": compilation.context_bytes,
            "calibrated": calibration is not None,
            "complete": cpu is None,
            "evidence": _evidence(target, stand_in, calibration),
            "stand_in_soc": stand_in.soc,
            "runtime": compilation.release,
            "budget_ms": None,
            "partitions": partitions,
            "cpu": cpu,
            "modules": module_shares(shares),
            "nodes": shares,
            "before": None,
            "notes": [*_notes(target, compilation, calibration), *doubts],
        }

    def _compile(self, file: ModelFile, graph: Graph, target: Target, stand_in: Target) -> Compilation:
        key = repr(stand_in)
        if key not in self._compilations:
            self._progress(f"estimate: compiling for {stand_in.chip.part}")
            try:
                with local_runner(self._settings) as runner:
                    model = stage(runner, file.whole(), graph, target.dims)
                    self._compilations[key] = compile_staged(runner, model, target, by_op=self._by_node)
            except QnnlintError as error:
                self._compilations[key] = str(error)
        if isinstance(compilation := self._compilations[key], str):
            raise QnnlintError(compilation)
        return compilation

    def _cpu_part(self, graph: Graph, placement: Placement, nodes: Collection[Node]) -> CpuPart | None:
        if not nodes:
            return None
        key = tuple(node.name for node in nodes)
        if key not in self._cpu_times:
            self._progress("estimate: timing the nodes on the CPU")
            self._cpu_times[key] = time_on_cpu(graph, nodes, self._settings)
        return {
            "nodes": len(nodes),
            "compute": sum(placement.compute.get(node, 0.0) for node in nodes if not node.is_qdq),
            "crossings": len(placement.crossings),
            "crossing_bytes": sum(crossing.tensor.nbytes or 0 for crossing in placement.crossings),
            "measured_ms": self._cpu_times[key],
        }


def _why_none(graph: Graph, target: Target, placement: Placement) -> str:
    if target.is_gpu:
        return "the GPU's backend gives none"
    if graph.nodes_of("EPContext"):
        return "the model is already compiled; estimate the one that it was compiled from"
    return "session creation fails" if placement.session == "fails" else ""


def _without_figures(reason: str, cpu: CpuPart | None = None) -> EstimateReport:
    return {
        **_NO_FIGURES,
        "calibrated": False,
        "complete": False,
        "evidence": reason,
        "stand_in_soc": None,
        "runtime": None,
        "budget_ms": None,
        "partitions": [],
        "cpu": cpu,
        "modules": [],
        "nodes": [],
        "before": None,
        "notes": [],
    }


def _times(milliseconds: float | None, calibration: Calibration | None) -> LatencyFigures:
    if milliseconds is None or calibration is None:
        return _NO_FIGURES
    low, middle, high = (float(f"{milliseconds * calibration.spread**power:.4g}") for power in (-1, 0, 1))
    return {**_NO_FIGURES, "latency_ms": middle, "low_ms": low, "high_ms": high}


def _evidence(target: Target, stand_in: Target, calibration: Calibration | None) -> str:
    chip = stand_in.chip.part if stand_in.chip == target.chip else f"the stand-in chip {stand_in.chip.part}"
    if calibration is None:
        return f"the compiler's estimate for {chip}; {target.chip.part} has no calibration, so there are cycles only"
    return (
        f"the compiler's estimate for {chip}, scaled by the times that Qualcomm published for the "
        f"{calibration.device}; no device was used"
    )


def _notes(target: Target, compilation: Compilation, calibration: Calibration | None) -> Iterator[str]:
    if compilation.release not in (None, target.runtime):
        yield f"onnxruntime-qnn {compilation.release} compiled it, and the target has {target.runtime}"
    if calibration is not None and compilation.release != calibrated_release():
        yield f"the calibration is of onnxruntime-qnn {calibrated_release()}, whose cycles may differ"
    if inflates_cycles(target):
        yield f"it is for {MODE}=0, since the compiler's estimates in mode 1 are far too high"
    if (mode := target.option("htp_performance_mode")) not in (None, "burst") and calibration is not None:
        yield f"the published times are for htp_performance_mode=burst, and {mode} may be slower"
    if uncosted := sum(each.uncosted_ops for each in compilation.partitions):
        yield f"the compiler has no figure for {count(uncosted, 'kernel')} and counts them as free, so it may be low"
