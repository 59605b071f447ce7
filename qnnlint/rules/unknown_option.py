"""An option key that the runtime never reads."""

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.example_models import PLAIN_MODEL
from qnnlint.rules.shared.startup_flaws import flaws_about

RULE = Rule(
    RuleInfo(
        id="unknown-option",
        severity="warning",
        evidence="measured",
        summary="an option key that the runtime never reads",
        what=(
            "Checks each provider, session and run option against the keys of the target's release, ONNX Runtime's "
            "own general keys included. It finds misspellings, keys set in the wrong place, retired names, and "
            "options newer than `--runtime-version`."
        ),
        why=(
            "The runtime ignores a key that it does not know, without a log line. The application then runs with the "
            "default, and nobody notices."
        ),
        remedy=(
            "Correct the key, or move it to where the finding says. RPC polling has no option: "
            "`htp_performance_mode=burst` turns it on."
        ),
        proof=(
            "With onnxruntime-qnn 2.7.0, a misspelt key, or one in the wrong case or place, has no effect where the "
            "right key has a visible one. An option's first release is the oldest of 2.3.0 to 2.7.0 whose provider "
            "library holds its name; earlier releases were not examined."
        ),
        causes={
            "unknown-key": "no release reads the key",
            "misplaced-option": "a provider, session or run option is given as another kind",
            "newer-option": "the target's release is older than the option",
        },
        bad=(
            Example("A misspelt key", PLAIN_MODEL, "--ep-option soc_modle=69"),
            Example("A session option given to the provider", PLAIN_MODEL, "--ep-option ep.context_enable=1"),
            Example(
                "An option newer than the target",
                PLAIN_MODEL,
                "--runtime-version 2.5.0 --ep-option enable_htp_graph_splitting=1",
            ),
        ),
        good=(
            Example("The right key", PLAIN_MODEL, "--ep-option soc_model=69"),
            Example(
                "One of ONNX Runtime's own keys", PLAIN_MODEL, "--session-option session.intra_op.allow_spinning=0"
            ),
        ),
    ),
    flaws_about("unknown-option"),
)
