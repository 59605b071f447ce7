"""A Resize whose scales are not the ratio of its shapes."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.numbers import SIMULATOR
from qnnlint.rules.shared.resampling import Axis, Resampling, resamplings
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

_HARMLESS, _GRAVE = 0.02, 0.1  # input pixels, or for nearest the share of positions


def check(ctx: Context) -> Iterator[Diagnostic]:
    for resize in ctx.shared(resamplings):
        inexact = [axis for axis in resize.axes if axis != axis.as_htp_sees_it]
        harm, axis = max(((_harm(resize, axis), axis) for axis in inexact), default=(0.0, None))
        if axis is None or harm < _HARMLESS:
            continue
        effect = f"{harm:.0%} of the positions" if resize.mode == "nearest" else f"up to {harm:.2g} pixels away"
        yield Diagnostic(
            f"{resize.node.op_type} has a scale of {axis.scale:.4g}, but HTP samples by {axis.after}/{axis.before}: "
            + (f"it picks other pixels at {effect}" if resize.mode == "nearest" else effect),
            "export with size= or recompute_scale_factor=True, or choose an input size that the scale divides evenly",
            [resize.node],
            severity="error" if harm >= _GRAVE else "warning",
            rewrites=("lower-resize",),
        )


def _harm(resize: Resampling, axis: Axis) -> float:
    if resize.mode == "nearest":
        return 0.0 if resize.misses(axis.as_htp_sees_it) else resize.misses(axis)
    wanted, actual = (each.positions(resize.transform).clip(0, axis.before - 1) for each in (axis, axis.as_htp_sees_it))
    return float(abs(wanted - actual).max())


RULE = Rule(INFO, check)
