"""A graph that is cut into many partitions."""

from collections import Counter
from collections.abc import Iterator

from qnnlint.finding import MANY_PARTITIONS, Example, RuleInfo
from qnnlint.ort.verdict import DYNAMIC_SHAPE, NO_FLOAT
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.wording import byte_size, count, listing

# These keep good ops on the CPU, and another finding says what to do about them.
_WHOLESALE = (DYNAMIC_SHAPE, NO_FLOAT)

_CHAIN = """
chain (float[1,8] x) => (float[1,8] y) {
  a = Tanh(x)
  b = Hardmax(a)
  c = Tanh(b)
  d = Hardmax(c)
  e = Tanh(d)
  f = Hardmax(e)
  y = Tanh(f)
}
"""


def check(context: Context) -> Iterator[Diagnostic]:
    placement = context.placement
    # A compiled model may hold many contexts by design, with nothing between them.
    on_cpu = {node: refusal for node, refusal in placement.cpu_nodes.items() if not node.is_qdq}
    op_types = Counter(node.op_type for node, refusal in on_cpu.items() if refusal.cause not in _WHOLESALE)
    if len(placement.partitions) < MANY_PARTITIONS or 2 * op_types.total() <= len(on_cpu):
        return
    copied = sum(crossing.tensor.nbytes or 0 for crossing in placement.crossings)
    commonest = listing((f"{op_type} ({number:,})" for op_type, number in op_types.most_common()), most=3)
    yield Diagnostic(
        f"fallbacks cut the model into {len(placement.partitions):,} partitions",
        f"mend the commonest ops on the CPU first: {commonest}",
        details=[f"every run copies {count(len(placement.crossings), 'tensor')}, at least {byte_size(copied)}"],
    )


RULE = Rule(
    RuleInfo(
        id="many-partitions",
        severity="note",
        evidence="measured",
        summary="a graph that is cut into many partitions",
        what=(
            "Says so when fallbacks cut the model into four or more partitions, and names the op types that run "
            "between them. It is silent when most of those are kept there by a dynamic shape or a chip without float."
        ),
        why=(
            "Each partition is compiled and launched on its own, and its tensors are copied to and from the CPU on "
            "every run. A few cheap nodes can cost more in this way than the target saves."
        ),
        remedy=(
            "Mend the most frequent op first. Where one end of the model cannot be mended, cut it off and run it as a "
            "model of its own."
        ),
        proof=(
            "The number of partitions was observed with onnxruntime-qnn 2.7.0. What each costs depends on the device, "
            "and the simulator cannot show it."
        ),
        bad=(Example("Three CPU nodes in a chain", _CHAIN),),
        good=(Example("The same chain on the target", _CHAIN.replace("Hardmax", "Softmax")),),
    ),
    check,
)
