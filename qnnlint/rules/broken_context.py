"""A compiled model whose context binary cannot be loaded."""

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.example_models import COMPILED_MODEL, PLAIN_MODEL
from qnnlint.rules.shared.startup_flaws import flaws_about

RULE = Rule(
    RuleInfo(
        id="broken-context",
        severity="error",
        evidence="measured",
        summary="a compiled model whose context binary cannot be loaded",
        what=(
            "Checks each `EPContext` node and the header of its binary. The binary may be missing, empty, cut short, "
            "a Git LFS pointer, outside the model's folder, or another model's. The node may have the wrong "
            "`main_context` or `embed_mode`, another provider's `source`, or shapes that differ from the compiled "
            "ones."
        ),
        why=(
            "A compiled model has no CPU fallback, so the session fails. A binary left from another compilation can "
            "abort the process, or run in the model's place without a word."
        ),
        remedy=(
            "Ship the `.onnx` and the `.bin` that were written together, in one folder and under their own names, or "
            "compile with `ep.context_embed_mode=1`."
        ),
        proof=(
            "Each fault was made in contexts compiled by onnxruntime-qnn 2.7.0, and loaded on the simulator. The "
            "binary's format is undocumented: its header was decoded from QAIRT 2.48 to 2.51, other versions are not "
            "judged, and damage inside the payload is not seen."
        ),
        causes={
            "context-missing": "the binary is missing",
            "context-outside": "the binary's path leaves the model's folder",
            "context-unchecked": "the model has no folder in which to look for the binary",
            "context-empty": "a main context names no binary",
            "context-damaged": "the binary is cut short, or is something else",
            "context-embed-mode": "embed_mode does not fit what the node holds",
            "context-main-context": "no node is a main context",
            "context-multi-soc": "the node and the binary disagree on the number of chips",
            "context-source": "the node is for another provider",
            "context-dynamic": "an input of the compiled graph is declared dynamic",
            "context-graph": "the binary has no graph of the node's name",
            "context-signature": "the binary's inputs and outputs are not the node's",
            "context-stale": "the binary comes from another compilation",
        },
        bad=(
            Example("The binary is missing", COMPILED_MODEL),
            Example(
                "The binary is a Git LFS pointer",
                COMPILED_MODEL,
                files={"model_qnn.bin": "version https://git-lfs.github.com/spec/v1\n"},
            ),
        ),
        good=(Example("The source model, which the device compiles", PLAIN_MODEL),),
    ),
    flaws_about("broken-context", "context-"),
)
