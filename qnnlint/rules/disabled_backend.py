"""An option that sends the whole model to the CPU."""

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.example_models import PLAIN_MODEL
from qnnlint.rules.shared.startup_flaws import flaws_about

RULE = Rule(
    RuleInfo(
        id="disabled-backend",
        severity="warning",
        evidence="measured",
        summary="an option that sends the whole model to the CPU",
        what=(
            "Finds options with which the backend does not start: a `soc_model` number that is no HTP chip, an "
            "unknown `qnn_context_priority`, a `backend_path` that is no QNN backend, the CPU backend, and a second "
            "device. Whether an op package exists on the target cannot be known, so that is a note."
        ),
        why=(
            "The session is created, `get_providers()` still lists QNN and the answers are right, but every node runs "
            "on the CPU."
        ),
        remedy="Correct the value. `session.disable_cpu_ep_fallback=1` makes such a session fail instead.",
        proof=(
            "With onnxruntime-qnn 2.7.0 each of these logs `QNN SetupBackend failed`, or refuses every float op, and "
            "leaves no partition. A device may treat `soc_model` differently from the x86-64 compiler; that was not "
            "tried."
        ),
        causes={
            "invalid-value": "the runtime does not accept the option's value",
            "saves-optimised-model": "a session that saves its model in ORT format compiles nothing",
            "option-needs-resource": "the option needs a library, a device or a kind of model that may be absent",
        },
        bad=(
            Example("A part number for a chip number", PLAIN_MODEL, "--ep-option soc_model=8650"),
            Example("An unknown priority", PLAIN_MODEL, "--ep-option qnn_context_priority=highest"),
        ),
        good=(
            Example("The chip number", PLAIN_MODEL, "--ep-option soc_model=57"),
            Example("A known priority", PLAIN_MODEL, "--ep-option qnn_context_priority=high"),
        ),
    ),
    flaws_about("disabled-backend"),
)
