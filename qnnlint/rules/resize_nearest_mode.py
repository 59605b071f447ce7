"""A nearest Resize that HTP rounds in its own way."""

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.defects import defects_of
from qnnlint.rules.shared.numbers import SIMULATOR
from qnnlint.target import HTP

_MODEL = """g (float[1,2,8,8] x) => (float[1,2,4,4] y) <int64[4] sizes = {1, 2, 4, 4}> {
  y = Resize%s(x, "", "", sizes)
}"""

INFO = RuleInfo(
    id="resize-nearest-mode",
    severity="error",
    evidence="measured",
    targets=(HTP,),
    summary="HTP ignores the `nearest_mode` of a Resize, and picks other pixels",
    what="Works out, for the actual sizes of a nearest Resize, whether HTP picks the elements that ONNX specifies.",
    why="HTP has one way of rounding for each coordinate transformation: `floor` for `asymmetric`, and "
    "`round_prefer_ceil` for `half_pixel` and `align_corners`. It takes `pytorch_half_pixel` for `asymmetric`. Other "
    "combinations are accepted and shift the picture by a pixel. ONNX's defaults are among them, when halving.",
    remedy="Use `asymmetric` with `floor`, as PyTorch's `nearest` exports, or `half_pixel` with `round_prefer_ceil`, "
    "which is `nearest-exact`. To keep the present result, Gather each axis with constant indices.",
    proof=f"{SIMULATOR} Every accepted combination was tried at seven pairs of sizes, in float and in uint8.",
    bad=(Example("Halving with ONNX's default attributes", _MODEL % ""),),
    good=(
        Example(
            "As PyTorch exports it",
            _MODEL % '<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">',
        ),
    ),
)
RULE = Rule(INFO, defects_of(INFO.id))
