"""What the runtime check saw."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qnnlint.report.html.blocks import Bar, Block, Cell, Chart, Facts, Section, figure, name, node, share, table
from qnnlint.report.runtime_lines import DEVICES, NO_PROFILE
from qnnlint.wording import byte_size, count, duration

if TYPE_CHECKING:
    from qnnlint.schemas.runtime import ObservedPlacement, RunProfile, RuntimeReport, RunTimings

_OUTCOMES = {
    "ok": "The check succeeded",
    "failed": "The runtime failed",
    "crashed": "The runtime crashed",
    "timeout": "The runtime ran out of time",
    "unavailable": "The runtime is not available",
    "skipped": "The runtime check was skipped",
}


def place_words(place: str, device: str) -> str:
    return {"cpu": "on the CPU", "qnn": f"on the {device}", "removed": "optimised away"}[place]


def section(runtime: RuntimeReport, device: str) -> Section:
    outcome, placement = runtime["outcome"], runtime["placement"]
    where = f" on the {DEVICES[runtime['device']]}" if runtime["device"] else ""
    stop = [("phase", runtime["phase"]), ("signal", runtime["signal"]), ("message", runtime["message"])]
    stop += [("log", line) for line in runtime["log"]]
    setting = [("host", runtime["host"]), ("provider", runtime["provider"]), *runtime["versions"].items()]
    setting += [("note", note) for note in runtime["notes"]]
    files = [(saved["kind"], name(saved["path"]), figure(byte_size(saved["bytes"]))) for saved in runtime["artefacts"]]
    blocks = [
        Facts("Why it stopped", [(label, text) for label, text in stop if text]),
        *(_placement(placement, device) if placement else ()),
        *_times(runtime),
        *(_profile(runtime["profile"], runtime["device"] == "simulator") if runtime["profile"] else ()),
        table("Files written", ("Kind", "File", "Size"), files),
        Facts("What ran", [(label, text) for label, text in setting if text]),
    ]
    summary = f"{_OUTCOMES[outcome]}{where}."
    if outcome not in ("ok", "skipped"):
        return Section("Runtime", summary, blocks, "error")
    return Section("Runtime", summary, blocks, "warning" if placement and placement["differences"] else "")


def _placement(seen: ObservedPlacement, device: str) -> Iterator[Block]:
    predicted, differences, on_cpu = seen["predicted_partitions"], seen["differences"], len(seen["cpu_nodes"])
    other = f"{predicted:,} predicted" if predicted not in (None, seen["partitions"]) else ""
    row = (
        figure(f"{seen['partitions']:,}", other),
        figure(f"{seen['qnn_nodes']:,}"),
        figure(f"{on_cpu:,}"),
        figure(f"{len(differences):,}", tone="warning" if differences else ""),
    )
    columns = ("Partitions", f"Nodes on the {device}", "Nodes on the CPU", "Not as predicted")
    yield table("Placement", columns, [row], "Of the nodes that the runtime's own output names. The graph follows it.")
    rows = [
        (node(it["node"]), place_words(it["predicted"], device), place_words(it["actual"], device), it["reason"])
        for it in differences
    ]
    yield table("Not as predicted", ("Node", "Predicted", "Seen", "Reason for the CPU"), rows)
    sides = [
        Bar(Cell(device), seen["qnn_nodes"], count(seen["qnn_nodes"], "node")),
        Bar(Cell("CPU"), on_cpu, count(on_cpu, "node"), "cpu"),
    ]
    yield Chart("Where the nodes ran", sides)


def _times(runtime: RuntimeReport) -> Iterator[Block]:
    is_simulated = runtime["device"] == "simulator"
    target = DEVICES[runtime["device"]] if runtime["device"] else "Target"
    shared = runtime["memhandle"]
    measured = (
        (target, runtime["timings"]),
        (f"{target}, in shared memory", shared["timings"] if shared else None),
        ("CPU provider", runtime["cpu_timings"]),
    )
    engines = {label: timings for label, timings in measured if timings}
    caption = "The simulator's times say nothing of a device." if is_simulated else ""
    if shared and shared["timings"] is None:
        caption = f"{caption} No time here is that of zero-copy IO: {shared['reason']}.".lstrip()
    columns = ("Run on", "Create", "First run", "Warm-up", "p50", "p90", "Mean", "Runs", "Peak memory")
    yield table("Times", columns, [(label, *_timing_cells(timings)) for label, timings in engines.items()], caption)
    # A chart of the simulator's time beside the CPU's would invite the comparison that the caption warns against.
    if not is_simulated:
        bars = [
            Bar(Cell(label), median, duration(median), "qnn" if label.startswith(target) else "cpu")
            for label, timings in engines.items()
            if (median := timings["p50_ms"]) is not None
        ]
        budget = runtime["latency_budget_ms"]
        yield Chart("Median time of a run", bars, limit=(budget, f"budget, {duration(budget)}") if budget else None)


def _timing_cells(timings: RunTimings) -> Iterator[Cell]:
    first = (timings["create_ms"], timings["first_run_ms"], timings["warm_up_ms"])
    for time in (*first, timings["p50_ms"], timings["p90_ms"], timings["mean_ms"]):
        yield figure("" if time is None else duration(time))
    yield figure(f"{timings['runs']:,}" if timings["runs"] else "")
    yield figure(byte_size(timings["peak_memory_bytes"]) if timings["peak_memory_bytes"] else "")


def _profile(profile: RunProfile, is_simulated: bool) -> Iterator[Block]:
    if is_simulated:
        yield Facts("Profile", [("not shown", NO_PROFILE)])
    elif not profile["costliest"]:
        yield Facts("Profile", list(profile["events"].items()))
    else:
        rows = [
            (
                node(op["nodes"][0]) if op["nodes"] else "added by the runtime",
                op["op_type"],
                share(op["share"], "time"),
                figure(f"{op['cost']:,.0f} {op['unit']}"),
            )
            for op in profile["costliest"]
        ]
        yield table("Profile", ("Node", "Op type", "Share", "Cost"), rows)
