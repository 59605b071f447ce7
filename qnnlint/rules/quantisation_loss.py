"""A quantised model that no longer computes what its float original does."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Context, Diagnostic, Rule

_FLOAT = """<ir_version: 10, opset_import: ["": 21]>
original (float[1,64] x) => (float[1,64] y) {
  y = Sigmoid(x)
}
"""

_QUANTISED = """
quantised (float[1,64] x) => (float[1,64] y)
  <float x_scale = {0.03}, uint8 x_zero = {128}, float y_scale = {0.00390625}, uint8 y_zero = {0}>
{
  xq = QuantizeLinear(x, x_scale, x_zero)
  xf = DequantizeLinear(xq, x_scale, x_zero)
  s = Sigmoid(xf)
  yq = QuantizeLinear(s, y_scale, y_zero)
  y = DequantizeLinear(yq, y_scale, y_zero)
}
"""

_FLAGS, _FILES = "--runtime-check --reference float.onnxtxt", {"float.onnxtxt": _FLOAT}


def check(context: Context) -> Iterator[Diagnostic]:
    seen = context.runtime
    lossy = [output for output in seen.outputs if output.quantisation_fault] if seen else []
    if seen is None or not lossy:
        return
    first = lossy[0]
    remedy = "calibrate on more typical data, or quantise with activation_type=QUInt16 and per_channel=True"
    if seen.inputs_generated:
        remedy += "\nthe inputs were generated; confirm it with real ones through --inputs"
    names = {output.backend.name for output in lossy}
    yield Diagnostic(
        f"the output '{first.backend.name}' differs from the reference's even on the CPU: {first.quantisation_fault}",
        remedy,
        tensors=[tensor for tensor in context.graph.outputs if tensor.name in names],
        details=[] if first.fault else ["the target agrees with the CPU provider, so the backend is not at fault"],
    )


RULE = Rule(
    RuleInfo(
        id="quantisation-loss",
        severity="warning",
        evidence="measured",
        summary="a quantised model that no longer computes what its float original does",
        what=(
            "With `--runtime-check --reference float.onnx`, runs both models on the CPU provider and compares their "
            "outputs by the same measure as `wrong-output`."
        ),
        why=(
            "This error is in the model, and every backend will reproduce it. Telling it from the backend's own "
            "error says which of the two to work on."
        ),
        remedy=(
            "Calibrate on data like the real inputs, use 16-bit activations or per-channel weights, and keep masks "
            "and unlike ranges out of the calibration."
        ),
        proof="The finding is itself an observation, on the CPU provider with its graph optimisations off.",
        bad=(Example("A step as large as the values", _QUANTISED.replace("0.00390625", "1.0"), _FLAGS, _FILES),),
        good=(Example("A step that suits them", _QUANTISED, _FLAGS, _FILES),),
    ),
    check,
)
