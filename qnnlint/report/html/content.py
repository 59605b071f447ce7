"""Everything that the page shows, as JSON. Names are resolved to op numbers here, so the script looks none up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from qnnlint.finding import Finding, Result
from qnnlint.report import Report, phrases
from qnnlint.report.html.ops import Op, OpGraph
from qnnlint.report.html.regions import Box, Regions, ops_in
from qnnlint.version import __version__
from qnnlint.wording import byte_size, count, listing, percent, printable

Json = dict[str, Any]


def content(report: Report) -> Any:
    fired = {finding.rule for result in report.results for finding in result.findings}
    return _printable(
        {
            "version": __version__,
            "overview": _overview(report.results),
            "results": [_result(result) for result in report.results],
            "rules": [[rule.id, " ".join(rule.why.split())] for rule in report.rules.values() if rule.id in fired],
        }
    )


def _printable(value: Any) -> Any:
    """Invisible characters could disguise one name as another."""
    if isinstance(value, dict):
        return {key: _printable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_printable(item) for item in value]
    return printable(value) if isinstance(value, str) else value


def _overview(results: Sequence[Result]) -> list[list[tuple[str, int | None]]]:
    """A table whose cells may lead to a result, by its number."""
    table = phrases.chip_table(results)
    if not table:
        return [
            [("model", None), ("target", None), ("verdict", None)],
            *(
                [(result.path, None), (phrases.target_label(result.target), None), (phrases.verdict(result), number)]
                for number, result in enumerate(results)
            ),
        ]
    numbers = {
        (result.path, column): number
        for number, result in enumerate(results)
        for column in (phrases.target_label(result.target), result.target.chip.part)
    }
    return [
        [(cell, numbers.get((row[0], column))) for cell, column in zip(row, table[0], strict=True)] for row in table
    ]


def _result(result: Result) -> Json:
    graph = OpGraph(result.detail) if result.detail is not None else None
    return {
        "path": result.path,
        "target": phrases.target_label(result.target),
        "device": result.target.device,
        "verdict": phrases.verdict(result),
        "tone": _tone(result),
        "fails": result.placement is not None and result.placement.session == "fails",
        "figures": _figures(result),
        "errors": [problem.message for problem in result.errors],
        "rows": phrases.extra_rows(result),
        "findings": [_finding(finding, graph) for finding in result.findings],
        "graph": graph and _graph(graph, result.target.device),
    }


def _tone(result: Result) -> str:
    severities = {finding.severity for finding in result.findings}
    if result.errors or "error" in severities or (result.placement and result.placement.session == "fails"):
        return "error"
    return "warning" if "warning" in severities else "good"


def _figures(result: Result) -> list[tuple[str, str]]:
    placement, device = result.placement, result.target.device
    if placement is None:
        return []
    sizes = [crossing.bytes for crossing in placement.crossings]
    on_cpu = len(placement.cpu_nodes)
    figures = [
        ("about " * placement.compiled + percent(placement.compute_share), f"of compute on the {device}"),
        (f"{placement.partitions:,}", "partition" if placement.partitions == 1 else "partitions"),
        (f"{on_cpu:,}", f"of {count(on_cpu + placement.qnn_nodes, 'node')} on the CPU"),
        (byte_size(sum(filter(None, sizes))) + "+" * (None in sizes), "copied on every run"),
    ]
    if placement.unknown_nodes:
        figures.append((f"{len(placement.unknown_nodes):,}", "of unknown support"))
    return figures


def _finding(finding: Finding, graph: OpGraph | None) -> Json:
    advice, *commands = finding.help.split("\n")
    labelled = (
        *(("note", detail) for detail in finding.details),
        ("cost", phrases.cost(finding)),
        ("help", advice),
        *(("", command) for command in commands),
        ("fix", phrases.fix_hint(finding)),
        ("cause", phrases.cause(finding)),
        ("evidence", finding.evidence),
    )
    nodes = [(name, graph and graph.of_node(name)) for name in finding.nodes]
    tensors = [(name, graph and graph.of_tensor(name)) for name in finding.tensors]
    source = finding.source
    return {
        "rule": finding.rule,
        "cause": finding.cause,
        "severity": finding.severity,
        "message": finding.message,
        "subject": phrases.subject(finding, most=1),
        "module": _where(finding),
        "source": source and {"place": f"{source.path}:{source.line}", "text": source.text},
        "rows": [(label, text) for label, text in labelled if text],
        "spots": nodes + tensors if finding.places else tensors + nodes,
    }


def _where(finding: Finding) -> str:
    label = phrases.module_label(finding)
    modules = {place.rpartition(":")[0] for place in finding.places}
    return label and f"{'first in' if len(modules) > finding.occurrences else 'in'} {label}"


def _graph(graph: OpGraph, device: str) -> Json:
    regions = Regions(graph, device)
    tensors = {tensor: number for number, tensor in enumerate(dict.fromkeys(edge.tensor for edge in graph.edges))}
    return {
        "ops": [_op(op) for op in graph.ops],
        "tensors": [(tensor.name, tensor.describe(), tensor.nbytes) for tensor in tensors],
        "edges": [(edge.source, edge.target, tensors[edge.tensor], edge.crosses) for edge in graph.edges],
        "boxes": [_box(box, graph, regions) for box in regions.top_level()],
    }


def _op(op: Op) -> Json:
    known = {
        "partition": op.partition is not None and op.partition + 1,
        "module": op.module,
        "reason": op.reason,
        "others": [node.name for node in op.nodes[1:]],
        "share": op.compute_share and percent(op.compute_share),
    }
    return {"name": op.name, "type": op.op_type, "kind": op.kind} | {key: it for key, it in known.items() if it}


def _box(box: Box, graph: OpGraph, regions: Regions) -> Json | int:
    if isinstance(box, int):
        return box
    numbers = ops_in(box)
    ops = [graph.ops[number] for number in numbers]
    shares: dict[str, float] = {}
    for op in ops:
        label = op.name if op.kind in ("input", "output") else op.op_type
        shares[label] = shares.get(label, 0.0) + op.compute_share
    return {
        "title": box.title,
        "kind": box.kind,
        "module": regions.module_of(numbers),
        "types": listing(sorted(shares, key=lambda label: -shares[label]), most=3),
        "share": percent(round(sum(shares.values()), 12)),
        "children": [_box(child, graph, regions) for child in box.children],
    }
