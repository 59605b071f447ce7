"""The real runtime does something else than qnnlint predicted."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.wording import count

_MOST_DETAILS = 8
_HELP = "the report follows the runtime; a lint without --runtime-check will be wrong about this model"

_MODEL = """
pick (float[1,4] x) => (float[1,4] y) <float[1,4] scores = {1, 3, 2, 0}> {
  best = Hardmax(scores)
  y = Mul(x, best)
}
"""


def check(context: Context) -> Iterator[Diagnostic]:
    seen = context.runtime
    if seen is None:
        return
    places = {"cpu": "on the CPU", "qnn": f"on the {context.target.device}", "removed": "optimised away"}
    if seen.differences:
        yield Diagnostic(
            f"the runtime places {count(len(seen.differences), 'node')} otherwise than predicted",
            _HELP,
            nodes=[difference.node for difference in seen.differences],
            key="nodes",
            details=[
                f"{node.name} ({node.op_type}) is {places[actual]}, not {places[predicted]}: {reason}"
                for node, predicted, actual, reason in seen.differences[:_MOST_DETAILS]
            ],
            cause="mispredicted-nodes",
        )
    elif seen.placement is not None and seen.predicted_partitions not in (None, seen.placement.partitions):
        made = count(seen.placement.partitions, "partition")
        yield Diagnostic(
            f"the runtime makes {made}, not the {seen.predicted_partitions} predicted",
            _HELP,
            key="parts",
            cause="mispredicted-partitions",
        )
    for refusal, nodes in seen.refuted:
        yield Diagnostic(
            f"a predicted failure did not happen: {refusal.reason}",
            _HELP,
            nodes,
            key=refusal.cause,
            cause="mispredicted-failure",
        )


RULE = Rule(
    RuleInfo(
        id="wrong-prediction",
        severity="note",
        evidence="measured",
        summary="the real runtime does something else than qnnlint predicted",
        what=(
            "With `--runtime-check`, lists the nodes that the runtime placed otherwise than predicted, a different "
            "number of partitions, and predicted failures that did not happen. The rest of the report follows the "
            "runtime."
        ),
        why=(
            "A lint without the runtime check will be wrong about this model in the same way. The cause is another "
            "runtime release, an option that the prediction does not model, or a gap in qnnlint's data."
        ),
        remedy="Nothing in the model needs to change. Keep `--runtime-check` for it, and report the difference.",
        proof="The placement is read from the session's own record, and the reasons from the provider's op trace.",
        causes={
            "mispredicted-nodes": "nodes run elsewhere than predicted",
            "mispredicted-partitions": "the number of partitions differs",
            "mispredicted-failure": "a predicted failure did not happen",
        },
        bad=(
            Example(
                "The prediction does not follow a limit on constant folding",
                _MODEL,
                "--runtime-check --session-option optimization.constant_folding_max_output_size_in_bytes=1",
            ),
        ),
        good=(Example("With the usual optimisations", _MODEL, "--runtime-check"),),
    ),
    check,
)
