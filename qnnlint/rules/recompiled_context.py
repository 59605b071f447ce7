"""A compiled model that is being compiled again."""

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.example_models import COMPILED_MODEL, PLAIN_MODEL
from qnnlint.rules.shared.startup_flaws import flaws_about

RULE = Rule(
    RuleInfo(
        id="recompiled-context",
        severity="error",
        evidence="measured",
        summary="a compiled model that is being compiled again",
        what=(
            "Finds `ep.context_enable=1`, the DLC dump, or the IR or Saver backend, on a model that already has QNN "
            "`EPContext` nodes."
        ),
        why=(
            "Session creation fails with `returned a NULL EPContext node`. It happens when an application keeps one "
            "set of options for the first start and for later ones."
        ),
        remedy="Set the option only for the source model, and load the compiled one without it.",
        proof="Observed with onnxruntime-qnn 2.7.0 on a context that it had compiled.",
        bad=(Example("A compiled model", COMPILED_MODEL, "--session-option ep.context_enable=1"),),
        good=(Example("The source model", PLAIN_MODEL, "--session-option ep.context_enable=1"),),
    ),
    flaws_about("recompiled-context"),
)
