"""A model that was saved after optimisation for another provider."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.decoders import is_from_genai
from qnnlint.wording import listing

_FUSIONS = frozenset(
    {
        "Attention",
        "BiasGelu",
        "BiasSoftmax",
        "DynamicQuantizeMatMul",
        "EmbedLayerNormalization",
        "FastGelu",
        "FusedConv",
        "FusedGemm",
        "MatMulIntegerToFloat",
        "NhwcConv",
        "NhwcFusedConv",
        "NhwcMaxPool",
        "SkipLayerNormalization",
        "SkipSimplifiedLayerNormalization",
    }
)
_BLOCKED_LAYOUT = "com.microsoft.nchwc"
_REMEDY = "lint and ship the model as it was exported, or save it with graph_optimization_level=ORT_ENABLE_BASIC"

_FUSED = """
fused (float[1,1,4,4] x) => (float[1,1,4,4] y)
<float[1,1,1,1] w = {2}> {
  y = com.microsoft.FusedConv<activation = "Relu">(x, w)
}
"""
_EXPORTED = """
exported (float[1,1,4,4] x) => (float[1,1,4,4] y)
<float[1,1,1,1] w = {2}> {
  c = Conv(x, w)
  y = Relu(c)
}
"""


def check(context: Context) -> Iterator[Diagnostic]:
    refused = context.placement.cpu_nodes
    fused = [node for node in refused if node.domain == "com.microsoft" and node.op_type in _FUSIONS]
    if blocked := [node for node in context.graph.nodes if node.domain == _BLOCKED_LAYOUT]:
        message = "the model was saved in the NCHWc layout, which suits only the processor that optimised it"
        yield Diagnostic(
            message,
            _REMEDY,
            blocked,
            affected=fused,
            key="layout",
            evidence="documented",
            whole_model=True,
            rewrites=("legalise",),
            refused=True,
            cause="nchwc-layout",
        )
    elif fused and not context.placement.startup.decides and not is_from_genai(context.graph):
        op_types = listing(sorted({node.op_type for node in fused}))
        message = f"the model was saved after optimisation for another provider, which left {op_types}"
        yield Diagnostic(
            message,
            _REMEDY,
            fused,
            severity="note",
            whole_model=True,
            rewrites=("legalise",),
            refused=True,
            cause="foreign-fusions",
        )


RULE = Rule(
    RuleInfo(
        id="cpu-optimised-model",
        severity="warning",
        evidence="measured",
        summary="a model that was saved after optimisation for another provider",
        what=(
            "Finds fused ops that ONNX Runtime's optimisers make for the CPU or CUDA, such as `FusedConv` and "
            "`SkipLayerNormalization`, where the target refuses them. That is a note beside `unsupported-op`. The "
            "blocked NCHWc layout is a warning, since it also ties the file to the processor that saved it."
        ),
        why="QNN takes the ops that these were fused from, but has no builder for the result.",
        remedy=(
            "Start from the model as it was exported. If you save an optimised model, use `ORT_ENABLE_BASIC`, and do "
            "not run the transformer optimiser on it."
        ),
        proof=(
            "With onnxruntime-qnn 2.7.0, a Conv and Relu saved at `ORT_ENABLE_EXTENDED` stay on the CPU, and run on "
            "HTP when saved at `ORT_ENABLE_BASIC`. That NCHWc models depend on the hardware is ONNX Runtime's own "
            "warning."
        ),
        causes={
            "nchwc-layout": "the model was saved in one processor's blocked layout",
            "foreign-fusions": "the model holds another provider's fused ops",
        },
        bad=(Example("Conv and Relu, fused for the CPU", _FUSED),),
        good=(Example("As exported", _EXPORTED),),
    ),
    check,
)
