from collections.abc import Iterator

from qnnlint.analysis.memory import Memory
from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.memory import memory
from qnnlint.schemas.estimate import EstimateReport
from qnnlint.wording import byte_size, count

_ISLAND = """
model (float[1,8] x) => (float[1,8] y) {
    before = Sigmoid(x)
    island = Hardmax(before)
    y = Tanh(island)
}"""
_IMAGE = "model (float[1,3,224,224] x) => (float[1,3,224,224] y) { y = Relu(x) }"
_GROWTH = "--estimate --compare old.onnx --max-latency-growth 2%"

INFO = RuleInfo(
    id="over-budget",
    severity="error",
    evidence="measured",
    summary="placement, memory or growth in latency is worse than the configured budget",
    what="Compares the placement with `max-partitions` and `min-compute-share`, and the total of weights, live "
    "activations, inputs and outputs with `max-memory`. With `--estimate --compare OLD`, compares the growth in cycles "
    "with `max-latency-growth`. It is silent unless one is set.",
    why="A team that accepts some fallbacks still wants to hear when they grow. A broken budget is an error, and no "
    "baseline hides it, so that it gates CI whatever else has been accepted.",
    remedy="Mend the costliest fallback, which is listed first, or change the budget.",
    proof="Partitions are predicted as onnxruntime-qnn 2.7.0 forms them. The compute share is an estimate from "
    "operation counts, not a timing. Memory leaves out the runtime's own. Cycles are the compiler's estimate, and "
    "repeat exactly.",
    causes={
        "max-partitions": "there are more partitions than allowed",
        "max-latency-growth": "the estimate has grown by more than allowed",
        "max-memory": "the model needs more memory than allowed",
        "min-compute-share": "less of the compute is on the target than required",
    },
    bad=(
        Example("Two partitions", _ISLAND, files={"qnnlint.yaml": "max-partitions: 1\n"}),
        Example("Too little on the NPU", _ISLAND, "--min-compute-share 99%"),
        Example("Too much memory", _IMAGE, "--max-memory 1MB"),
        Example("Slower than before", _IMAGE, _GROWTH, files={"old.onnx": _IMAGE.replace("224", "64")}),
    ),
    good=(
        Example("Within the budget", _ISLAND, "--max-partitions 2"),
        Example("Enough memory", _IMAGE, "--max-memory 2MB"),
        Example("As fast as before", _IMAGE, _GROWTH, files={"old.onnx": _IMAGE}),
    ),
)


def check(ctx: Context) -> Iterator[Diagnostic]:
    most, least = ctx.settings.max_partitions, ctx.settings.min_compute_share
    partitions, share = len(ctx.placement.partitions), ctx.placement.compute_share
    if most is not None and partitions > most:
        yield Diagnostic(
            f"the graph is cut into {count(partitions, 'partition')}, over the budget of {most}",
            "mend the fallbacks that cut it, or raise max-partitions",
            key="max-partitions",
            cause="max-partitions",
        )
    if least is not None and share < least:
        yield Diagnostic(
            f"{int(share * 1e4) / 100:g}% of compute is on the {ctx.target.device}, "
            f"under the budget of {least * 100:g}%",
            "mend the costliest fallback, or lower min-compute-share",
            key="min-compute-share",
            cause="min-compute-share",
        )
    if ctx.settings.max_memory is not None and ctx.shared(memory).total_bytes > ctx.settings.max_memory:
        yield _too_much_memory(ctx.shared(memory), ctx.settings.max_memory)
    if ctx.settings.max_latency_growth is not None and ctx.estimate is not None:
        yield from _grown(ctx.estimate, ctx.settings.max_latency_growth)


def _grown(after: EstimateReport, budget: float) -> Iterator[Diagnostic]:
    """Work that leaves the NPU lowers the cycles, and must not pass for a gain."""
    if (before := after["before"]) is None:
        return
    key = "max-latency-growth"
    cycles, cycles_before = after["cycles"], before["cycles"]
    if cycles and cycles_before and cycles > cycles_before * (1 + budget):
        yield Diagnostic(
            f"the estimate has grown by {cycles / cycles_before - 1:.1%}, over the budget of {budget * 100:g}%",
            "look at the costliest nodes, or raise max-latency-growth",
            details=[f"{cycles_before:,} cycles before, and {cycles:,} now"],
            key=key,
            cause=key,
        )
    on_cpu, on_cpu_before = (cpu["compute"] if cpu else 0.0 for cpu in (after["cpu"], before["cpu"]))
    if on_cpu > on_cpu_before * (1 + budget) and (cycles_before or before["cpu"]):
        yield Diagnostic(
            f"the work on the CPU, which the estimate leaves out, has grown past the budget of {budget * 100:g}%",
            "mend the new fallbacks",
            key=f"{key}-on-cpu",
            cause=key,
        )


def _too_much_memory(needed: Memory, budget: int) -> Diagnostic:
    parts = {
        ("weights", "quantise the weights to fewer bits"): (needed.weight_bytes or 0) + needed.cpu_weight_bytes,
        ("live activations", "use smaller inputs, or quantise the activations"): needed.peak_activation_bytes or 0,
        ("inputs and outputs", "make the inputs and outputs smaller, or quantised"): (needed.input_bytes or 0)
        + (needed.output_bytes or 0),
    }
    (part, remedy), size = max(parts.items(), key=lambda item: item[1])
    return Diagnostic(
        f"the model needs {byte_size(needed.total_bytes)} of memory, {byte_size(needed.total_bytes - budget)} "
        f"over the budget of {byte_size(budget)}",
        f"{remedy}, or raise max-memory",
        details=[f"{part} take {byte_size(size)} of it"],
        key="max-memory",
        cause="max-memory",
    )


RULE = Rule(INFO, check)
