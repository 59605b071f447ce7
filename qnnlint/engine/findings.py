"""Turns diagnostics into findings: merged, located, costed, fingerprinted and ordered."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import TypeVar

from qnnlint.engine.identity import Places, common_module, fingerprint, in_any_layer
from qnnlint.engine.repository import project_root
from qnnlint.engine.source_lines import SourceFinder
from qnnlint.evidence import SEVERITY_ORDER
from qnnlint.finding import Cost, Finding, RuleInfo, Source
from qnnlint.model.graph import Node, Tensor
from qnnlint.rules.rule import Context, Diagnostic

T = TypeVar("T")

# Arithmetic operations that take about as long as copying one byte to or from the device. It only orders findings.
_OPERATIONS_PER_BYTE = 16


def _unique(items: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(items))


class FindingMaker:
    def __init__(self, context: Context, repository_path: str) -> None:
        self._context = context
        self._path = repository_path
        self._places = Places(context.graph)
        self._fingerprints: Counter[str] = Counter()

    def make(self, said: Sequence[tuple[RuleInfo, Diagnostic]]) -> tuple[Finding, ...]:
        """The worst and costliest first."""
        groups: dict[Hashable, tuple[RuleInfo, Source | None, list[Diagnostic]]] = {}
        for rule, diagnostic in said:
            source = self._source(diagnostic)
            alike = (rule.id, diagnostic.key, diagnostic.message, diagnostic.help, diagnostic.severity, source)
            groups.setdefault((alike, self._spot(diagnostic)), (rule, source, []))[2].append(diagnostic)
        findings = [self._finding(*group) for group in groups.values()]
        return tuple(sorted(findings, key=self._order))

    def cpu_places(self) -> dict[str, Node]:
        return {self._places.of(node): node for node in self._context.placement.cpu_nodes}

    def _order(self, finding: Finding) -> tuple[int, float, str]:
        cost = finding.cost or Cost(0, 0)
        operations = cost.compute_share * self._context.placement.total_compute
        return SEVERITY_ORDER[finding.severity], -operations - cost.crossing_bytes * _OPERATIONS_PER_BYTE, finding.rule

    @cached_property
    def _sources(self) -> SourceFinder:
        model = self._context.graph.info.path
        return SourceFinder(self._context.settings.root or project_root([model] if model else []))

    def _source(self, diagnostic: Diagnostic) -> Source | None:
        if diagnostic.whole_model or not diagnostic.nodes:
            return None
        frames = self._places.provenance.frames(diagnostic.nodes[0])
        return self._sources.innermost(frames) if frames else None

    def _spot(self, diagnostic: Diagnostic) -> str:
        return (
            in_any_layer(self._places.of(diagnostic.nodes[0])) if diagnostic.stands_alone and diagnostic.nodes else ""
        )

    def _finding(self, rule: RuleInfo, source: Source | None, group: list[Diagnostic]) -> Finding:
        first = group[0]
        leaders = [diagnostic.nodes[0] for diagnostic in group if diagnostic.nodes]
        causes = _unique([*leaders, *(node for diagnostic in group for node in diagnostic.nodes)])
        nodes = _unique([*causes, *(node for diagnostic in group for node in diagnostic.affected)])
        peers = [] if first.whole_model or not causes else [n for n in causes if n.op_type == causes[0].op_type]
        places = [self._places.of(node) for node in peers]
        module, occurrences = common_module([self._places.provenance.module(node) for node in peers])
        fixes = [diagnostic.fix for diagnostic in group if diagnostic.fix is not None]
        return Finding(
            rule=rule.id,
            cause=first.cause or rule.id,
            severity=first.severity or rule.severity,
            evidence=first.evidence or rule.evidence,
            message=first.message,
            help=first.help,
            nodes=tuple(node.name for node in nodes),
            tensors=tuple(_unique(tensor.name for diagnostic in group for tensor in diagnostic.tensors)),
            fingerprint=self._fingerprint(rule.id, first.key, places[0] if places else ""),
            module=module,
            source=source,
            fix=max(fixes, key=lambda fix: fix.safety == "unsafe", default=None),
            details=tuple(_unique(detail for diagnostic in group for detail in diagnostic.details)),
            occurrences=occurrences,
            line=self._context.graph.info.lines.get(nodes[0]) if nodes else None,
            cost=self._cost(nodes) if first.is_fallback else None,
            key=first.key,
            places=tuple(places),
        )

    def _fingerprint(self, rule_id: str, key: str, place: str) -> str:
        target = self._context.target
        plain = fingerprint(rule_id, self._path, target.name, target.soc, key, place)
        self._fingerprints[plain] += 1
        repeats = self._fingerprints[plain]
        return plain if repeats == 1 else fingerprint(plain, repeats)

    @cached_property
    def _crossing_at(self) -> dict[Node, list[Tensor]]:
        """The tensors that each of the model's nodes sends or receives across the boundary."""
        placement = self._context.placement
        crossing: dict[Node, list[Tensor]] = {}
        for tensor in _unique(each.tensor for each in placement.crossings):
            for node in (placement.graph.producer(tensor), *placement.graph.consumers(tensor)):
                for origin in node.origins if node is not None else ():
                    crossing.setdefault(origin, []).append(tensor)
        return crossing

    def _cost(self, nodes: list[Node]) -> Cost | None:
        placement = self._context.placement
        on_cpu = [node for node in nodes if node in placement.cpu_nodes]
        if not on_cpu:
            return None
        compute = sum(placement.compute.get(node, 0.0) for node in on_cpu)
        tensors = {tensor for node in on_cpu for tensor in self._crossing_at.get(node, ())}
        share = min(1.0, compute / placement.total_compute) if placement.total_compute else 0.0
        return Cost(share, sum(tensor.nbytes or 0 for tensor in tensors))
