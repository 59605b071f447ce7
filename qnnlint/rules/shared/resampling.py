"""Where a Resize samples its input: by ONNX's definition, and on HTP, which knows only the two shapes."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from qnnlint.model.graph import Array, Node
    from qnnlint.rules.rule import Context

_MOST_POSITIONS = 4096  # the pattern repeats, so a long axis need not be tried in full
_TIE = 1e-6
_TRANSFORMS = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
# HTP ignores nearest_mode, and takes pytorch_half_pixel for asymmetric.
_HTP_NEAREST = {
    "half_pixel": ("half_pixel", "round_prefer_ceil"),
    "align_corners": ("align_corners", "round_prefer_ceil"),
    "asymmetric": ("asymmetric", "floor"),
    "pytorch_half_pixel": ("asymmetric", "floor"),
}


class Axis(NamedTuple):
    before: int
    after: int
    scale: float  # the one that ONNX samples by

    @property
    def as_htp_sees_it(self) -> Axis:
        return self._replace(scale=self.after / self.before)

    def positions(self, transform: str) -> Array:
        index = np.linspace(0, self.after - 1, min(self.after, _MOST_POSITIONS)).round()
        if transform == "align_corners":
            return index * (self.before - 1) / max(self.after - 1, 1)
        if transform == "asymmetric" or (transform == "pytorch_half_pixel" and self.after == 1):
            return index / self.scale
        return (index + 0.5) / self.scale - 0.5

    def nearest(self, transform: str, rounding: str) -> Array:
        shift = {"floor": _TIE, "ceil": 1 - _TIE, "round_prefer_ceil": 0.5 + _TIE}.get(rounding, 0.5 - _TIE)
        picked: Array = np.floor(self.positions(transform) + shift).clip(0, self.before - 1)
        return picked


class Resampling(NamedTuple):
    node: Node
    mode: str
    transform: str
    rounding: str
    axes: list[Axis]

    def misses(self, axis: Axis) -> float:
        """The share of positions at which HTP picks another element than ONNX does."""
        picked = axis.as_htp_sees_it.nearest(*_HTP_NEAREST[self.transform])
        return float((picked != axis.nearest(self.transform, self.rounding)).mean())


def resamplings(ctx: Context) -> list[Resampling]:
    """Of each Resize and Upsample on the target. Get them with `ctx.shared`."""
    found = []
    for node in ctx.graph.nodes_of("Resize", "Upsample"):
        legacy = node.op_type == "Upsample"
        transform = "asymmetric" if legacy else node.attributes.get("coordinate_transformation_mode", "half_pixel")
        rounding = "floor" if legacy else str(node.attributes.get("nearest_mode", "round_prefer_floor"))
        # A Resize of opset 10 is wrong for another reason, which `miscomputed-op` gives.
        if node in ctx.placement.qnn_nodes and transform in _TRANSFORMS and (legacy or node.opset > 10):
            axes = _axes(node, legacy=legacy)
            found.append(Resampling(node, str(node.attributes.get("mode", "nearest")), transform, rounding, axes))
    return found


def _axes(node: Node, *, legacy: bool) -> list[Axis]:
    source, result = node.input(0), node.output()
    before, after = source and source.static_shape, result and result.static_shape
    if not before or not after or len(before) != len(after) or min(before + after) < 1:
        return []
    scales = _stated_scales(node, before, legacy=legacy)
    axes = []
    for position, (old, new) in enumerate(zip(before, after, strict=True)):
        scale = scales.get(position, new / old)
        exact = not 1e-9 < scale < 1e9 or abs(scale * old - new) <= 1e-6 * new  # float32 cannot hold a third
        if old != new or not exact:
            axes.append(Axis(old, new, new / old if exact else scale))
    return axes


def _stated_scales(node: Node, before: tuple[int, ...], *, legacy: bool) -> dict[int, float]:
    listed = node.attributes.get("axes", tuple(range(len(before))))
    if not isinstance(listed, tuple) or not all(isinstance(axis, int) for axis in listed):
        return {}
    axes = [axis % len(before) for axis in listed]
    scales, sizes = (_numbers(node, position) for position in (1 if legacy else 2, 3))
    if isinstance(stated := node.attributes.get("scales"), tuple):  # Upsample before opset 9
        scales = [scale for scale in stated if isinstance(scale, float)]
    policy = node.attributes.get("keep_aspect_ratio_policy")
    if not scales and len(sizes) == len(axes) > 0 and policy in ("not_larger", "not_smaller"):
        ratios = [size / before[axis] for size, axis in zip(sizes, axes, strict=True)]
        scales = [min(ratios) if policy == "not_larger" else max(ratios)] * len(axes)
    return dict(zip(axes, scales, strict=False))


def _numbers(node: Node, position: int) -> list[float]:
    tensor = node.input(position)
    value = tensor.value(most=64) if tensor is not None else None
    return [] if value is None or value.dtype.kind not in "fi" else [float(each) for each in value.flat]
