from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.refusal_causes import REFUSED, SESSION_FAILURES
from qnnlint.rules.shared.refusals import failures

_CONV = """
model (float[1,1,4,4] x) => (float[1,1,4,4] y) <float[1,1,1,1] w = {0.5}> {
    y = Conv(x, w)
}"""

INFO = RuleInfo(
    id="session-failure",
    severity="error",
    evidence="measured",
    summary="creating the session fails or crashes",
    what="Reports the refusals that are fatal rather than a fallback: a layout-sensitive op that is refused after "
    "the NHWC rewrite, a graph that validates and then fails to compose or finalise, a crash, a node with no CPU "
    "kernel to fall back on, and an opset or IR version that the runtime does not know.",
    why="The application cannot load the model at all, and the runtime's own message seldom names the node.",
    remedy="Each finding names the node and an accepted form. `--fix` mends the common patterns.",
    proof="Measured with onnxruntime-qnn 2.7.0 and ONNX Runtime 1.32, on the x86 compiler.",
    causes=SESSION_FAILURES | REFUSED,
    bad=(
        Example("A float Conv on a chip that has no float", _CONV, "--soc QCS6490"),
        Example(
            "An opset newer than the runtime",
            '<ir_version: 10, opset_import: ["": 99]>\nmodel (float[1,8] x) => (float[1,8] y) {\n    y = Relu(x)\n}',
        ),
    ),
    good=(Example("The same Conv on a chip with float", _CONV, "--soc SM8650"),),
)


def check(ctx: Context) -> Iterator[Diagnostic]:
    return failures(
        ctx,
        {
            "fails": "session creation fails",
            "crashes": "session creation crashes the process",
            "hangs": "session creation hangs",
        },
    )


RULE = Rule(INFO, check)
