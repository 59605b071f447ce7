"""What a change to a model did. Nodes are matched by place, since exporters renumber them."""

from collections.abc import Mapping
from typing import Any

from qnnlint.baseline import Accepted
from qnnlint.finding import Finding, Result
from qnnlint.model.graph import Node


def comparison(old: Result, old_cpu: Mapping[str, Node], new: Result, new_cpu: Mapping[str, Node]) -> dict[str, Any]:
    """The report's `comparison` object."""
    before, after = Accepted.of(old.findings), Accepted.of(new.findings)
    return {
        "path": old.path,
        "before": _figures(old),
        "after": _figures(new),
        "moved_to_cpu": [_node(node) for place, node in new_cpu.items() if place not in old_cpu],
        "no_longer_on_cpu": [_node(node) for place, node in old_cpu.items() if place not in new_cpu],
        "new_findings": [_finding(finding) for finding in new.findings if not before.covers(finding)],
        "cured_findings": [_finding(finding) for finding in old.findings if not after.touches(finding)],
    }


def _figures(result: Result) -> dict[str, Any] | None:
    placement = result.placement
    if placement is None:
        return None
    return {
        "session": placement.session,
        "partitions": placement.partitions,
        "compute_share": placement.compute_share,
        "cpu_nodes": len(placement.cpu_nodes),
    }


def _node(node: Node) -> dict[str, str]:
    return {"name": node.name, "op_type": node.op_type}


def _finding(finding: Finding) -> dict[str, str]:
    return {name: getattr(finding, name) for name in ("rule", "severity", "message", "fingerprint")}
