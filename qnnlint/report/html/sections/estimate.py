"""The compiler's estimate of a run, and where the time goes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from qnnlint.report.estimate_lines import change_text, time_text
from qnnlint.report.html.blocks import Bar, Block, Cell, Chart, Facts, Section, figure, name, node, share, table
from qnnlint.wording import byte_size, count, duration, percent

if TYPE_CHECKING:
    from qnnlint.schemas.estimate import CpuPart, EstimateReport, LatencyFigures

_LEAST_SHARE = 0.005
_COLUMNS = ("Time", "Range", "Cycles", "Spilt from VTCM", "Context binary")
_RANGE = "The line through a bar is the range that held at least nine in ten published times."
_BEFORE, _AFTER = Cell("Before"), Cell("After")


def section(estimate: EstimateReport) -> Section:
    notes = [("evidence", estimate["evidence"]), *(("note", note) for note in estimate["notes"])]
    source = Facts("Where the figures come from", notes)
    if estimate["cycles"] is None:
        return Section("Estimate", "There is no estimate.", [source])
    before, partitions, budget = estimate["before"], estimate["partitions"], estimate["budget_ms"]
    models = [(_BEFORE, before), (_AFTER, estimate)] if before else [(Cell("This model"), estimate)]
    blocks = [
        *_figures("Estimate", "Model", models, budget),
        Facts("Change", [("time", change_text(before, estimate))] if before else []),
        *(_outside(estimate["cpu"]) if estimate["cpu"] else ()),
        *_shares(estimate),
    ]
    if len(partitions) > 1:
        labelled = [(Cell(f"Partition {at}", count(it["nodes"], "node")), it) for at, it in enumerate(partitions, 1)]
        blocks += _figures("Estimate by partition", "Partition", labelled)
    is_over = budget is not None and (estimate["latency_ms"] or 0) > budget
    return Section("Estimate", _summary(estimate), [*blocks, source], "warning" if is_over else "")


def change_blocks(estimate: EstimateReport) -> Iterator[Block]:
    """The estimate beside that of the older or unfixed model."""
    if (before := estimate["before"]) is not None and (before["cycles"], estimate["cycles"]) != (None, None):
        yield from _figures("Estimate", "Model", [(_BEFORE, before), (_AFTER, estimate)])
        yield Facts("Change", [("time", change_text(before, estimate))])


def span(figures: LatencyFigures) -> str:
    low, high = figures["low_ms"], figures["high_ms"]
    return "" if low is None or high is None else f"{_rough(low)} to {_rough(high)}"


def _summary(estimate: EstimateReport) -> str:
    takes = f"By the compiler's estimate, {'the part on the NPU' if estimate['cpu'] else 'a run'} takes"
    if estimate["latency_ms"] is None:
        return f"{takes} {time_text(estimate)}. There is no calibration to give this chip's time."
    return f"{takes} about {time_text(estimate)} ({span(estimate)}). No device was used."


def _figures(
    title: str, subject: str, labelled: Sequence[tuple[Cell, LatencyFigures]], budget: float | None = None
) -> Iterator[Block]:
    is_timed = any(it["latency_ms"] is not None for _, it in labelled)
    bars = []
    for label, it in labelled:
        value, low, high = it["latency_ms"] if is_timed else it["cycles"], it["low_ms"], it["high_ms"]
        text = "no estimate" if value is None else time_text(it)
        bounds = None if low is None or high is None else (low, high)
        bars.append(Bar(label, value or 0, text, "muted" if label is _BEFORE else "time", bounds))
    limit = (budget, f"budget, {_rough(budget)}") if budget and is_timed else None
    yield Chart(title, bars, _RANGE if is_timed else "", limit=limit)
    yield table(f"{title}, in figures", (subject, *_COLUMNS), [(label, *_cells(it)) for label, it in labelled])


def _cells(it: LatencyFigures) -> Iterator[Cell]:
    yield figure("" if it["latency_ms"] is None else _rough(it["latency_ms"]))
    yield figure(span(it))
    yield figure("" if it["cycles"] is None else f"{it['cycles']:,}")
    yield from (figure("" if size is None else byte_size(size)) for size in (it["spill_bytes"], it["context_bytes"]))


def _outside(cpu: CpuPart) -> Iterator[Block]:
    row = (
        figure(f"{cpu['nodes']:,}"),
        figure("not measured" if cpu["measured_ms"] is None else _rough(cpu["measured_ms"])),
        figure(f"{cpu['crossings']:,}"),
        figure(byte_size(cpu["crossing_bytes"])),
    )
    columns = ("Nodes on the CPU", "Their time on this machine", "Copies", "Bytes copied")
    yield table("Not in the estimate", columns, [row], "Every run also pays for these.")


def _shares(estimate: EstimateReport) -> Iterator[Block]:
    bars = []
    for module in estimate["modules"]:
        label = name(module["module"], f"{module['occurrences']:,} times" if module["occurrences"] > 1 else "")
        bars.append(Bar(label, module["share"], percent(module["share"]), "time"))
    yield Chart("Where the time goes, by module", [bar for bar in bars if bar.value >= _LEAST_SHARE], top=1)
    rows = [
        (_charged(it["nodes"]), it["op_type"], share(it["share"], "time"))
        for it in estimate["nodes"]
        if it["share"] >= _LEAST_SHARE
    ]
    caption = "Shares of the NPU's time. The graph shows them as a bar at the foot of each box."
    yield table("Where the time goes, by node", ("Node", "Op type", "Share of the time"), rows, caption)


def _charged(nodes: Sequence[str]) -> Cell:
    if not nodes:
        return Cell("added by the runtime")
    return node(nodes[0], f"with {len(nodes) - 1:,} more" if len(nodes) > 1 else "")


def _rough(milliseconds: float) -> str:
    return duration(milliseconds, digits=2)
