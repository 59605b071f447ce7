"""Options that fail the session or abort the process."""

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.example_models import PLAIN_MODEL
from qnnlint.rules.shared.startup_flaws import flaws_about

RULE = Rule(
    RuleInfo(
        id="fatal-option",
        severity="error",
        evidence="measured",
        summary="options that fail the session or abort the process",
        what=(
            "Finds values and combinations that the provider refuses: both `backend_type` and `backend_path`, text "
            "for a number, profiling with no file, a DLC dump with no folder, chip lists outside offline compilation, "
            "`htp_bf16_enable` or `extended_udma` on a chip without them, a faulty `op_affinity` file, weight "
            "sharing with embedded contexts, and offline memhandle compilation before 2.4.0. What fails only on an "
            "x86-64 host is not reported."
        ),
        why=(
            "Session creation raises, often with `Unknown exception occurred while creating QNN EP`, which names no "
            "cause. Some of these end the process."
        ),
        remedy="Change the option as the finding says.",
        proof=(
            "Each was observed with onnxruntime-qnn 2.7.0 on x86-64 Linux. The memhandle crash was observed with "
            "2.3.0 and not with 2.4.0 to 2.7.0; earlier releases load the device's library unconditionally, by their "
            "source."
        ),
        causes={
            "invalid-value": "the runtime does not accept the option's value",
            "incomplete-options": "the option needs another that is not set",
            "conflicting-options": "two options cannot be used together",
            "option-for-other-chip": "the chip lacks what the option asks for",
            "affinity-file": "the op_affinity file is missing or refused",
            "compiled-without-backend": "an option stops the backend that a compiled model needs",
        },
        bad=(
            Example(
                "Two ways to name the backend",
                PLAIN_MODEL,
                "--ep-option backend_type=htp --ep-option backend_path=QnnHtp.dll",
            ),
            Example("A DLC dump with no folder", PLAIN_MODEL, "--ep-option dump_qnn_ir_dlc=1"),
            Example("Text for a number", PLAIN_MODEL, "--run-option qnn.rpc_control_latency=low"),
        ),
        good=(
            Example("One way to name the backend", PLAIN_MODEL, "--ep-option backend_path=QnnHtp.dll"),
            Example(
                "Shared memory, which fails only on an x86-64 host",
                PLAIN_MODEL,
                "--ep-option enable_htp_shared_memory_allocator=1",
            ),
        ),
    ),
    flaws_about("fatal-option"),
)
