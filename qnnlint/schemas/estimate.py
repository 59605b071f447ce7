"""The `estimate` object of a result: what the HTP compiler expects a run to cost. No device is involved."""

from typing_extensions import TypedDict


class LatencyFigures(TypedDict):
    """An estimate in a few numbers. They cover the NPU's part of the model only."""

    latency_ms: float | None
    """Null without a calibration for the chip, and when there are no cycles."""
    low_ms: float | None
    high_ms: float | None
    """At least nine in ten published times lay between `low_ms` and this."""
    cycles: int | None
    """On the stand-in chip. They repeat exactly. Null when the compiler gave none."""
    spill_bytes: int | None
    """Written from VTCM to main memory on each run, for want of room."""
    context_bytes: int | None
    """The size of the context binary. A partition's is its weights and an even part of the rest."""


class PartitionEstimate(LatencyFigures):
    """One partition's figures."""

    nodes: int
    first_node: str
    """The first of the model's own nodes in it; empty when the runtime made them all."""


class NodeShare(TypedDict):
    """The part of the NPU's time that is charged to one node, or to several that the compiler fused."""

    nodes: list[str]
    """The model's own nodes, the one that does most work first. None when the runtime added the work."""
    op_type: str
    module: str
    share: float
    """From 0 to 1."""


class ModuleShare(TypedDict):
    """The part of the NPU's time that is charged to a module of the source code."""

    module: str
    """A `*` stands for the number of a repeated layer, and `(top level)` for what lies in no module."""
    occurrences: int
    share: float


class CpuPart(TypedDict):
    """What runs outside the NPU, and so is not in the estimate."""

    nodes: int
    compute: float
    """A rough count of their arithmetic operations. It is 0 when they only quantise inputs and dequantise outputs."""
    crossings: int
    """Tensors that are copied between the CPU and a partition on every run."""
    crossing_bytes: int
    measured_ms: float | None
    """The nodes' time on the machine that ran qnnlint, with generated inputs. Null when they could not be run."""


class EarlierEstimate(LatencyFigures):
    """The figures of an earlier form of the model."""

    cpu: CpuPart | None


class EstimateReport(LatencyFigures):
    """The compiler's estimate for a stand-in chip, scaled by the times that Qualcomm published for the target's."""

    calibrated: bool
    complete: bool
    """Whether it covers every node: none is left to the CPU."""
    evidence: str
    """Where the figures come from, in words; or why there are none."""
    stand_in_soc: int | None
    """The `soc_model` that was compiled for."""
    runtime: str | None
    """The release of onnxruntime-qnn that compiled."""
    budget_ms: float | None
    partitions: list[PartitionEstimate]
    cpu: CpuPart | None
    """Null when no node is left to the CPU, and when there is no telling."""
    modules: list[ModuleShare]
    """The costliest first. Empty when the exporter recorded no modules."""
    nodes: list[NodeShare]
    """The costliest first. A node is in at most one entry, and the shares add up to 1. Work that the compiler hides
    behind other work counts for nothing."""
    before: EarlierEstimate | None
    """With --compare the older model's figures, and with --fix the original's."""
    notes: list[str]
