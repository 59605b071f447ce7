"""What a change to a model did. Nodes are matched by place, since exporters renumber them."""

from collections.abc import Mapping

from qnnlint.baseline import Accepted
from qnnlint.finding import Finding, Result
from qnnlint.model.graph import Node
from qnnlint.schemas.comparison import ChangedFinding, ComparisonReport, MovedNode, PlacementFigures


def comparison(old: Result, old_cpu: Mapping[str, Node], new: Result, new_cpu: Mapping[str, Node]) -> ComparisonReport:
    """The report's `comparison` object."""
    before, after = Accepted.of(old.findings), Accepted.of(new.findings)
    found = [finding for finding in new.findings if not _held_before(finding, new)]
    return {
        "path": old.path,
        "before": _figures(old),
        "after": _figures(new),
        "moved_to_cpu": [_node(node) for place, node in new_cpu.items() if place not in old_cpu],
        "no_longer_on_cpu": [_node(node) for place, node in old_cpu.items() if place not in new_cpu],
        "new_findings": [_finding(finding) for finding in found if not before.covers(finding)],
        "cured_findings": [_finding(finding) for finding in old.findings if not after.touches(finding)],
    }


def _held_before(finding: Finding, new: Result) -> bool:
    """Whether a finding about the estimate is true of the old model too, which is linted without one."""
    earlier = new.estimate and new.estimate["before"]
    if not (new.estimate and earlier):
        return False
    bounds = {"estimate-over-budget": earlier["latency_ms"], "estimate-near-budget": earlier["high_ms"]}
    return (bounds.get(finding.cause) or 0) > (new.estimate["budget_ms"] or 0)


def _figures(result: Result) -> PlacementFigures:
    placement = result.placement
    assert placement is not None, "only models that could be read are compared"
    return {
        "session": placement.session,
        "partitions": placement.partitions,
        "compute_share": placement.compute_share,
        "cpu_nodes": len(placement.cpu_nodes),
        "first_run_fails": placement.first_run_fails,
    }


def _node(node: Node) -> MovedNode:
    return {"name": node.name, "op_type": node.op_type}


def _finding(finding: Finding) -> ChangedFinding:
    return {
        "rule": finding.rule,
        "cause": finding.cause,
        "severity": finding.severity,
        "message": finding.message,
        "fingerprint": finding.fingerprint,
    }
