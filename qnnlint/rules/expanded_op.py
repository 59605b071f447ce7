"""An op that the runtime expands after it has drawn the partitions."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.ort.kernels import has_kernel
from qnnlint.qnn.profile import profile_of
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.target import HTP
from qnnlint.wording import count

_BETWEEN = "g (float[4,16] x) => (float[4,16] y) {{\n  a = Relu(x)\n  {}\n  y = Sigmoid(b)\n}}"


def check(ctx: Context) -> Iterator[Diagnostic]:
    placement = ctx.placement
    if len(placement.partitions) < 2:
        return
    simplified = {origin: node for node in placement.graph.walk() for origin in node.origins}
    onnxruntime = profile_of(ctx.target).onnxruntime
    for partition in placement.partitions:
        origins = dict.fromkeys(origin for unit in partition for origin in unit.origins)
        calls = [each for each in origins if each in simplified and not has_kernel(simplified[each], onnxruntime)]
        kept = {unit.op_type for unit in partition}
        for call in calls:
            if call.op_type not in kept and simplified[call].op_type == call.op_type:
                yield Diagnostic(
                    f"the runtime expands {call.op_type} only after drawing the partitions, so it gets one of its own",
                    "write it with the ops that it stands for",
                    [call],
                    key=call.op_type,
                    details=[f"the model has {count(len(placement.partitions), 'partition')}"],
                    rewrites=("legalise",),
                    refused=True,
                )


RULE = Rule(
    RuleInfo(
        id="expanded-op",
        severity="note",
        evidence="measured",
        summary="an op that runs on the NPU but splits the graph",
        what="Finds ops that neither the provider nor the CPU takes as they are, and that ONNX defines by other ops.",
        why=(
            "The runtime replaces such an op by its definition and offers that to the provider, but the partitions "
            "around it are settled by then. Nothing runs on the CPU, yet each partition is launched on its own, with "
            "its tensors copied in between."
        ),
        remedy="Write the op out, such as Mish as `x * Tanh(Softplus(x))`. `--fix` does so.",
        proof="With onnxruntime-qnn 2.7.0, a Mish between two other ops gives three partitions and no CPU node.",
        bad=(Example("Mish between two ops", _BETWEEN.format("b = Mish(a)")),),
        good=(Example("Mish written out", _BETWEEN.format("s = Softplus(a)\n  t = Tanh(s)\n  b = Mul(a, t)")),),
        targets=(HTP,),
    ),
    check,
)
