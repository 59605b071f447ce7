from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.refusal_causes import UNKNOWN
from qnnlint.rules.shared.refusals import diagnostic

INFO = RuleInfo(
    id="unknown-support",
    severity="note",
    evidence="source",
    summary="whether the target takes a node is not known",
    what="Lists the nodes for which there is no evidence either way. They are counted on the target, "
    "and the session is reported as `unknown`.",
    why="The GPU driver has the last word on a node, and it cannot run off a device. Calling such a node fine would "
    "be a guess.",
    remedy="Run `--runtime-check` on a Snapdragon, directly or with `--remote`.",
    proof="The provider's GPU checks in onnxruntime-qnn 2.7.0 pass these nodes, but neither Microsoft's results "
    "from a device nor the provider's tests and documentation settle them.",
    causes=UNKNOWN,
    bad=(
        Example(
            "An op that no result from a GPU covers",
            "model (float[1,8] x) => (float[1,8] y) {\n    y = Softplus(x)\n}",
            "--target qnn-gpu",
        ),
    ),
    good=(
        Example(
            "A form that the provider tests on the GPU",
            "model (float[2,4] a, float[4,2] b) => (float[2,2] y) {\n    y = MatMul(a, b)\n}",
            "--target qnn-gpu",
        ),
    ),
)


def check(ctx: Context) -> Iterator[Diagnostic]:
    for node, refusal in ctx.placement.unknown_nodes.items():
        message = f"support for {node.qualified_type} on the {ctx.target.device} is unknown"
        yield diagnostic(message, refusal, [node], "confirm it on a device with --runtime-check")


RULE = Rule(INFO, check)
