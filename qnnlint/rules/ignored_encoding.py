"""A scale or zero point that the model states and HTP does not use."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.defects import defects_of
from qnnlint.rules.shared.numbers import SIMULATOR
from qnnlint.rules.shared.quantised import QNN_CONFIG
from qnnlint.target import HTP

if TYPE_CHECKING:
    pass


def _quantised(title: str, op: str, dtype: str, before: str, after: str, shape: str = "1,4,4,4") -> Example:
    (scale, zero), (y_scale, y_zero) = before.split(), after.split()
    return Example(
        title,
        f"""g (float[1,4,4,4] x) => (float[{shape}] y)
<float x_scale = {{{scale}}}, {dtype} x_zero = {{{zero}}},
 float y_scale = {{{y_scale}}}, {dtype} y_zero = {{{y_zero}}}> {{
  xq = QuantizeLinear(x, x_scale, x_zero)
  xd = DequantizeLinear(xq, x_scale, x_zero)
  result = {op}(xd)
  yq = QuantizeLinear(result, y_scale, y_zero)
  y = DequantizeLinear(yq, y_scale, y_zero)
}}""",
    )


INFO = RuleInfo(
    id="ignored-encoding",
    severity="error",
    evidence="measured",
    targets=(HTP,),
    summary="HTP writes a quantised tensor with another scale or zero point than the one it is read with",
    what="Finds the cases below. Each is a warning while the range is off by 1% to 4%, and an error beyond that.",
    why="In QNN the encoding belongs to the tensor, and some ops dictate it. The integers are then read on the wrong "
    "scale, and the result is shifted or stretched with no message.",
    remedy=f"Quantise with `{QNN_CONFIG}`, which sets the encodings of Sigmoid and Tanh, or set them through "
    "`extra_options={'TensorQuantOverrides': ...}`.",
    proof=f"{SIMULATOR} Each case was tried with signed and unsigned types, at the model's edge and inside it.",
    bad=(
        _quantised("A calibrated 16-bit Tanh", "Tanh", "uint16", "0.00012 32768", "0.000025 30000"),
        _quantised("Softmax in symmetric int8", "Softmax", "int8", "0.03 0", "0.0078 0"),
        _quantised(
            "A rescaling DepthToSpace", "DepthToSpace<blocksize = 2>", "uint8", "0.03 128", "0.05 128", "1,1,8,8"
        ),
    ),
    good=(
        _quantised("Tanh with HTP's encoding", "Tanh", "uint16", "0.00012 32768", "0.000030517578 32768"),
        _quantised("Softmax in asymmetric int8", "Softmax", "int8", "0.03 0", "0.0039 -128"),
    ),
)
RULE = Rule(INFO, defects_of(INFO.id))
