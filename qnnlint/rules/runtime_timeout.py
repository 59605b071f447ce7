"""The real runtime misses its deadline."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.remedies import keep_on_cpu

_MODEL = """
activation (float[1,8] x) => (float[1,8] y) {
  y = Sigmoid(x)
}
"""


def check(context: Context) -> Iterator[Diagnostic]:
    seen = context.runtime
    if seen is None or seen.stop is None or seen.outcome != "timeout":
        return
    from qnnlint.rules.shared.runtime_stops import PHASE_NAMES, repro_advice, stop_details

    stop = seen.stop
    remedy = "raise --timeout if it is merely slow"
    if seen.culprit is not None:
        remedy += f"; otherwise rewrite these nodes, or {keep_on_cpu(context, seen.culprit.nodes)}"
        remedy += f"; {repro_advice(seen)}"
    elif stop.phase in ("create", "first-run") and not seen.searched:
        remedy += f"; if it hangs, --search-seconds {max(20 * seen.timeout, 60):.0f} looks for the nodes at fault"
    if seen.device == "simulator" and stop.phase in ("first-run", "samples", "timed-runs"):
        remedy += "\nthe simulator runs a model far more slowly than a device"
    yield Diagnostic(
        f"{PHASE_NAMES[stop.phase]} did not finish within {seen.timeout:g} s, and was ended",
        remedy,
        nodes=seen.culprit.nodes if seen.culprit else (),
        key=stop.phase or "",
        details=stop_details(seen, stop),
    )


RULE = Rule(
    RuleInfo(
        id="runtime-timeout",
        severity="error",
        evidence="measured",
        summary="the real runtime misses its deadline",
        what=(
            "With `--runtime-check`, reports a phase that takes longer than `--timeout`: loading the runtime, creating "
            "the session, the first run or the timed runs. The runtime's whole process tree is then ended."
        ),
        why="A compiler that hangs gives no error. The application just never starts.",
        remedy=(
            "Large models compile for minutes, so first raise `--timeout`. For a true hang, `--search-seconds` or "
            "`--save-repro` cuts the model down to the nodes that cause it."
        ),
        proof="The finding is itself an observation. A deadline cannot tell a hang from slow work.",
        bad=(Example("A deadline that nothing can meet", _MODEL, "--runtime-check --timeout 0.01"),),
        good=(Example("The default deadline", _MODEL, "--runtime-check"),),
    ),
    check,
)
