"""What changed since an older model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, cast

from qnnlint.report.html.blocks import Bar, Block, Cell, Chart, Section, Tone, figure, name, node, table
from qnnlint.report.html.sections.estimate import change_blocks
from qnnlint.wording import percent

if TYPE_CHECKING:
    from qnnlint.schemas.comparison import ChangedFinding, ComparisonReport, PlacementFigures
    from qnnlint.schemas.estimate import EstimateReport


def section(comparison: ComparisonReport, estimate: EstimateReport | None, device: str) -> Section:
    left_target = [(node(each["name"]), each["op_type"]) for each in comparison["moved_to_cpu"]]
    left_cpu = [(name(each["name"]), each["op_type"]) for each in comparison["no_longer_on_cpu"]]
    blocks = [
        *placement_change(comparison["before"], comparison["after"], device),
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


def placement_change(before: PlacementFigures, after: PlacementFigures, device: str) -> Iterator[Block]:
    both = {"Before": before, "After": after}
    columns = ("Model", "Outcome", f"Compute on the {device}", "Partitions", "Nodes on the CPU")
    yield table("Placement", columns, [(when, *_cells(it)) for when, it in both.items()])
    bars = [
        Bar(Cell(when), 0, _failure(it))
        if _failure(it)
        else Bar(Cell(when), it["compute_share"], percent(it["compute_share"]), "qnn" if it is after else "muted")
        for when, it in both.items()
    ]
    yield Chart(f"Compute on the {device}", bars, top=1)
    if before["partitions"] != after["partitions"] and not any(map(_failure, both.values())):
        bars = [
            Bar(Cell(when), it["partitions"], f"{it['partitions']:,}", "copy" if it is after else "muted")
            for when, it in both.items()
        ]
        yield Chart("Partitions", bars, "Tensors are copied into and out of each.")


def _cells(it: PlacementFigures) -> Sequence[Cell]:
    """A model that gives no results gets no figures."""
    if _failure(it):
        return Cell(_failure(it), tone="error"), figure(""), figure(""), figure("")
    figures = (percent(it["compute_share"]), f"{it['partitions']:,}", f"{it['cpu_nodes']:,}")
    return Cell("the session starts" if it["session"] == "ok" else "not known"), *map(figure, figures)


def _failure(it: PlacementFigures) -> str:
    return "the session fails" if it["session"] == "fails" else "the first run fails" * bool(it.get("first_run_fails"))
