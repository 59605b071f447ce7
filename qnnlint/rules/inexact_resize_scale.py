"""A Resize whose scales are not the ratio of its shapes."""

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.defects import defects_of
from qnnlint.rules.shared.numbers import SIMULATOR
from qnnlint.target import HTP

_MODEL = """g (float[1,2,%d,%d] x) => (float[1,2,5,5] y) <float[4] scales = {1, 1, %s, %s}> {
  y = Resize<mode = "linear">(x, "", scales)
}"""

INFO = RuleInfo(
    id="inexact-resize-scale",
    severity="error",
    evidence="measured",
    targets=(HTP,),
    summary="HTP samples a Resize by the ratio of its shapes, not by its scales",
    what="Finds a linear or nearest Resize whose `scales` do not give a whole output size, and works out how far the "
    "sampled positions move. `align_corners` does not use the scales, and is safe.",
    why="ONNX rounds the output size down and still samples by the scale as given. HTP is told only the two shapes, so "
    "it samples other positions, by up to a whole output pixel at the far edge.",
    remedy="Export with `size=` or `recompute_scale_factor=True`, so that the CPU and the NPU agree, or choose an "
    "input size that the scale divides evenly.",
    proof=f"{SIMULATOR} A scale of 0.65 on 9 pixels was 148% off on noise; `sizes` for the same output was right.",
    bad=(Example("9 pixels times 0.65", _MODEL % (9, 9, 0.65, 0.65)),),
    good=(Example("10 pixels times 0.5", _MODEL % (10, 10, 0.5, 0.5)),),
)
RULE = Rule(INFO, defects_of(INFO.id))
