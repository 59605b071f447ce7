"""The target computes other numbers than the CPU provider."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qnnlint.evidence import Severity
from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.commands import command_for
from qnnlint.rules.shared.remedies import keep_on_cpu
from qnnlint.wording import listing

if TYPE_CHECKING:
    from qnnlint.model.graph import Tensor
    from qnnlint.runtime_check.accuracy import Accuracy
    from qnnlint.runtime_check.layers.search import Search
    from qnnlint.runtime_check.observations import Observations

_RANKING_OPS = ("ArgMax", "ArgMin", "TopK", "NonMaxSuppression")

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
    seen, accuracy = context.runtime, context.accuracy
    faulty = accuracy.faulty("backend") if accuracy else []
    if seen is None or accuracy is None or not faulty:
        return
    from qnnlint.rules.shared.harmful_layers import output_details, search_details

    first, search = faulty[0], accuracy.searches.get("backend")
    tensors = [tensor for tensor in context.graph.outputs if any(tensor.name == each.name for each in faulty)]
    severity: Severity = "warning" if _is_doubtful(context, accuracy) else "error"
    remedy = _remedy(context, seen, search)
    if _only_reorders_ties(context, tensors, search):
        severity, remedy = "note", "rounding has probably reordered near ties; check the scores instead"
    if accuracy.inputs_generated:
        remedy += "\nthe inputs were generated; confirm it with real ones through --inputs"
    where = "the simulator" if seen.device == "simulator" else f"the {context.target.device}"
    yield Diagnostic(
        f"the output '{first.name}' is not what the CPU provider computes, on {where}: {first.worst.fault}",
        remedy,
        nodes=[node for layer in search.culprits for node in layer.nodes] if search else (),
        tensors=tensors,
        severity=severity,
        details=[*output_details(accuracy, faulty), *search_details(search)],
    )


def _remedy(context: Context, seen: Observations, search: Search | None) -> str:
    from qnnlint.rules.shared.harmful_layers import search_advice
    from qnnlint.rules.shared.runtime_stops import repro_advice

    if context.graph.nodes_of("EPContext"):
        return "run the check on the model that this one was compiled from, to find the layers behind it"
    if search is None or search.verdict == "not-found":
        remedy = search_advice(search) or f"to narrow it down, {keep_on_cpu(context, [])}"
    elif search.culprits:
        op_types = listing(dict.fromkeys(layer.node.op_type for layer in search.culprits))
        which = f"this {op_types}" if len(search.culprits) == 1 else f"these nodes ({op_types})"
        remedy = f"rewrite {which}, or {keep_on_cpu(context, [layer.node for layer in search.culprits])}"
    elif context.graph.nodes_of("QuantizeLinear"):
        remedy = "no one node is to blame; finer activations make the model steadier, and --reference shows where"
    else:
        remedy = "no one node is to blame; the model needs more precision than fp16 has"
    saved = {artefact.kind: artefact.path for artefact in seen.artefacts}
    if "repro-inputs" not in saved:
        return f"{remedy}; {repro_advice(seen)}"
    flags = ("--runtime-check", "--inputs", saved["repro-inputs"], "--min-cosine", seen.repro_cosine)
    return f"{remedy}; this reproduces it:\n{command_for(context, saved['repro'], *flags)}"


def _is_doubtful(context: Context, accuracy: Accuracy) -> bool:
    """Noise lies far from what a model was calibrated on, awkward values may never come, and drift has no cure here."""
    search, quantised = accuracy.searches.get("backend"), context.graph.nodes_of("QuantizeLinear")
    drifts = search is not None and search.verdict == "spread"
    only_awkward = all(summary.worst.is_awkward for summary in accuracy.faulty("backend"))
    return only_awkward or bool(quantised and (accuracy.inputs_generated or drifts))


def _only_reorders_ties(context: Context, outputs: list[Tensor], search: Search | None) -> bool:
    from qnnlint.runtime_check.export import ancestors

    if search is None or search.verdict == "not-found":
        return False
    if search.culprits:
        return all(layer.node.op_type in _RANKING_OPS for layer in search.culprits)
    ranked = (any(node.op_type in _RANKING_OPS for node in ancestors(context.graph, [x])) for x in outputs)
    return all(ranked)


RULE = Rule(
    RuleInfo(
        id="wrong-output",
        severity="error",
        evidence="measured",
        summary="the target computes other numbers than the CPU provider",
        what=(
            "With `--runtime-check`, compares each output with the CPU provider's for the same model and inputs. An "
            "output is wrong when its cosine is below `--min-cosine`, its error is as large as that angle allows, or "
            "it holds NaN or Inf that should not be there. The worst sample counts. Each layer's own error is then "
            "measured and weighed by its effect on the output, and the layers that cause most of it are named.\n\n"
            "It is a warning when only generated awkward values show it, and for a quantised model on generated "
            "inputs or with no layer at fault. It is a note when only the order of near ties differs, as after "
            "`ArgMax` or `TopK`."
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
