"""What the runtime was seen to do."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from qnnlint.model.graph import Node, Tensor
    from qnnlint.ort.verdict import Failure
    from qnnlint.runtime_check.accuracy import Accuracy
    from qnnlint.schemas.runtime import Device, ObservedPlacement, Outcome, RuntimeReport

GENERATED = "generated"  # the source of an input that the user did not give
AWKWARD = "generated, with awkward values"  # the name of the second generated sample


class Stop(NamedTuple):
    """Why the runtime got no further."""

    outcome: Outcome
    phase: str | None
    message: str
    signal: str | None = None
    log: tuple[str, ...] = ()  # the native lines that matter


class Timings(NamedTuple):
    """Milliseconds. What was not reached is None."""

    create_ms: float | None = None
    first_run_ms: float | None = None
    warm_up_runs: int = 0
    warm_up_ms: float | None = None
    runs: int = 0
    p50_ms: float | None = None
    p90_ms: float | None = None
    mean_ms: float | None = None
    peak_memory_bytes: int | None = None


class Memhandle(NamedTuple):
    """The first sample run again, with its inputs and outputs in the provider's shared memory."""

    bound: tuple[str, ...] = ()
    timings: Timings | None = None
    reason: str | None = None  # why there are no timings


class Comparison(NamedTuple):
    """One output against what it should be. The figures cover the elements that are finite on both sides."""

    name: str
    cosine: float | None = None  # None when the two cannot be compared
    max_error: float | None = None
    mean_error: float | None = None
    relative_error: float | None = None  # the length of the difference over the length of what was expected
    nan: int = 0  # elements that are NaN and should not be
    inf: int = 0  # likewise, infinite
    mismatched: float | None = None  # for integers, booleans and text: the share of elements that differ
    problem: str = ""  # a difference in shape, type or finiteness that no figure shows


class OutputCheck(NamedTuple):
    backend: Comparison  # the target against the CPU provider, on the same model
    fault: str  # how the target is wrong; empty when it is right
    quantisation: Comparison | None = None  # this model against the reference, both on the CPU provider
    total: Comparison | None = None  # the target against the reference
    quantisation_fault: str = ""


class SeenPlacement(NamedTuple):
    """In terms of the model's own nodes. A node in neither table was optimised away, or could not be traced."""

    partitions: int
    qnn_nodes: dict[Node, int]  # with the index of the partition
    cpu_nodes: dict[Node, str]  # with the provider's reason


class Difference(NamedTuple):
    node: Node
    predicted: str  # `cpu`, `qnn` or `removed`
    actual: str
    reason: str  # of whichever side says `cpu`


class Culprit(NamedTuple):
    """The nodes that make the runtime stop."""

    nodes: tuple[Node, ...]
    found_by: Literal["runtime", "bisection"]
    minimal: bool = False  # no single node can be left out
    trials: int = 0
    seconds: float = 0.0


class Divergence(NamedTuple):
    """The node whose own error does most harm to the outputs."""

    node: Node
    tensor: Tensor
    fault: str
    exact: bool  # always; a search that runs out of time names no node
    trials: int
    seconds: float


class NodeCost(NamedTuple):
    nodes: tuple[str, ...]  # the model's nodes behind a QNN op; none when the runtime added it
    op_type: str
    cost: float
    unit: str
    share: float


class Profile(NamedTuple):
    level: str
    events: dict[str, str]  # whole-graph figures, with their units
    costliest: tuple[NodeCost, ...]


class Artefact(NamedTuple):
    kind: str  # repro, repro-inputs, context, dlc or profile
    path: str
    bytes: int


@dataclass(eq=False)
class Observations:
    timeout: float
    stop: Stop | None = None
    device: Device | None = None
    host: str | None = None  # with --remote
    provider: str | None = None  # where the QNN provider came from
    versions: dict[str, str] = field(default_factory=dict)
    blameless: bool = False  # the stop says nothing of the model: the inputs are at fault
    placement: SeenPlacement | None = None
    differences: list[Difference] = field(default_factory=list)
    predicted_partitions: int | None = None  # None when the prediction had unknown nodes
    refuted: list[Failure] = field(default_factory=list)  # predicted, and did not happen
    timings: Timings | None = None
    cpu_timings: Timings | None = None
    memhandle: Memhandle | None = None
    latency_budget_ms: float | None = None
    inputs: dict[str, str] = field(default_factory=dict)  # where each one's values came from
    outputs: list[OutputCheck] = field(default_factory=list)
    searched: bool = False  # for the nodes behind the stop
    culprit: Culprit | None = None
    divergence: Divergence | None = None
    accuracy: Accuracy | None = None
    repro_cosine: float | None = None  # the --min-cosine under which the saved repro's output counts as wrong
    profile: Profile | None = None
    artefacts: list[Artefact] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # what could not be checked

    @property
    def outcome(self) -> Outcome:
        return self.stop.outcome if self.stop else "ok"

    def to_json(self) -> RuntimeReport:
        """The report's `runtime` object."""
        stop = self.stop or Stop("ok", None, "")
        return {
            "outcome": stop.outcome,
            "phase": stop.phase,
            "device": self.device,
            "host": self.host,
            "provider": self.provider,
            "versions": dict(self.versions),
            "timeout_s": self.timeout,
            "message": stop.message or None,
            "signal": stop.signal,
            "log": list(stop.log),
            "placement": self._placement_json(),
            "timings": _plain(self.timings),
            "cpu_timings": _plain(self.cpu_timings),
            "memhandle": _plain(self.memhandle),
            "latency_budget_ms": self.latency_budget_ms,
            "inputs": dict(self.inputs),
            "outputs": [_output_json(output) for output in self.outputs],
            "culprit": _plain(self.culprit),
            "divergence": _plain(self.divergence),
            "profile": _plain(self.profile),
            "artefacts": _plain(self.artefacts),
            "notes": list(self.notes),
        }

    def _placement_json(self) -> ObservedPlacement | None:
        if self.placement is None:
            return None
        return {
            "partitions": self.placement.partitions,
            "qnn_nodes": len(self.placement.qnn_nodes),
            "cpu_nodes": [
                {"name": node.name, "op_type": node.op_type, "reason": reason}
                for node, reason in self.placement.cpu_nodes.items()
            ],
            "differences": _plain(self.differences),
            "predicted_partitions": self.predicted_partitions,
        }


def _output_json(output: OutputCheck) -> Any:
    parts = _plain(output)
    return {**parts.pop("backend"), **parts}


def _plain(value: Any) -> Any:
    """Records become objects, and nodes and tensors their names."""
    if hasattr(value, "_asdict"):
        return {key: _plain(item) for key, item in value._asdict().items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return getattr(value, "name", value)
