"""The target computes other numbers than the CPU provider."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qnnlint.evidence import Severity
from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Context, Diagnostic, Rule

if TYPE_CHECKING:
    from qnnlint.runtime_check.observations import Observations

_RANKING_OPS = ("ArgMax", "ArgMin", "TopK", "NonMaxSuppression")
_MOST_OUTPUTS = 4

_RESIZE = """
shrink (float[1,2,9,9] x) => (float[1,2,5,5] y) <float[4] scales = {1, 1, 0.65, 0.65}> {
  y = Resize<mode = "linear">(x, "", scales)
}
"""

_RESIZE_BY_SIZES = """
shrink (float[1,2,9,9] x) => (float[1,2,5,5] y) <int64[4] sizes = {1, 2, 5, 5}> {
  y = Resize<mode = "linear">(x, "", "", sizes)
}
"""


def check(context: Context) -> Iterator[Diagnostic]:
    seen = context.runtime
    faults = {output.backend.name: output.fault for output in seen.outputs if output.fault} if seen else {}
    if seen is None or not faults:
        return
    from qnnlint.rules.shared.runtime_stops import repro_advice

    (name, fault), *others = faults.items()
    details = [f"also '{other}': {how}" for other, how in others[:_MOST_OUTPUTS]]
    remedy = "give --search-seconds a budget to find the first node that goes wrong"
    if context.graph.nodes_of("EPContext"):
        remedy = "run the check on the model that this one was compiled from, to find the first node that goes wrong"
    if (first := seen.divergence) is not None:
        which = (
            "the first wrong node is" if first.exact else "when --search-seconds ran out, the earliest wrong node was"
        )
        details.append(f"{which} {first.node.name} ({first.node.op_type}): {first.fault}")
        remedy = f"rewrite this {first.node.op_type}, or keep it on the CPU; {repro_advice(seen)}"
    severity = _severity(context, seen)
    if severity == "note":
        remedy = "its inputs agree, so rounding has probably reordered near ties; check the scores instead"
    if seen.inputs_generated:
        remedy += "\nthe inputs were generated; confirm it with real ones through --inputs"
    where = "the simulator" if seen.device == "simulator" else f"the {context.target.device}"
    yield Diagnostic(
        f"the output '{name}' is not what the CPU provider computes, on {where}: {fault}",
        remedy,
        nodes=[first.node] if first else (),
        tensors=[tensor for tensor in context.graph.outputs if tensor.name in faults],
        severity=severity,
        details=details,
    )


def _severity(context: Context, seen: "Observations") -> Severity:
    first = seen.divergence
    if first is not None and first.exact and first.node.op_type in _RANKING_OPS:
        return "note"
    # Noise lies far from what a model was calibrated on, and errors grow there.
    uncalibrated = seen.inputs_generated and context.graph.nodes_of("QuantizeLinear")
    return "warning" if uncalibrated else "error"


RULE = Rule(
    RuleInfo(
        id="wrong-output",
        severity="error",
        evidence="measured",
        summary="the target computes other numbers than the CPU provider",
        what=(
            "With `--runtime-check`, compares each output with the CPU provider's for the same model and inputs. An "
            "output is wrong when its cosine is below `--min-cosine`, its error is as large as that angle allows, or "
            "it holds NaN or Inf that should not be there. The first node that goes wrong is found by bisection.\n\n"
            "It is a warning for a quantised model on generated inputs, and a note when only the order of near ties "
            "differs, as after `ArgMax` or `TopK`."
        ),
        why="The runtime gives no message. The model is wholly on the NPU, fast, and wrong.",
        remedy=(
            "Rewrite the node that is named. The usual causes are values beyond fp16 or int32, and a few ops whose "
            "attributes the backend reads differently; other rules name the cure where it is known."
        ),
        proof=(
            "The finding is itself an observation, on the device or simulator that the report names. What the "
            "simulator shows may differ on silicon."
        ),
        bad=(Example("Scales that are not the ratio of the sizes", _RESIZE, "--runtime-check"),),
        good=(Example("The sizes themselves", _RESIZE_BY_SIZES, "--runtime-check"),),
    ),
    check,
)
