from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.refusal_causes import RUN_FAILURES
from qnnlint.rules.shared.refusals import failures

INFO = RuleInfo(
    id="run-failure",
    severity="error",
    evidence="measured",
    summary="the session is created, and its first run fails",
    what="Reports patterns that the compiler accepts and that cannot then be run.",
    why="Placement looks clean and the model loads, so the fault shows only when the application first uses it.",
    remedy="Each finding names the node and a form that runs.",
    proof="Measured on the HTP simulator in onnxruntime-qnn 2.7.0; a device may differ.",
    causes=RUN_FAILURES,
    bad=(
        Example(
            "ArgMax with keepdims between a Conv and an output",
            """
model (float[1,1,4,4] x) => (int64[1,1,4,4] y) <float[2,1,1,1] w = {0.5, -0.5}> {
    scores = Conv(x, w)
    y = ArgMax<axis = 1, keepdims = 1>(scores)
}""",
        ),
    ),
    good=(
        Example(
            "Without keepdims",
            """
model (float[1,1,4,4] x) => (int64[1,4,4] y) <float[2,1,1,1] w = {0.5, -0.5}> {
    scores = Conv(x, w)
    y = ArgMax<axis = 1, keepdims = 0>(scores)
}""",
        ),
    ),
)


def check(ctx: Context) -> Iterator[Diagnostic]:
    return failures(ctx, {"run-fails": "the first run fails"})


RULE = Rule(INFO, check)
