"""The latency estimate as labelled rows of plain text."""

from collections.abc import Iterator

from qnnlint.schemas.estimate import CpuPart, EarlierEstimate, EstimateReport, LatencyFigures, NodeShare
from qnnlint.wording import byte_size, count, duration, listing, percent

Row = tuple[str, str]
_MOST_PARTITIONS = 8
_MOST_SHARES = 5
_LEAST_SHARE = 0.01


def estimate_lines(estimate: EstimateReport) -> list[Row]:
    """Rows for the report's `estimate` object. The text is unescaped, and may hold names from the model."""
    cpu = estimate["cpu"]
    if estimate["cycles"] is None:
        rows = [("estimate", f"none: {estimate['evidence']}")]
    else:
        rows = [("estimate", _figures(estimate) + ("; the NPU's part only" if cpu else "")), *_partitions(estimate)]
    if cpu:
        rows.append(("left out", _cpu(cpu)))
    if before := estimate["before"]:
        rows.append(("change", change_text(before, estimate)))
    rows += _shares(estimate)
    if estimate["cycles"] is not None:
        rows.append(("evidence", estimate["evidence"]))
    return rows + [("note", note) for note in estimate["notes"]]


def estimate_in_brief(estimate: EstimateReport) -> str:
    """`about 2.1 ms`, for a verdict or a table; empty when there are no figures."""
    if estimate["cycles"] is None:
        return ""
    beside = " plus the CPU's part" if estimate["cpu"] and estimate["cpu"]["compute"] else ""
    return f"{'about ' * (estimate['latency_ms'] is not None)}{time_text(estimate)}{beside}"


def time_text(figures: LatencyFigures) -> str:
    """The time, or the cycles for a chip without a calibration."""
    if figures["latency_ms"] is not None:
        return duration(figures["latency_ms"], digits=2)
    return "none" if figures["cycles"] is None else count(figures["cycles"], "cycle")


def _figures(figures: LatencyFigures) -> str:
    parts = [count(figures["cycles"] or 0, "cycle")]
    if figures["low_ms"] is not None and figures["high_ms"] is not None:
        low, high = duration(figures["low_ms"], digits=2), duration(figures["high_ms"], digits=2)
        parts.insert(0, f"{time_text(figures)} ({low} to {high})")
    parts.append(f"{byte_size(figures['spill_bytes']) if figures['spill_bytes'] else 'nothing'} spilt from VTCM")
    return ", ".join([*parts, f"context binary {byte_size(figures['context_bytes'] or 0)}"])


def _partitions(estimate: EstimateReport) -> Iterator[Row]:
    """The costliest, in the order in which they run."""
    numbered = list(enumerate(estimate["partitions"], 1))
    if len(numbered) < 2:
        return
    costliest = sorted(numbered, key=lambda pair: -(pair[1]["cycles"] or 0))[:_MOST_PARTITIONS]
    for number, partition in sorted(costliest, key=lambda pair: pair[0]):
        start = f" from {partition['first_node']}" if partition["first_node"] else ""
        yield f"partition {number}", f"{_figures(partition)}; {count(partition['nodes'], 'node')}{start}"
    if rest := len(numbered) - len(costliest):
        yield "partitions", f"{rest:,} more, none of them costlier; --format json lists all"


def _cpu(cpu: CpuPart) -> str:
    text = f"{count(cpu['nodes'], 'node')} on the CPU, "
    text += "not timed" if cpu["measured_ms"] is None else f"{duration(cpu['measured_ms'], digits=2)} on this machine"
    if cpu["crossings"]:
        text += f"; {count(cpu['crossings'], 'crossing')} of {byte_size(cpu['crossing_bytes'])} in all"
    return text


def change_text(before: EarlierEstimate, after: EstimateReport) -> str:
    text = f"{time_text(before)} to {time_text(after)}"
    if before["cycles"] and after["cycles"] is not None:
        growth = after["cycles"] / before["cycles"] - 1
        text += f" ({growth:+.1%} in cycles)" if growth else " (the same cycles)"
    parts = before["cpu"], after["cpu"]
    if any(cpu and cpu["compute"] for cpu in parts):
        text += " on the NPU; on the CPU, " + " to ".join(map(_cpu_in_brief, parts))
    return text


def _cpu_in_brief(cpu: CpuPart | None) -> str:
    if cpu is None:
        return "none"
    here = "" if cpu["measured_ms"] is None else f" ({duration(cpu['measured_ms'], digits=2)} here)"
    return count(cpu["nodes"], "node") + here


def _shares(estimate: EstimateReport) -> Iterator[Row]:
    for module in estimate["modules"][:_MOST_SHARES]:
        if module["share"] >= _LEAST_SHARE:
            times = f", {module['occurrences']} times" if module["occurrences"] > 1 else ""
            yield "by module", f"{percent(module['share']):>4} {module['module']}{times}"
    for entry in estimate["nodes"][:_MOST_SHARES]:
        if entry["share"] >= _LEAST_SHARE:
            yield "by node", f"{percent(entry['share']):>4} {_node(entry)}"


def _node(entry: NodeShare) -> str:
    if entry["nodes"]:
        return f"{listing(entry['nodes'], most=1)} ({entry['op_type']})"
    return f"{entry['op_type']}, which the runtime adds"
