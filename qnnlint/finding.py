"""What a lint returns.

The JSON report holds each field of a `Result`, at any depth, unless it is marked `NOT_IN_JSON`. The report's schema is
generated from these types and their docstrings.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from qnnlint.evidence import Evidence, Severity
from qnnlint.target import GPU, HTP, Target

if TYPE_CHECKING:
    from qnnlint.analysis.memory import Memory
    from qnnlint.placement.placement import Placement, Session
    from qnnlint.schemas.accuracy import AccuracyReport
    from qnnlint.schemas.bundle import BundleReport, StageReport
    from qnnlint.schemas.comparison import ComparisonReport
    from qnnlint.schemas.estimate import EstimateReport
    from qnnlint.schemas.fixes import FixReport
    from qnnlint.schemas.runtime import RuntimeReport

NOT_IN_JSON = {"json": False}
MANY_PARTITIONS = 4  # from here on, the cuts matter more than the share of compute


@dataclass(frozen=True)
class Example:
    """A model in ONNX's text syntax. It is documentation and a test at once."""

    title: str
    model: str  # without a `<...>` header it gets IR version 10, opset 21 and com.microsoft
    flags: str = ""  # as typed after `qnnlint model.onnx`
    files: Mapping[str, str] = field(default_factory=dict)  # text files that lie beside the model


@dataclass(frozen=True)
class RuleInfo:
    """A rule's identity and documentation. The prose is Markdown."""

    id: str
    severity: Severity  # the worst that the rule reports
    evidence: Evidence
    summary: str  # one line, lower case, no full stop
    what: str
    why: str
    remedy: str
    proof: str  # the evidence in words: what was observed, with which release, and what was not
    bad: tuple[Example, ...]
    good: tuple[Example, ...]
    targets: tuple[str, ...] = (HTP, GPU)
    default: bool = True  # False: runs only when selected
    since: str = "0.1.0"
    # The permanent id of each kind of finding, with a summary. A rule with one kind needs none: its own id serves.
    causes: Mapping[str, str] = field(default_factory=dict)

    @property
    def needs_runtime(self) -> bool:
        """Whether the rule speaks only with `--runtime-check`, or with `--estimate` if `uses_estimate`."""
        flags = [example.flags for example in self.bad]
        return bool(flags) and all("--runtime-check" in each or "--estimate" in each for each in flags)

    @property
    def uses_estimate(self) -> bool:
        """Whether the rule has anything to say of `--estimate`."""
        return any("--estimate" in example.flags for example in self.bad)

    @property
    def needs_reference(self) -> bool:
        """Whether the rule speaks only with `--reference`."""
        return bool(self.bad) and all("--reference" in example.flags for example in self.bad)


@dataclass(frozen=True)
class Fix:
    """What can be done about a finding."""

    safety: Literal["safe", "unsafe"]
    description: str
    automatic: bool = field(default=False, compare=False)
    """Whether `--fix` applies it. It does not where a plug-in describes a fix but offers no rewrite."""


@dataclass(frozen=True)
class Source:
    """A line of the user's own code, relative to the repository."""

    path: str
    line: int
    text: str = field(default="", metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class Cost:
    """What the CPU nodes of a finding cost on every run."""

    compute_share: float
    crossing_bytes: int


@dataclass(frozen=True)
class Finding:
    """One thing that a rule has to say about a model."""

    rule: str
    severity: Severity
    evidence: Evidence
    message: str
    help: str
    nodes: tuple[str, ...]
    """The node at fault first, then every node that it affects."""
    tensors: tuple[str, ...]
    fingerprint: str
    """Stays the same when the model is retrained or exported again."""
    module: str | None = None
    source: Source | None = None
    fix: Fix | None = None
    details: tuple[str, ...] = ()
    occurrences: int = 1
    """How many places `module` stands for, when it holds a `*`."""
    line: int | None = None
    """The line, in a model in a text format or in a bundle's config."""
    cost: Cost | None = None
    cause: str = field(default="", kw_only=True)
    """A permanent id for the finding's kind within its rule, which `ignore` and `--explain` accept."""
    # What baselines match on. Not public.
    key: str = field(default="", repr=False, compare=False, metadata=NOT_IN_JSON)
    places: tuple[str, ...] = field(default=(), repr=False, compare=False, metadata=NOT_IN_JSON)
    # Of a finding that stands for several with one cause. A baseline accepts each by itself.
    parts: tuple[Finding, ...] = field(default=(), repr=False, compare=False, kw_only=True, metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class NodeVerdict:
    """A node that stays on the CPU, or whose place is unknown, and why."""

    name: str
    op_type: str
    reason: str


@dataclass(frozen=True)
class TensorCrossing:
    """A tensor that is copied between the CPU and a partition on every run."""

    name: str
    bytes: int | None
    """Null when its shape is dynamic."""
    to: Literal["cpu", "qnn"]


@dataclass(frozen=True)
class PlacementSummary:
    """Where the model's own nodes run. When the session fails, how they would have been placed."""

    session: Session
    partitions: int
    qnn_nodes: int
    compute_share: float
    """The share of the estimated compute that runs on the target, from 0 to 1."""
    cpu_nodes: tuple[NodeVerdict, ...]
    unknown_nodes: tuple[NodeVerdict, ...]
    crossings: tuple[TensorCrossing, ...] = ()
    compiled: bool = False
    """Whether it has EPContext nodes. Their part of `compute_share` is a rough estimate, from their weights."""
    first_run_fails: bool = field(default=False, kw_only=True)
    """Whether a run would fail although the session is created."""


@dataclass(frozen=True)
class Problem:
    """Something that could not be checked."""

    message: str


@dataclass(frozen=True)
class StaleEntry:
    """An entry of the baseline that no finding matches any more."""

    rule: str
    message: str
    fingerprint: str


@dataclass(frozen=True)
class Result:
    """One model on one target and chip."""

    path: str
    target: Target
    errors: tuple[Problem, ...] = ()
    placement: PlacementSummary | None = None
    """Null when the file could not be read, and for a bundle's config."""
    findings: tuple[Finding, ...] = ()
    runtime: RuntimeReport | None = None
    """With --runtime-check."""
    ignored: int = 0
    """Findings hidden by the configuration."""
    baselined: int = 0
    """Findings hidden by the baseline."""
    stale_baseline: tuple[StaleEntry, ...] = ()
    comparison: ComparisonReport | None = None
    """With --compare."""
    fixes: FixReport | None = None
    """With --fix."""
    stage: StageReport | None = field(default=None, kw_only=True)
    """For a model that was linted as part of a bundle."""
    bundle: BundleReport | None = field(default=None, kw_only=True)
    """For a bundle's `genai_config.json`."""
    estimate: EstimateReport | None = field(default=None, kw_only=True)
    """With --estimate."""
    memory: Memory | None = field(default=None, kw_only=True)
    """Null where `placement` is."""
    # The path as fingerprints, SARIF and baselines know it.
    repository_path: str = field(default="", metadata=NOT_IN_JSON)
    # The full placement, kept only for reports that draw the graph. Not public.
    detail: Placement | None = field(default=None, repr=False, compare=False, metadata=NOT_IN_JSON)
    accuracy: AccuracyReport | None = None
    """With --runtime-check or --reference."""
