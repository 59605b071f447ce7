"""A runtime release that the support data was not measured on."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.qnn.profile import profile_of
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.example_models import PLAIN_MODEL
from qnnlint.target.target import MEASURED_RELEASES


def check(context: Context) -> Iterator[Diagnostic]:
    profile, asked = profile_of(context.target), context.target.runtime
    if not profile.is_measured:
        yield Diagnostic(
            f"onnxruntime-qnn {asked} was not measured, so this is the answer for {profile.release}; placement and "
            "numbers may both differ",
            f"confirm them with --runtime-check, with onnxruntime-qnn {asked} installed",
        )


RULE = Rule(
    RuleInfo(
        id="unmeasured-runtime",
        severity="note",
        evidence="measured",
        summary="a runtime release that the support data was not measured on",
        what=f"Says so when `--runtime-version` is not from {MEASURED_RELEASES[0]} to {MEASURED_RELEASES[-1]}. A patch "
        "release counts as its minor one.",
        why="Each release changes which ops the provider takes, and which it computes wrongly. qnnlint answers for the "
        "nearest release that was measured.",
        remedy="Run `--runtime-check` with the target's release installed.",
        proof="Releases before 2.3.0 have no wheel for x86-64 Linux, and so cannot be measured. The provider's 2.0 "
        "source has no builder for over 20 op types that 2.7.0 has.",
        bad=(Example("A release with QNN built in", PLAIN_MODEL, "--runtime-version 1.24.4"),),
        good=(Example("An older release that was measured", PLAIN_MODEL, "--runtime-version 2.4.0"),),
    ),
    check,
)
