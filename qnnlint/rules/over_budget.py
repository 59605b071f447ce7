from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.wording import count

_ISLAND = """
model (float[1,8] x) => (float[1,8] y) {
    before = Sigmoid(x)
    island = Hardmax(before)
    y = Tanh(island)
}"""

INFO = RuleInfo(
    id="over-budget",
    severity="error",
    evidence="measured",
    summary="placement is worse than the configured budget",
    what="Compares the placement with `max-partitions` and `min-compute-share`. It is silent unless one is set.",
    why="A team that accepts some fallbacks still wants to hear when they grow. A broken budget is an error, and no "
    "baseline hides it, so that it gates CI whatever else has been accepted.",
    remedy="Mend the costliest fallback, which is listed first, or change the budget.",
    proof="Partitions are predicted as onnxruntime-qnn 2.7.0 forms them. The compute share is an estimate from "
    "operation counts, not a timing.",
    causes={
        "max-partitions": "there are more partitions than allowed",
        "min-compute-share": "less of the compute is on the target than required",
    },
    bad=(
        Example("Two partitions", _ISLAND, files={"qnnlint.yaml": "max-partitions: 1\n"}),
        Example("Too little on the NPU", _ISLAND, "--min-compute-share 99%"),
    ),
    good=(Example("Within the budget", _ISLAND, "--max-partitions 2"),),
)


def check(ctx: Context) -> Iterator[Diagnostic]:
    most, least = ctx.settings.max_partitions, ctx.settings.min_compute_share
    partitions, share = len(ctx.placement.partitions), ctx.placement.compute_share
    if most is not None and partitions > most:
        yield Diagnostic(
            f"the graph is cut into {count(partitions, 'partition')}, over the budget of {most}",
            "mend the fallbacks that cut it, or raise max-partitions",
            key="max-partitions",
            cause="max-partitions",
        )
    if least is not None and share < least:
        yield Diagnostic(
            f"{int(share * 1e4) / 100:g}% of compute is on the {ctx.target.device}, "
            f"under the budget of {least * 100:g}%",
            "mend the costliest fallback, or lower min-compute-share",
            key="min-compute-share",
            cause="min-compute-share",
        )


RULE = Rule(INFO, check)
