"""Options that fail the session or abort the process."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.placement.startup.saving import UNSAVEABLE
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.example_models import PLAIN_MODEL
from qnnlint.rules.shared.startup_flaws import flaws_about

_fatal_values = flaws_about("fatal-option")


def check(context: Context) -> Iterator[Diagnostic]:
    yield from _fatal_values(context)
    for refusal, _ in context.placement.failures:
        if refusal is UNSAVEABLE:
            yield Diagnostic(
                refusal.reason, refusal.remedy, key="optimized_model_filepath", cause="saves-optimised-model"
            )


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
            "sharing with embedded contexts, offline memhandle compilation before 2.4.0, `optimized_model_filepath` "
            "once the provider takes a node, and `ep.context_enable=1` where the compiled model exists. What fails "
            "only on an x86-64 host is not reported."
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
            "saves-optimised-model": "the session is to save an optimised model that holds compiled nodes",
            "context-exists": "the compiled model that the session is to write exists already",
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
            Example("Saving the optimised model", PLAIN_MODEL, "--session-option optimized_model_filepath=saved.onnx"),
            Example(
                "Compiling a second time",
                PLAIN_MODEL,
                "--session-option ep.context_enable=1",
                {"model_ctx.onnx": PLAIN_MODEL},
            ),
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
    check,
)
