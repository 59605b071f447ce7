"""A runtime release that the support data was not measured on."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.example_models import PLAIN_MODEL
from qnnlint.target import MEASURED_RUNTIME, Target


def check(context: Context) -> Iterator[Diagnostic]:
    target = context.target
    if target.runtime != MEASURED_RUNTIME:
        likely = "fewer" if target.runtime_release < Target().runtime_release else "more"
        yield Diagnostic(
            f"op support was measured on onnxruntime-qnn {MEASURED_RUNTIME}; {target.runtime} may take {likely} nodes",
            f"confirm the placement with --runtime-check, with onnxruntime-qnn {target.runtime} installed",
        )


RULE = Rule(
    RuleInfo(
        id="unmeasured-runtime",
        severity="note",
        evidence="measured",
        summary="a runtime release that the support data was not measured on",
        what="Says so when `--runtime-version` is not the release on which op support was measured.",
        why=(
            "Each release changes which ops the provider takes. Options and compiled contexts are judged for the "
            "release that you name, but placement is not."
        ),
        remedy="Run `--runtime-check` with the target's release installed.",
        proof=(
            "The support data was measured on one release, which the finding names. Others differ: the provider's 2.0 "
            "source has no builder for over 20 op types that 2.7.0 has."
        ),
        bad=(Example("An older release", PLAIN_MODEL, "--runtime-version 2.4.0"),),
        good=(Example("The measured release", PLAIN_MODEL),),
    ),
    check,
)
