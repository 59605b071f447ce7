"""The `comparison` object of a result: what `--compare` found to have changed."""

from typing_extensions import TypedDict

from qnnlint.placement.placement import Session


class PlacementFigures(TypedDict):
    """A placement in a few numbers."""

    session: Session
    partitions: int
    compute_share: float
    cpu_nodes: int
    first_run_fails: bool


class MovedNode(TypedDict):
    """A node that is on the CPU in only one of the two models."""

    name: str
    op_type: str


class ChangedFinding(TypedDict):
    """A finding that only one of the two models has."""

    rule: str
    cause: str
    severity: str
    message: str
    fingerprint: str


class ComparisonReport(TypedDict):
    """What changed since an older model."""

    path: str
    """The older model."""
    before: PlacementFigures
    after: PlacementFigures
    moved_to_cpu: list[MovedNode]
    no_longer_on_cpu: list[MovedNode]
    new_findings: list[ChangedFinding]
    cured_findings: list[ChangedFinding]
