"""External weights that the runtime cannot read."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.placement.startup.files import UNSIZED_WEIGHT
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.startup_flaws import flaws_about

_EXTERNAL = """
external (float[1,2] x) => (float[1,2] y)
<float[2] w = ["location": "weights.bin", "length": "8"]> {
  y = Add(x, w)
}
"""
_unreadable_files = flaws_about("broken-external-data", "weights-")


def check(context: Context) -> Iterator[Diagnostic]:
    yield from _unreadable_files(context)
    for refusal, nodes in context.placement.failures:
        if refusal is UNSIZED_WEIGHT:
            yield Diagnostic(
                refusal.reason, refusal.remedy, nodes, key="length", whole_model=True, cause="weights-length"
            )


RULE = Rule(
    RuleInfo(
        id="broken-external-data",
        severity="error",
        evidence="measured",
        summary="external weights that the runtime cannot read",
        what=(
            "Finds weights files that are missing, too short or outside the model's folder, and weights on the target "
            "whose `length` entry is absent or wrong. A file that holds only unused initializers is a note."
        ),
        why=(
            "Session creation fails. ONNX allows `length` to be left out and the CPU provider copes, but QNN then "
            "fails with `Failed to compose Qnn graph`."
        ),
        remedy=("Ship the weights beside the model under the name that it records. After a clone, run `git lfs pull`."),
        proof="Each fault was observed with onnxruntime-qnn 2.7.0 and onnxruntime 1.32.",
        causes={
            "weights-missing": "a file of weights is missing",
            "weights-outside": "a file of weights is outside the model's folder",
            "weights-short": "a file of weights is too short",
            "weights-length": "a weight has no correct `length` entry",
        },
        bad=(
            Example("The file is missing", _EXTERNAL),
            Example("The file is short", _EXTERNAL, files={"weights.bin": "0000"}),
        ),
        good=(Example("The file is whole", _EXTERNAL, files={"weights.bin": "00000000"}),),
    ),
    check,
)
