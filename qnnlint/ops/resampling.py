"""Where a Resize or an Upsample samples its input, at any opset."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qnnlint.model.values import dims_of, int_attribute, ints_attribute, numbers

if TYPE_CHECKING:
    from qnnlint.model.graph import Array, Node, Tensor

RESAMPLING_OPS = ("Resize", "Upsample")
TRANSFORM = "coordinate_transformation_mode"
DEFAULT_TRANSFORM, DEFAULT_ROUNDING = "half_pixel", "round_prefer_floor"
_MOST_POSITIONS = 4096  # the pattern repeats, so a long axis need not be tried in full
_TIE = 1e-6


class ResampledAxis(NamedTuple):
    before: int
    after: int
    scale: float  # the one that ONNX samples by

    @property
    def by_sizes(self) -> ResampledAxis:
        """The axis as it is sampled by a backend that is told only the two sizes."""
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
    legacy: bool  # an Upsample, or a Resize of opset 10: it has no choice of transform, and its scales come second

    @classmethod
    def of(cls, node: Node) -> Resampling:
        mode, stated = str(node.attributes.get("mode", "nearest")), node.attributes
        if node.op_type == "Upsample" or node.opset <= 10:
            return cls(node, mode, "asymmetric", "floor", legacy=True)
        transform, rounding = stated.get(TRANSFORM, DEFAULT_TRANSFORM), stated.get("nearest_mode", DEFAULT_ROUNDING)
        return cls(node, mode, str(transform), str(rounding), legacy=False)

    @property
    def antialias(self) -> int:
        return int_attribute(self.node, "antialias", 0)

    @property
    def excludes_outside(self) -> bool:
        return bool(int_attribute(self.node, "exclude_outside", 0))

    @property
    def scales_operand(self) -> Tensor | None:
        return self.node.input(1 if self.legacy else 2)

    def stated_scales(self) -> list[float]:
        """One for each axis; none if the op is given sizes, or scales only at run time."""
        stated = self.node.attributes.get("scales")  # Upsample before opset 9
        if isinstance(stated, tuple):
            return [scale for scale in stated if isinstance(scale, float)]
        return self._for_each_axis(numbers(self.scales_operand))

    def axes(self) -> list[ResampledAxis]:
        """Those that are not merely copied."""
        before, after = dims_of(self.node.input(0)), dims_of(self.node.output())
        if not before or len(before) != len(after) or min(before + after) < 1:
            return []
        scales = dict(enumerate(self.stated_scales() or self._scales_of_aspect(before)))
        axes = []
        for position, (old, new) in enumerate(zip(before, after, strict=True)):
            scale = scales.get(position, new / old)
            exact = not 1e-9 < scale < 1e9 or abs(scale * old - new) <= 1e-6 * new  # float32 cannot hold a third
            if old != new or not exact:
                axes.append(ResampledAxis(old, new, new / old if exact else scale))
        return axes

    def _for_each_axis(self, scales: list[float]) -> list[float]:
        axes, data = ints_attribute(self.node, "axes"), self.node.input(0)
        if not (axes and scales and data is not None and data.rank):
            return scales
        by_axis = {axis % data.rank: scale for axis, scale in zip(axes, scales, strict=False)}
        return [by_axis.get(axis, 1.0) for axis in range(data.rank)]

    def _scales_of_aspect(self, before: tuple[int, ...]) -> list[float]:
        """Sizes that keep the aspect ratio stand for one scale."""
        choose = {"not_larger": min, "not_smaller": max}.get(str(self.node.attributes.get("keep_aspect_ratio_policy")))
        axes, sizes = ints_attribute(self.node, "axes") or range(len(before)), numbers(self.node.input(3))
        if choose is None or len(sizes) != len(axes):
            return []
        scale = choose([size / before[axis % len(before)] for size, axis in zip(sizes, axes, strict=True)])
        return self._for_each_axis([scale] * len(axes))
