"""An op that HTP accepts, and computes otherwise than ONNX defines."""

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.defects import defects_of
from qnnlint.rules.shared.numbers import SIMULATOR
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
    what="Finds the forms below. Those that are wrong only for some shapes draw a warning or a note.",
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
RULE = Rule(INFO, defects_of(INFO.id))
