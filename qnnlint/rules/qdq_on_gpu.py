from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.ort.verdict import GPU_QDQ
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.target import GPU
from qnnlint.wording import count

_ON_GPU = "--target qnn-gpu"
_QUANTISED_RELU = """
model (float[1,8] x) => (float[1,8] y) <float scale = {0.02}, uint8 zero = {128}> {
    q = QuantizeLinear(x, scale, zero)
    dq = DequantizeLinear(q, scale, zero)
    y = Relu(dq)
}"""

INFO = RuleInfo(
    id="qdq-on-gpu",
    severity="error",
    evidence="reported",
    targets=(GPU,),
    summary="quantised activations on the GPU backend",
    what="Finds activations that pass through QuantizeLinear or DequantizeLinear, in either domain and at any depth. "
    "DequantizeLinear on constant weights and MatMulNBits are fine.",
    why="The GPU backend is reported to hang while it compiles such a graph, with no error and no timeout. "
    "The provider has no guard against it.",
    remedy="Use the float32 or float16 model on the GPU, or run the quantised one on HTP. "
    "`--fix --unsafe-fixes` strips the activation Q/DQ.",
    proof="One upstream report, of a W8A8 model on an Adreno X1-85; not reproduced, since the GPU backend cannot "
    "start on x86. Measured with onnxruntime-qnn 2.7.0: a W8A8 Conv passes the provider's GPU checks. "
    "The provider's documentation lists only float activations for the GPU.",
    bad=(Example("A quantised activation", _QUANTISED_RELU, _ON_GPU),),
    good=(
        Example(
            "Quantised weights with float activations",
            """
model (float[1,2] x) => (float[1,2] y) <uint8[2,2] w = {1, 2, 3, 4}, float scale = {0.02}, uint8 zero = {0}> {
    weights = DequantizeLinear(w, scale, zero)
    y = MatMul(x, weights)
}""",
            _ON_GPU,
        ),
        Example("The quantised model on HTP", _QUANTISED_RELU, "--target qnn-htp"),
    ),
)


def check(ctx: Context) -> Iterator[Diagnostic]:
    for failure in ctx.placement.failures:
        if failure.refusal.cause == GPU_QDQ:
            quantisers = [node for node in failure.nodes if node.is_qdq]
            yield Diagnostic(
                f"activations pass through {count(len(quantisers), 'Q/DQ node')}, "
                "on which the GPU backend is reported to hang in compilation with no error and no timeout",
                "use a float32 or float16 model on the GPU, or target HTP with this one (--target qnn-htp)",
                nodes=quantisers,
                affected=failure.nodes,
                whole_model=True,
                rewrites=("dequantise-model",),
            )


RULE = Rule(INFO, check)
