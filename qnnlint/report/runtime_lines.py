"""The runtime check's measurements as labelled rows of plain text."""

from collections.abc import Iterator

from qnnlint.schemas.runtime import (
    MemhandleRuns,
    ObservedPlacement,
    RunProfile,
    RuntimeReport,
    RunTimings,
)
from qnnlint.wording import byte_size, count, duration, listing, percent

Row = tuple[str, str]
DEVICES = {"npu": "NPU", "gpu": "GPU", "simulator": "HTP simulator"}
NO_PROFILE = (
    "the simulator's figures vary fivefold between runs and say nothing of a device, so they are only in the JSON; "
    "--estimate shows where the time goes"
)


def runtime_lines(runtime: RuntimeReport) -> list[Row]:
    """Rows for the report's `runtime` object. The text is unescaped, and may hold names from the model."""
    rows = [("runtime", _outcome(runtime))]
    if placement := runtime["placement"]:
        rows.append(("placement", _placement(placement)))
    if timings := runtime["timings"]:
        caveat = " (the simulator's times say nothing of a device)" if runtime["device"] == "simulator" else ""
        rows.append((runtime["device"] or "target", _timings(timings) + caveat))
    if memhandle := runtime.get("memhandle"):
        rows.append(("memhandle", _memhandle(memhandle, runtime["timings"])))
    if timings := runtime["cpu_timings"]:
        rows.append(("cpu", _timings(timings)))
    if profile := runtime["profile"]:
        rows += [("profile", NO_PROFILE)] if runtime["device"] == "simulator" else _profile(profile)
    rows += [(saved["kind"], f"wrote {saved['path']} ({byte_size(saved['bytes'])})") for saved in runtime["artefacts"]]
    return rows + [("note", note) for note in runtime["notes"]]


def _outcome(runtime: RuntimeReport) -> str:
    text: str = runtime["outcome"]
    if text == "skipped":
        return f"skipped: {runtime['message']}"
    if runtime["phase"] and text != "unavailable":
        text += f" in phase {runtime['phase']}"
    if runtime["signal"]:
        text += f" ({runtime['signal']})"
    if runtime["device"]:
        text += f" on the {DEVICES[runtime['device']]}"
    if runtime["host"]:
        text += f" at {runtime['host']}"
    return ", ".join([text, *(f"{package} {version}" for package, version in runtime["versions"].items())])


def _placement(placement: ObservedPlacement) -> str:
    text = f"{count(placement['qnn_nodes'], 'node')} in {count(placement['partitions'], 'partition')}"
    verdict = "as predicted"
    if placement["differences"]:
        verdict = f"{len(placement['differences']):,} not as predicted"
    elif placement["predicted_partitions"] is not None and placement["predicted_partitions"] != placement["partitions"]:
        verdict = f"where {count(placement['predicted_partitions'], 'partition')} had been predicted"
    return f"{text}, {len(placement['cpu_nodes']):,} on the CPU, {verdict}"


def _timings(timings: RunTimings) -> str:
    times = {"create": timings["create_ms"], "first run": timings["first_run_ms"], "warm-up": timings["warm_up_ms"]}
    times |= {"p50": timings["p50_ms"], "p90": timings["p90_ms"], "mean": timings["mean_ms"]}
    parts = [f"{label} {duration(time)}" for label, time in times.items() if time is not None]
    if timings["runs"]:
        parts[-1] += f" over {count(timings['runs'], 'run')}"
    if timings["peak_memory_bytes"]:
        parts.append(f"peak memory {byte_size(timings['peak_memory_bytes'])}")
    return ", ".join(parts)


def _memhandle(memhandle: MemhandleRuns, ordinary: RunTimings | None) -> str:
    if not memhandle["bound"]:
        return f"no shared memory was bound, so no time here is that of zero-copy IO: {memhandle['reason']}"
    text, timings = f"{count(len(memhandle['bound']), 'tensor')} in shared memory", memhandle["timings"]
    if timings is None:
        return f"{text}, not timed: {memhandle['reason']}"
    text += f": {_timings(timings)}"
    if ordinary and ordinary["p50_ms"] is not None:
        text += f" (p50 {duration(ordinary['p50_ms'])} in ordinary memory)"
    return text


def _profile(profile: RunProfile) -> Iterator[Row]:
    if not profile["costliest"]:
        yield from (("profile", f"{event}: {figure}") for event, figure in profile["events"].items())
    for cost in profile["costliest"]:
        names = listing(cost["nodes"], most=1) or "added by the runtime"
        yield "profile", f"{percent(cost['share']):>4} {names} ({cost['op_type']}), {cost['cost']:,.0f} {cost['unit']}"
