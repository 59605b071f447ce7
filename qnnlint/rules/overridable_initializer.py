"""Initializers that are also inputs, and so not constant."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.wording import count

_TILE = """
tile (float[1,8] x) => (float[1,16] y)
<int64[2] repeats = {1, 2}> {
  y = Tile(x, repeats)
}
"""


def check(context: Context) -> Iterator[Diagnostic]:
    graph = context.graph
    tensors = [tensor for tensor in graph.initializers if tensor.overridable]
    if not tensors:
        return
    readers = dict.fromkeys(node for tensor in tensors for node in graph.consumers(tensor))
    on_cpu = [node for node in readers if node in context.placement.cpu_nodes]
    yield Diagnostic(
        f"the graph's inputs include {count(len(tensors), 'initializer')}, which the runtime cannot treat as constant",
        "remove them from the inputs; in PyTorch, export with keep_initializers_as_inputs=False",
        tensors=tensors,
        affected=on_cpu,
        details=[f"read by {count(len(on_cpu), 'node')} on the CPU"] if on_cpu else [],
        rewrites=("drop-initializer-inputs",),
    )


RULE = Rule(
    RuleInfo(
        id="overridable-initializer",
        severity="note",
        evidence="measured",
        summary="initializers that are also inputs, and so not constant",
        what=(
            "Finds initializers that are listed among the graph's inputs, from IR version 4 on. Nodes that fall back "
            "because of them are reported by `unsupported-op`."
        ),
        why=(
            "A caller may replace such a tensor on any run, so the runtime does not treat it as a constant. Nothing "
            "is folded through it, and an op that needs a constant operand is refused."
        ),
        remedy="Remove them from the graph's inputs. In PyTorch, export with `keep_initializers_as_inputs=False`.",
        proof=(
            "With onnxruntime-qnn 2.7.0, a `Tile` whose repeats are also an input stays on the CPU, and runs on HTP "
            "when they are not."
        ),
        bad=(Example("The repeats are also an input", _TILE.replace("x) =>", "x, int64[2] repeats) =>")),),
        good=(Example("The repeats are constant", _TILE),),
    ),
    check,
)
