"""An op that HTP accepts, and computes otherwise than ONNX defines."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.miscomputations import CHECKS
from qnnlint.rules.shared.numbers import SIMULATOR, Numbers
from qnnlint.target import HTP

_CAST = "g (uint8[1,3,8,8] image) => (float[1,3,8,8] y) {\n  %s\n}"
_POOL = """g (float[1,4,%d,%d] x) => (float[1,4,3,3] y) {
  y = AveragePool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(x)
}"""

INFO = RuleInfo(
    id="miscomputed-op",
    severity="error",
    evidence="measured",
    targets=(HTP,),
    summary="HTP accepts an op in a form that it computes wrongly",
    what="Finds these forms. Those that are wrong only for some shapes draw a warning or a note.\n\n"
    "| Op | Form |\n|---|---|\n"
    "| Cast | uint8 to float32: every value but 0 becomes 1 |\n"
    "| Cast | float to an integer and straight back: nothing is truncated |\n"
    "| AveragePool | float with stride 1 and `count_include_pad`, unless 3x3 or 5x5 |\n"
    "| AveragePool | float and padded, without `count_include_pad`, on fewer than 32 channels |\n"
    "| Pad | `edge` on the last axis, in float; quantised, with a negative zero point and no `constant_value` |\n"
    "| AveragePool | `ceil_mode` with a window that overhangs; a padded window that is uneven or larger than the "
    "input |\n"
    "| MaxPool, AveragePool | `ceil_mode` with a last window beyond the input |\n"
    "| Conv | float, with leading padding as large as the kernel; 16-bit depthwise with a kernel of 1 |\n"
    "| ConvTranspose | `output_padding` when depthwise, or in excess of the padding; grouped in 3-D |\n"
    "| MatMul, Gemm, Conv | blocked weights with zero points other than 0 |\n"
    "| Gather, Where | some results of rank 5 |\n"
    "| Resize | opset 10 |\n"
    "| RoiAlign | before opset 16 |\n"
    "| LSTM, GRU | `input_forget=1`; `sequence_lens` shorter than the input |\n"
    "| Clip | before opset 11: the bounds are ignored; quantised, with a range wider than its bounds |\n"
    "| STFT | float16 with a window |\n"
    "| BatchNormalization | quantised, when the folded bias rounds past the top of int32 |\n"
    "| RMSNormalization | a scalar scale |\n"
    "| Log | 16 bits, with an output range under 4 |\n"
    "| LogSoftmax | an axis of size 1 |\n"
    "| NonMaxSuppression, NonZero | always: the result is padded to its declared size |",
    why="The session is created, the model runs wholly on the NPU, and the numbers are wrong with no message.",
    remedy="Each finding names an equivalent form that HTP gets right.",
    proof=f"{SIMULATOR} Each form was found by running random models, and then narrowed down with targeted probes.",
    bad=(
        Example("An image that is fed as uint8", _CAST % "y = Cast<to = 1>(image)"),
        Example("An odd size under ceil_mode", _POOL % (5, 5)),
        Example(
            "Replicate padding",
            """g (float[1,4,8] x) => (float[1,4,12] y) <int64[6] pads = {0, 0, 2, 0, 0, 2}> {
  y = Pad<mode = "edge">(x, pads)
}""",
        ),
    ),
    good=(
        Example("The Cast by way of float16", _CAST % "half = Cast<to = 10>(image)\n  y = Cast<to = 1>(half)"),
        Example("An even size", _POOL % (6, 6)),
    ),
)


def check(ctx: Context) -> Iterator[Diagnostic]:
    for unit in ctx.shared(Numbers).units:
        judge = CHECKS.get(unit.op_type)
        if judge is not None and not unit.fusion and (found := judge(unit, ctx.placement.graph)):
            key = f"{unit.op_type} {found.key}"
            yield Diagnostic(
                found.message,
                found.remedy,
                unit.origins,
                key=key,
                severity=found.severity,
                rewrites=(
                    "separate-casts",
                    "lower-clip",
                    "cast-in-steps",
                    "lower-batch-norm",
                    "lower-layer-norm",
                    "lower-log-softmax",
                    "lower-pad",
                    "lower-pool",
                    "lower-resize",
                    "pad-outside",
                    "lower-conv-transpose",
                    "fold-around-axis",
                    "fold-broadcast",
                ),
            )


RULE = Rule(INFO, check)
