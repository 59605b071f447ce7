"""The few figures in the page's header."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from qnnlint.finding import MANY_PARTITIONS, PlacementSummary, Result
from qnnlint.report import phrases
from qnnlint.report.estimate_lines import time_text
from qnnlint.report.html.blocks import Tone
from qnnlint.report.html.ops import Edge
from qnnlint.report.html.sections.estimate import span
from qnnlint.wording import byte_size, count, percent


@dataclass(frozen=True)
class Tile:
    figure: str
    words: str
    tone: Tone = ""
    note: str = ""


def obstacle(result: Result) -> str:
    """Why the model's figures on the target would mislead; empty when it runs there."""
    if result.stage is not None and result.stage["provider"] != "qnn":
        return phrases.outcome(result)
    return phrases.failure(result)


def is_cut_up(placement: PlacementSummary) -> bool:
    """Whether the partitions matter more than the share of compute."""
    return placement.partitions >= MANY_PARTITIONS and bool(placement.cpu_nodes)


def share_text(placement: PlacementSummary) -> str:
    """The share of compute on the target. That of a compiled model is rough."""
    text = percent(placement.compute_share)
    return f"~{text}" if placement.compiled and placement.cpu_nodes and text[0].isdigit() else text


def tiles(result: Result, edges: Sequence[Edge]) -> Iterator[Tile]:
    """A model that does not run on the target has none: its verdict says so."""
    placement = result.placement
    if placement is None or obstacle(result):
        return
    on_cpu, partitions = len(placement.cpu_nodes), placement.partitions
    share = Tile(share_text(placement), f"of compute on the {result.target.device}")
    cuts = Tile(
        f"{partitions:,}", "partition" if partitions == 1 else "partitions", "warning" if is_cut_up(placement) else ""
    )
    yield from (cuts, share) if is_cut_up(placement) else (share, cuts)
    yield Tile(f"{on_cpu:,}", f"of {count(on_cpu + placement.qnn_nodes, 'node')} on the CPU")
    if placement.unknown_nodes:
        yield Tile(f"{len(placement.unknown_nodes):,}", "of unknown support", "warning")
    yield _copied([edge for edge in edges if edge.copies])
    if (estimate := result.estimate) is not None and estimate["cycles"] is not None:
        words = "estimated, NPU only" if estimate["cpu"] else "estimated"
        yield Tile(time_text(estimate), words, note=span(estimate))


def _copied(edges: Sequence[Edge]) -> Tile:
    known = sum(edge.copies * (edge.tensor.nbytes or 0) for edge in edges)
    size = byte_size(known)
    if any(edge.tensor.nbytes is None for edge in edges):
        size = f"{size}+" if known else "dynamic size"
    return Tile(size, "copied on every run")
