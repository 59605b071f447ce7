"""A model that does not fit in a 2 GB protobuf."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.placement.startup.files import PROTOBUF_LIMIT
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.memory import memory
from qnnlint.rules.shared.startup_flaws import flaws_about
from qnnlint.wording import byte_size

_LARGE = """
large (float16[1,16384] x) => (float16[49152,16384] y)
<float16[49152,16384] gain = ["location": "gain.bin", "length": "1610612736"],
 float16[49152,16384] bias = ["location": "bias.bin", "length": "1610612736"]> {
  h = Mul(x, gain)
  y = Add(h, bias)
}
"""
_oversized_file = flaws_about("oversized-model", "oversized-")


def check(context: Context) -> Iterator[Diagnostic]:
    yield from _oversized_file(context)
    target = context.target
    if not (target.session_flag("ep.context_enable") and target.session_flag("ep.context_embed_mode")):
        return
    size = context.shared(memory).weight_bytes or 0
    if size > PROTOBUF_LIMIT:
        yield Diagnostic(
            f"ep.context_embed_mode=1 puts about {byte_size(size)} of weights into a file that cannot exceed 2 GB",
            "set ep.context_embed_mode=0",
            key="embedded",
            severity="warning",
            evidence="documented",
            cause="oversized-embedded-context",
        )


RULE = Rule(
    RuleInfo(
        id="oversized-model",
        severity="error",
        evidence="measured",
        summary="a model that does not fit in a 2 GB protobuf",
        what=(
            "Finds a model file of 2 GB or more (an error), and a compilation with `ep.context_embed_mode=1` whose "
            "weights alone would make one (a warning)."
        ),
        why="An ONNX file is one protobuf message, which the runtime can neither read nor write from 2 GB on.",
        remedy="Save the weights as external data, and compile with `ep.context_embed_mode=0`.",
        proof=(
            "onnxruntime 1.32 was observed to refuse a file just over 2 GB. The size of a compiled model is estimated "
            "from its weights, as the target stores them; no context of that size was compiled."
        ),
        causes={
            "oversized-file": "the model file has 2 GB or more",
            "oversized-embedded-context": "the compiled model would not fit in one file",
        },
        bad=(
            Example(
                "3 GB of weights, to be embedded",
                _LARGE,
                "--session-option ep.context_enable=1 --session-option ep.context_embed_mode=1",
            ),
        ),
        good=(Example("The binary in a file of its own", _LARGE, "--session-option ep.context_enable=1"),),
    ),
    check,
)
