"""A run that takes longer than its budget."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.wording import count, duration

if TYPE_CHECKING:
    from qnnlint.runtime_check.observations import Observations
    from qnnlint.schemas.estimate import EstimateReport

_MODEL = """
activation (float[1,8] x) => (float[1,8] y) {
  y = Sigmoid(x)
}
"""


def check(context: Context) -> Iterator[Diagnostic]:
    seen = context.runtime
    timed = seen is not None and seen.timings is not None and seen.timings.p50_ms is not None
    # A device's time outranks the estimate, and the estimate outranks the simulator's time.
    if seen is not None and timed and (seen.device != "simulator" or context.estimate is None):
        yield from _timed(context, seen)
    elif context.estimate is not None:
        yield from _estimated(context.estimate)


def _estimated(estimate: EstimateReport) -> Iterator[Diagnostic]:
    latency, high, budget = estimate["latency_ms"], estimate["high_ms"], estimate["budget_ms"]
    if latency is None or high is None or budget is None:
        return
    cpu, remedy = estimate["cpu"], "look at the costliest nodes, quantise to 8 bits, or use smaller inputs"
    subject = f"the estimate{' for the NPU alone' if cpu else ''} is {duration(latency)}"
    if latency > budget:
        yield Diagnostic(
            f"{subject}, over the budget of {budget:g} ms",
            f"mend the fallbacks, {remedy}" if cpu and cpu["compute"] else remedy,
            details=[estimate["evidence"]],
            key="estimate",
            cause="estimate-over-budget",
        )
        return
    doubt = f"its range reaches {duration(high)}" if high > budget else ""
    if cpu and cpu["measured_ms"] is None:
        doubt = "the nodes on the CPU could not be timed"
    elif cpu and cpu["measured_ms"] and high + cpu["measured_ms"] > budget and (cpu["compute"] or not doubt):
        doubt = f"its range reaches {duration(high)}, and the nodes on the CPU take {duration(cpu['measured_ms'])} here"
    if doubt:
        yield Diagnostic(
            f"{subject}, within the budget of {budget:g} ms, but {doubt}",
            "time it on a device, with --runtime-check --remote",
            severity="note",
            key="doubt",
            cause="estimate-near-budget",
        )


def _timed(context: Context, seen: Observations) -> Iterator[Diagnostic]:
    zero_copy = seen.memhandle and seen.memhandle.timings
    timings = zero_copy or seen.timings
    assert timings is not None
    # A budget in the configuration is meant for a device.
    configured = None if seen.device == "simulator" else context.settings.latency_budget
    median, budget = timings.p50_ms, seen.latency_budget_ms or configured
    if median is None or budget is None or median <= budget:
        return
    if seen.device == "simulator":
        where = "the simulator"
        remedy = "the simulator's times say nothing of a device; use --estimate, or measure on one with --remote"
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
        what=(
            "With `--latency-budget MS`, reports an `--estimate`, or a median run of `--runtime-check`, that takes "
            "longer. An estimate within the budget gets a note if its range or the CPU's part goes beyond."
        ),
        why="A fallback or a new export can double a model's latency and leave every output right.",
        remedy=(
            "Mend the fallbacks first, then look at the costliest nodes, which `--estimate` lists, or on a device "
            "`--profile detailed`."
        ),
        proof=(
            "The estimate is the compiler's, scaled by the times that Qualcomm published. A timed run is itself a "
            "measurement, but on x86-64 it is the simulator's, which says nothing of a device."
        ),
        causes={
            "excessive-latency": "the median run takes longer than the budget",
            "estimate-over-budget": "the estimate is over the budget",
            "estimate-near-budget": "the estimate is within the budget, but a device may not be",
        },
        bad=(
            Example("A budget of a nanosecond", _MODEL, "--runtime-check --runs 3 --latency-budget 0.000001"),
            Example("An estimate of over a microsecond", _MODEL, "--estimate --latency-budget 0.001"),
        ),
        good=(Example("A budget of a minute", _MODEL, "--runtime-check --runs 3 --latency-budget 60000"),),
    ),
    check,
)
