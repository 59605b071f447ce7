"""The real runtime raises an error or crashes."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.remedies import keep_on_cpu

_EMPTY = """
total (float[2,0,4] x) => (float[2,1,4] y) <int64[1] axes = {1}> {
  y = ReduceSum(x, axes)
}
"""

_LABELS = """
labels (float[1,2,8,8] x) => (int64[1,1,8,8] y) <float[2,2,1,1] w = {1, 2, -3, 4}> {
  scores = Conv(x, w)
  y = ArgMax<axis = 1, keepdims = 1>(scores)
}
"""


def check(context: Context) -> Iterator[Diagnostic]:
    seen = context.runtime
    if seen is None or seen.stop is None or seen.outcome not in ("failed", "crashed") or seen.blameless:
        return
    from qnnlint.rules.shared.runtime_stops import PHASE_NAMES, repro_advice, stop_details

    stop = seen.stop
    if seen.culprit is not None:
        remedy = f"rewrite these nodes in another form, or {keep_on_cpu(context, seen.culprit.nodes)}"
        remedy += f"; {repro_advice(seen)}"
    elif stop.phase == "load":
        remedy = "install onnxruntime-qnn again, with a release of onnxruntime that it supports"
    else:
        remedy = "mend what the runtime's message names; try without the options to rule them out"
    yield Diagnostic(
        f"{PHASE_NAMES[stop.phase]} {stop.outcome}: {stop.message.rstrip('.')}",
        remedy,
        nodes=seen.culprit.nodes if seen.culprit else (),
        key=f"{stop.phase}:{stop.outcome}",
        details=stop_details(seen, stop),
        cause=f"runtime-{stop.outcome}",
    )


RULE = Rule(
    RuleInfo(
        id="runtime-failure",
        severity="error",
        evidence="measured",
        summary="the real runtime raises an error or crashes",
        what=(
            "With `--runtime-check`, reports a session that cannot be created or run, with the phase, the signal and "
            "the native log lines that matter. When the runtime names no node, the model is cut down to the fewest "
            "nodes that fail in the same way."
        ),
        why="The application will meet the same error. A crash takes its whole process down, and cannot be caught.",
        remedy=(
            "Write the named nodes in another form: swapping two operands or dropping `keepdims` is often enough. "
            "`--save-repro` writes them as a small model to experiment on, or to send upstream."
        ),
        proof=(
            "The finding is itself an observation, on the device or simulator that the report names. What the "
            "simulator shows may differ on silicon."
        ),
        causes={
            "runtime-failed": "the runtime raised an error",
            "runtime-crashed": "the runtime killed its process",
        },
        bad=(
            Example("A reduction over nothing crashes the compiler", _EMPTY, "--runtime-check"),
            Example("The session is created, and its first run fails", _LABELS, "--runtime-check"),
        ),
        good=(
            Example(
                "Without `keepdims` it runs",
                _LABELS.replace("keepdims = 1", "keepdims = 0").replace("[1,1,8,8] y", "[1,8,8] y"),
                "--runtime-check",
            ),
        ),
    ),
    check,
)
