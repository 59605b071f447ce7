"""What changed since an older model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, cast

from qnnlint.report import phrases
from qnnlint.report.html.blocks import Bar, Block, Cell, Chart, Section, Tone, figure, name, node, table
from qnnlint.report.html.sections.estimate import change_blocks
from qnnlint.wording import percent

if TYPE_CHECKING:
    from qnnlint.finding import Result
    from qnnlint.schemas.comparison import ChangedFinding, ComparisonReport, PlacementFigures


def section(comparison: ComparisonReport, result: Result) -> Section:
    estimate, device = result.estimate, result.target.device
    left_target = [(node(each["name"]), each["op_type"]) for each in comparison["moved_to_cpu"]]
    left_cpu = [(name(each["name"]), each["op_type"]) for each in comparison["no_longer_on_cpu"]]
    blocks = [
        *placement_change(comparison["before"], comparison["after"], result),
        *(change_blocks(estimate) if estimate else ()),
        _findings("New findings", comparison["new_findings"]),
        _findings("Findings that are gone", comparison["cured_findings"]),
        table(f"Nodes that left the {device}", ("Node", "Op type"), left_target),
        table("Nodes that left the CPU", ("Node in the older model", "Op type"), left_cpu),
    ]
    is_worse = left_target or any(finding["severity"] != "note" for finding in comparison["new_findings"])
    return Section("Comparison", f"Compared with {comparison['path']}.", blocks, "warning" if is_worse else "")


def _findings(title: str, findings: Sequence[ChangedFinding]) -> Block:
    rows = [(Cell(it["severity"], it["rule"], tone=cast("Tone", it["severity"])), it["message"]) for it in findings]
    return table(title, ("Finding", "Message"), rows)


def placement_change(before: PlacementFigures, after: PlacementFigures, result: Result) -> Iterator[Block]:
    """`after` describes the result. A model that gives no results gets no figures."""
    old_failure = "session creation fails" if before["session"] == "fails" else ""
    if before["first_run_fails"]:
        old_failure = old_failure or "the first run fails"
    both: list[tuple[str, PlacementFigures, str, Tone]] = [
        ("Before", before, old_failure, "muted"),
        ("After", after, phrases.failure(result), "qnn"),
    ]
    share = f"Compute on the {result.target.device}"
    columns = ("Model", "Outcome", share, "Partitions", "Nodes on the CPU")
    yield table("Placement", columns, [(when, *_cells(it, failure)) for when, it, failure, _ in both])
    bars = [
        Bar(Cell(when), 0, failure)
        if failure
        else Bar(Cell(when), it["compute_share"], percent(it["compute_share"]), tone)
        for when, it, failure, tone in both
    ]
    yield Chart(share, bars, top=1)
    if before["partitions"] != after["partitions"] and not any(failure for _, _, failure, _ in both):
        bars = [Bar(Cell(when), it["partitions"], f"{it['partitions']:,}", tone) for when, it, _, tone in both]
        yield Chart("Partitions", bars, "Tensors are copied into and out of each.")


def _cells(it: PlacementFigures, failure: str) -> Sequence[Cell]:
    if failure:
        return Cell(failure, tone="error"), figure(""), figure(""), figure("")
    figures = (percent(it["compute_share"]), f"{it['partitions']:,}", f"{it['cpu_nodes']:,}")
    return Cell("the session starts" if it["session"] == "ok" else "not known"), *map(figure, figures)
