"""Ops that the provider cannot translate at all, and what to write instead."""

from qnnlint.ort.verdict import Refusal
from qnnlint.qnn.unit import Unit

_AT_AN_END = "move it to the start or end of the model, where it does not split the graph, or into the application"

FAMILIES = (
    (
        (
            "QGemm QLinearAdd QLinearAveragePool QLinearConcat QLinearGlobalAveragePool QLinearLeakyRelu QLinearMul "
            "QLinearReduceMean QLinearSigmoid QLinearSoftmax QLinearWhere QAttention QEmbedLayerNormalization"
        ),
        "an op of the QOperator format",
        "quantise the float model again with quant_format=QuantFormat.QDQ",
    ),
    (
        (
            "ConvInteger DynamicQuantizeLinear DynamicQuantizeLSTM DynamicQuantizeMatMul MatMulInteger "
            "MatMulIntegerToFloat"
        ),
        "an op of dynamic quantisation",
        "quantise the float model with quantize_static and quant_format=QuantFormat.QDQ instead of quantize_dynamic",
    ),
    (
        (
            "BiasDropout BiasGelu BiasSoftmax EmbedLayerNormalization FastGelu FusedConv FusedGemm GemmFastGelu "
            "GroupNorm MultiHeadAttention NhwcConv NhwcFusedConv NhwcMaxPool ReorderInput ReorderOutput SkipGroupNorm "
            "SkipLayerNormalization"
        ),
        "a fusion that ONNX Runtime's optimiser makes for other providers",
        "use the model as exported, or save it at graph_optimization_level=ORT_ENABLE_BASIC at most",
    ),
    (
        "SkipSimplifiedLayerNormalization",
        "a fusion that ONNX Runtime's optimiser and GenAI's model builder make for other providers",
        "split it into an Add and the norm, as Olive's SimplifiedLayerNormToL2Norm surgery does",
    ),
)

REMEDIES = {
    "Acos": "write it as pi/2 - Atan(x / Sqrt(1 - x * x))",
    "Acosh": "write it as Log(x + Sqrt(x * x - 1))",
    "AffineGrid": "multiply a constant grid by the matrices with MatMul",
    "Asinh": "write it as Log(x + Sqrt(x * x + 1))",
    "Atanh": "write it as 0.5 * Log((1 + x) / (1 - x))",
    "BitShift": "multiply or divide by a power of two, in int32",
    "BitwiseAnd": "on masks, use And with bool operands",
    "BitwiseNot": "on masks, use Not with a bool operand",
    "BitwiseOr": "on masks, use Or with bool operands",
    "BitwiseXor": "on masks, use Xor with bool operands",
    "Celu": "write it as alpha * Elu(x / alpha)",
    "CenterCropPad": "use Slice and Pad with constant bounds",
    "Col2Im": "use ConvTranspose with a constant one-hot kernel",
    "Compress": "use Gather with constant indices, or keep the size fixed and mask with Where",
    "ConstantOfShape": "make its shape constant, so that it folds away",
    "Cosh": "write it as (Exp(x) + Exp(-x)) / 2",
    "DFT": "multiply by constant cosine and sine matrices with MatMul",
    "DeformConv": "sample the input with GridSample, then apply a plain Conv",
    "Dropout": "export the model in evaluation mode, without the mask output",
    "Erf": "use it only inside the Gelu pattern, or approximate it as Tanh(1.1284 * x + 0.1009 * x * x * x)",
    "EyeLike": "store the matrix as an initializer",
    "GlobalLpPool": "for p=2, use ReduceL2 over the spatial axes",
    "Hardmax": "use Equal(x, ReduceMax(x)) and a Cast, which differs only where values tie",
    "Loop": "unroll the loop when exporting, or run its body as a model of its own",
    "MaxUnpool": "use Resize or ConvTranspose, which may need retraining",
    "MeanVarianceNormalization": "write it with ReduceMean, Sub, Sqrt and Div",
    "Mish": "write it as x * Tanh(Softplus(x))",
    "Multinomial": "sample in the application, from the model's probabilities",
    "RNN": "unroll it into MatMul, Add and Tanh",
    "RandomNormal": "feed the noise as an input of the model",
    "RandomUniform": "feed the noise as an input of the model",
    "ReduceL1": "write it as ReduceSum(Abs(x))",
    "ReduceLogSum": "write it as Log(ReduceSum(x))",
    "ReduceSumSquare": "write it as ReduceSum(x * x)",
    "ReverseSequence": "for full-length sequences, use Slice with a step of -1",
    "Scan": "unroll the loop when exporting, or run its body as a model of its own",
    "Scatter": "use ScatterElements, its successor from opset 11",
    "Shrink": "write it with Less, Greater and Where",
    "Sinh": "write it as (Exp(x) - Exp(-x)) / 2",
    "Softsign": "write it as x / (1 + Abs(x))",
    "TensorScatter": "update the cache with ScatterND or Concat",
    "Trilu": "use Where with a constant triangular mask",
}


def no_builder(unit: Unit) -> Refusal:
    node = unit.node
    reason = f"the provider has no builder for {node.qualified_type}"
    for op_types, kind, remedy in FAMILIES:
        if node.op_type in op_types.split():
            return Refusal("no-builder", f"{reason}, {kind}", remedy)
    return Refusal("no-builder", reason, REMEDIES.get(node.op_type, _AT_AN_END))
