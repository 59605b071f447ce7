"""A factor after an RMSNorm that HTP mistakes for the norm's gamma."""

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.defects import defects_of
from qnnlint.rules.shared.numbers import SIMULATOR
from qnnlint.target import HTP

_MODEL = """g (float[4,8] x) => (float[4,8] y)
<float two = {2}, int64[1] last = {-1}, float epsilon = {1e-6}, %s> {
  square = Pow(x, two)
  mean = ReduceMean(square, last)
  steadied = Add(mean, epsilon)
  root = Sqrt(steadied)
  inverse = Reciprocal(root)
  normed = Mul(x, inverse)
  y = Mul(normed, gamma)
}"""

INFO = RuleInfo(
    id="norm-gain-shape",
    severity="error",
    evidence="measured",
    targets=(HTP,),
    summary="HTP takes the factor after a decomposed RMSNorm for a gamma of another shape",
    what="Finds the spelling of RMSNorm that HTP fuses, followed by a constant factor that does not have exactly one "
    "value for each element of the last axis.",
    why="The compiler fuses the last Mul into the norm without looking at the factor's shape, and reads one value for "
    "each channel from it. A scalar is read past its end, and of a matrix only the first row is used.",
    remedy="Expand a scalar to a vector as long as the last axis. For any other shape, multiply by a vector of ones "
    "first, and by the factor after that.",
    proof=f"{SIMULATOR} For an input of [2,4,64], factors of [64], [1,64] and [1,1,64] were right; [], [1], [4,1], "
    "[4,64] and [2,4,64] were 36% off or more.",
    bad=(Example("A scalar gain", _MODEL % "float gamma = {3}"),),
    good=(Example("The same gain as a vector", _MODEL % "float[8] gamma = {3, 3, 3, 3, 3, 3, 3, 3}"),),
)
RULE = Rule(INFO, defects_of(INFO.id))
