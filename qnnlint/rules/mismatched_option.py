"""An option for another backend or chip."""

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.example_models import PLAIN_MODEL
from qnnlint.rules.shared.startup_flaws import flaws_about

RULE = Rule(
    RuleInfo(
        id="mismatched-option",
        severity="warning",
        evidence="measured",
        summary="an option for another backend or chip",
        what=(
            "Finds HTP options on the GPU backend and the reverse, a backend or chip option that contradicts the "
            "target, an `htp_arch` that `soc_model` overrules, and more VTCM than the chip has."
        ),
        why=(
            "The option does nothing, or the model is compiled for hardware that the target does not have. The "
            "compiler accepts all of these."
        ),
        remedy="Remove the option for this target, or make it agree with the target.",
        proof=(
            "With onnxruntime-qnn 2.7.0, the compiled binary shows that `soc_model` overrules `htp_arch`, and that "
            "`vtcm_mb=16` compiles for an 8 MB chip. That the device refuses such a binary, and which options each "
            "backend reads, come from the provider's source: the simulator cannot show either."
        ),
        causes={
            "option-for-other-backend": "the option is for another backend than the target",
            "option-for-other-chip": "the option is for another chip than the target",
        },
        bad=(
            Example("An HTP option on the GPU", PLAIN_MODEL, "--target qnn-gpu --ep-option htp_performance_mode=burst"),
            Example(
                "An architecture that the chip overrules",
                PLAIN_MODEL,
                "--ep-option soc_model=60 --ep-option htp_arch=81",
            ),
            Example("Too much VTCM", PLAIN_MODEL, "--soc x-elite --ep-option vtcm_mb=16"),
        ),
        good=(
            Example(
                "Options that agree",
                PLAIN_MODEL,
                "--ep-option soc_model=60 --ep-option htp_arch=73 --ep-option vtcm_mb=8",
            ),
        ),
    ),
    flaws_about("mismatched-option"),
)
