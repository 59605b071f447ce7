"""A run that takes longer than its budget."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.wording import count

_MODEL = """
activation (float[1,8] x) => (float[1,8] y) {
  y = Sigmoid(x)
}
"""


def check(context: Context) -> Iterator[Diagnostic]:
    seen = context.runtime
    if seen is None or seen.latency_budget_ms is None:
        return
    zero_copy = seen.memhandle and seen.memhandle.timings
    timings = zero_copy or seen.timings
    if timings is None or timings.p50_ms is None:
        return
    median, budget = timings.p50_ms, seen.latency_budget_ms
    if median <= budget:
        return
    if seen.device == "simulator":
        where, remedy = "the simulator", "the simulator's times say nothing of a device; measure on one with --remote"
    else:
        where = f"the {context.target.device}" + " with its tensors in shared memory" * bool(zero_copy)
        remedy = "mend any fallbacks, try --ep-option htp_performance_mode=burst, and see --profile detailed"
    yield Diagnostic(
        f"the median run takes {median:,.3f} ms on {where}, over the budget of {budget:g} ms",
        remedy,
        details=[f"{count(timings.runs, 'timed run')}, p90 {timings.p90_ms:,.3f} ms"],
    )


RULE = Rule(
    RuleInfo(
        id="excessive-latency",
        severity="warning",
        evidence="measured",
        summary="a run that takes longer than its budget",
        what="With `--runtime-check --latency-budget MS`, reports a median run that takes longer.",
        why="A fallback or a new export can double a model's latency and leave every output right.",
        remedy=(
            "Mend the fallbacks first, then look at the costliest nodes with `--profile detailed`. Set the budget on a "
            "device, locally or through `--remote`."
        ),
        proof=(
            "The finding is itself a measurement. On x86-64 it is the simulator's time, which says nothing of a device."
        ),
        bad=(Example("A budget of a nanosecond", _MODEL, "--runtime-check --runs 3 --latency-budget 0.000001"),),
        good=(Example("A budget of a minute", _MODEL, "--runtime-check --runs 3 --latency-budget 60000"),),
    ),
    check,
)
