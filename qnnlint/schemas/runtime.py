"""The `runtime` object of a result: what `--runtime-check` saw."""

from typing import Literal

from typing_extensions import TypedDict

Outcome = Literal["ok", "failed", "crashed", "timeout", "unavailable", "skipped"]
Device = Literal["npu", "gpu", "simulator"]


class ObservedCpuNode(TypedDict):
    """A node that the runtime left on the CPU, with the provider's reason."""

    name: str
    op_type: str
    reason: str


class Misprediction(TypedDict):
    """A node that did not run where qnnlint had predicted: on `cpu`, on `qnn`, or `removed`."""

    node: str
    predicted: str
    actual: str
    reason: str
    """The reason of whichever side says `cpu`."""


class ObservedPlacement(TypedDict):
    """Where the runtime put the model's own nodes."""

    partitions: int
    qnn_nodes: int
    cpu_nodes: list[ObservedCpuNode]
    differences: list[Misprediction]
    predicted_partitions: int | None
    """Null when the prediction had unknown nodes."""


class RunTimings(TypedDict):
    """Times in milliseconds. What was not reached is null."""

    create_ms: float | None
    first_run_ms: float | None
    warm_up_runs: int
    warm_up_ms: float | None
    runs: int
    p50_ms: float | None
    p90_ms: float | None
    mean_ms: float | None
    peak_memory_bytes: int | None


class MemhandleRuns(TypedDict):
    """The timed runs again, with the inputs and outputs bound to buffers from the provider's shared allocator."""

    bound: list[str]
    """The inputs and outputs that lay in shared memory; none where there is no such allocator."""
    timings: RunTimings | None
    reason: str | None
    """Why there are no timings."""


class OutputDifference(TypedDict):
    """One output against what it should be. The figures cover the elements that are finite on both sides."""

    name: str
    cosine: float | None
    """Null when the two cannot be compared."""
    max_error: float | None
    mean_error: float | None
    relative_error: float | None
    """The length of the difference over the length of what was expected."""
    nan: int
    """Elements that are NaN and should not be."""
    inf: int
    """Elements that are infinite and should not be."""
    mismatched: float | None
    """For integers, booleans and text: the share of elements that differ."""
    problem: str
    """A difference in shape, type or finiteness that no figure shows."""


class CheckedOutput(OutputDifference):
    """One output on the target against the same model's on the CPU provider."""

    fault: str
    """How the target is wrong; empty when it is right."""
    quantisation: OutputDifference | None
    """With --reference: this model against the reference, both on the CPU provider."""
    total: OutputDifference | None
    """With --reference: the target against the reference."""
    quantisation_fault: str


class CulpritNodes(TypedDict):
    """The nodes that make the runtime stop."""

    nodes: list[str]
    found_by: Literal["runtime", "bisection"]
    minimal: bool
    """No single node can be left out."""
    trials: int
    seconds: float


class FirstWrongNode(TypedDict):
    """The node whose own error does most harm to the outputs."""

    node: str
    tensor: str
    fault: str
    exact: bool
    """Always true: a search that runs out of time names no node."""
    trials: int
    seconds: float


class ProfiledOp(TypedDict):
    """What one QNN op cost in the profiled run."""

    nodes: list[str]
    """The model's nodes behind it; none when the runtime added it."""
    op_type: str
    cost: float
    unit: str
    share: float


class RunProfile(TypedDict):
    """What --profile measured. On the simulator the figures vary fivefold between runs, and say nothing of a device."""

    level: str
    events: dict[str, str]
    """Figures for the whole graph, with their units."""
    costliest: list[ProfiledOp]


class SavedFile(TypedDict):
    """A file that the runtime check was asked to write."""

    kind: str
    """`repro`, `context`, `dlc` or `profile`."""
    path: str
    bytes: int


class RuntimeReport(TypedDict):
    """What the real runtime was seen to do."""

    outcome: Outcome
    phase: str | None
    """The phase in which the runtime stopped."""
    device: Device | None
    host: str | None
    """With --remote."""
    provider: str | None
    """Where the QNN provider came from: `plugin`, `built-in`, `windows-ml` or `library`."""
    versions: dict[str, str]
    """The release of each package that ran."""
    timeout_s: float
    message: str | None
    """Why the runtime stopped."""
    signal: str | None
    log: list[str]
    """The lines of the native log that explain the stop."""
    placement: ObservedPlacement | None
    timings: RunTimings | None
    cpu_timings: RunTimings | None
    memhandle: MemhandleRuns | None
    """With --memhandle. `timings` are always those of ordinary buffers."""
    latency_budget_ms: float | None
    inputs: dict[str, str]
    """Where the values of each input came from."""
    outputs: list[CheckedOutput]
    culprit: CulpritNodes | None
    divergence: FirstWrongNode | None
    profile: RunProfile | None
    artefacts: list[SavedFile]
    notes: list[str]
