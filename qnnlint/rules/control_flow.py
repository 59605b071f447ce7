"""Nodes that stay on the CPU because they are inside control flow."""

from collections import Counter
from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.example_models import LOOP_MODEL, PLAIN_MODEL
from qnnlint.wording import count, listing


def check(context: Context) -> Iterator[Diagnostic]:
    if context.placement.startup.decides:
        return
    for node in context.graph.nodes:
        if not node.subgraphs or node not in context.placement.cpu_nodes:
            continue
        inside = Counter(inner.op_type for subgraph in node.subgraphs for inner in subgraph.walk())
        if inside.keys() <= {"Identity"}:
            continue
        remedy = "unroll it when you export, or export its body as a model and repeat that from the application"
        if node.op_type == "If":
            remedy = "make the condition a constant, or export each branch as a model and choose in the application"
        yield Diagnostic(
            f"{node.op_type} keeps the {count(inside.total(), 'node')} inside it on the CPU",
            remedy,
            [node],
            details=[f"inside: {listing(f'{number} {op_type}' for op_type, number in inside.most_common())}"],
            rewrites=("legalise",),
            refused=True,
        )


RULE = Rule(
    RuleInfo(
        id="control-flow",
        severity="note",
        evidence="measured",
        summary="nodes that stay on the CPU because they are inside control flow",
        what=(
            "Says what is inside each `If`, `Loop` or `Scan` that the target does not take. The refusal itself is "
            "reported by `unsupported-op`."
        ),
        why=(
            "The provider never looks inside a subgraph that runs on the CPU, so every node in it stays there, "
            "however well it would suit the target."
        ),
        remedy=(
            "Unroll a loop of fixed length when you export. Otherwise export the body or each branch as a model of "
            "its own, and drive it from the application."
        ),
        proof=(
            "With onnxruntime-qnn 2.7.0, a `Tanh` in a `Loop` body stays on the CPU, and the same node outside it "
            "does not."
        ),
        bad=(Example("A loop", LOOP_MODEL),),
        good=(Example("The body as a model of its own", PLAIN_MODEL),),
    ),
    check,
)
