"""A context compiled for another backend, chip or release."""

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.example_models import COMPILED_MODEL
from qnnlint.rules.shared.startup_flaws import flaws_about

RULE = Rule(
    RuleInfo(
        id="mismatched-context",
        severity="error",
        evidence="source",
        summary="a context compiled for another backend, chip or release",
        what=(
            "Reads what a context was built for from its binary, or else from the model's metadata, and applies the "
            "provider's own on-device test. A context cannot load if its backend differs, its architecture is higher, "
            "it predates v73 on a chip from v73 on, it needs more VTCM, or its SDK is newer than that of "
            "`--runtime-version`. One that loads but was made for another chip is a note, as is any chip mismatch "
            "while the chip is only assumed."
        ),
        why=(
            "The session fails on the device, usually with `QNN_CONTEXT_ERROR_INVALID_ARGUMENT` or "
            "`CREATE_FROM_BINARY`, after passing every test on the build machine."
        ),
        remedy=(
            "Compile with the target's `soc_model` and with the oldest release that you ship. A list such as "
            "`soc_model=60,69` serves several chips from one model."
        ),
        proof=(
            "The chip, architecture and VTCM size were read back from contexts compiled for several chips. The "
            "simulator loads all of them whatever its own chip, so it cannot show a mismatch: that verdict comes from "
            "the provider's source. Binaries from 2.7.0 were observed to fail on 2.4.0 to 2.6.0, and older ones to "
            "run on 2.7.0."
        ),
        causes={
            "context-backend": "the context is for another backend",
            "context-chip": "the context is for another chip",
            "context-release": "the context comes from a newer release",
        },
        bad=(
            Example("Built for v79, bound for v73", COMPILED_MODEL, "--soc x-elite"),
            Example("Built by a newer release", COMPILED_MODEL, "--soc SM8750 --runtime-version 2.5.0"),
        ),
        good=(Example("The chip that it was built for", COMPILED_MODEL, "--soc SM8750"),),
    ),
    flaws_about("mismatched-context", "context-"),
)
