"""The range of one tensor, and arithmetic on ranges.

Interval bounds alone explode within a few layers, so a range has two parts. The bounds hold for every input, and
serve to prove that something cannot happen. The estimate treats the elements as independent draws, and serves to
say that something probably does.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import copysign, hypot, inf, isfinite, sqrt
from typing import NamedTuple

FP16_MAX = 65504.0
FP16_ROUNDS_TO_ZERO = 2.0**-25  # half of the smallest subnormal
HUGE = 1e100  # stands for infinity in an estimate, so that its squares and products stay finite
MAX_HOPS = 8  # after more weighted sums than this an estimate is worthless
_PRODUCT_DEVIATIONS = 2.5  # two varying factors are seldom extreme together


class Estimate(NamedTuple):
    """Values that probably occur in a run."""

    least: float
    most: float
    mean: float
    deviation: float
    hops: int = 0  # weighted sums passed since the size was last known; each could mislead by a factor of two

    @property
    def peak(self) -> float:
        return max(self.most, -self.least)

    @property
    def rms(self) -> float:
        return hypot(self.mean, self.deviation)

    @property
    def doubt(self) -> float:
        """The factor by which the estimate must pass a limit before that counts as probable."""
        return 2.0 ** (self.hops - 1) if self.hops else 1.0


class Range(NamedTuple):
    low: float = -inf
    high: float = inf
    likely: Estimate | None = None

    @property
    def bound(self) -> float:
        """The largest magnitude that is possible."""
        return max(self.high, -self.low)

    @property
    def is_binary(self) -> bool:
        """Whether it probably holds only zeros and ones, as a mask does."""
        return self.likely == BINARY.likely


UNKNOWN = Range()
UNIT = Estimate(-2.0, 2.0, 0.0, 1.0)
BINARY = Range(0.0, 1.0, Estimate(0.0, 1.0, 0.5, 0.5))


def estimate(least: float, most: float, mean: float, deviation: float, hops: int) -> Estimate | None:
    """An estimate, unless it has lost its meaning."""
    if hops > MAX_HOPS or not -HUGE <= least <= most <= HUGE or not isfinite(mean + deviation):
        return None
    return Estimate(least, most, mean, deviation, hops)


def normal(mean: float, deviation: float, hops: int) -> Estimate | None:
    return estimate(mean - 2 * deviation, mean + 2 * deviation, mean, deviation, hops)


def exactly(value: float) -> Range:
    if value != value:
        return UNKNOWN
    finite = max(-HUGE, min(value, HUGE))
    return Range(value, value, Estimate(finite, finite, finite, 0.0))


def between(low: float, high: float) -> Range:
    """Values spread evenly from `low` to `high`."""
    return Range(low, high, estimate(low, high, (low + high) / 2, (high - low) / sqrt(12), 0))


def negate(a: Range) -> Range:
    x = a.likely
    return Range(-a.high, -a.low, x and Estimate(-x.most, -x.least, -x.mean, x.deviation, x.hops))


def add(a: Range, b: Range) -> Range:
    low, high = a.low + b.low, a.high + b.high
    if low != low or high != high:  # infinities of opposite signs
        low, high = -inf, inf
    x, y = a.likely, b.likely
    if x is None or y is None:
        return Range(low, high)
    mean = x.mean + y.mean
    below = hypot(x.mean - x.least, y.mean - y.least)
    above = hypot(x.most - x.mean, y.most - y.mean)
    # Rounding must not carry an end past the sum of the ends: beside a mask of -3e38 it would, by 1e22.
    least, most = max(mean - below, x.least + y.least), min(mean + above, x.most + y.most)
    return Range(
        low, high, estimate(min(least, most), most, mean, hypot(x.deviation, y.deviation), max(x.hops, y.hops))
    )


def product_bounds(a_low: float, a_high: float, b_low: float, b_high: float) -> tuple[float, float]:
    corners = [p * q if p and q else 0.0 for p in (a_low, a_high) for q in (b_low, b_high)]
    return min(corners), max(corners)


def multiply(a: Range, b: Range, *, by_constant: bool = False) -> Range:
    low, high = product_bounds(a.low, a.high, b.low, b.high)
    x, y = a.likely, b.likely
    if x is None or y is None:
        return Range(low, high)
    mean = x.mean * y.mean
    deviation = hypot(x.deviation * y.rms, x.mean * y.deviation)
    least, most = product_bounds(x.least, x.most, y.least, y.most)
    if x.deviation and y.deviation and not by_constant:
        reach = _PRODUCT_DEVIATIONS * deviation
        least, most = max(least, mean - reach), min(most, mean + reach)
    return Range(low, high, estimate(least, most, mean, deviation, max(x.hops, y.hops)))


def union(ranges: Sequence[Range]) -> Range:
    """The elements of all the ranges, side by side."""
    low, high = min(r.low for r in ranges), max(r.high for r in ranges)
    parts = [r.likely for r in ranges if r.likely is not None]
    if len(parts) < len(ranges):
        return Range(low, high)
    mean = sum(x.mean for x in parts) / len(parts)
    deviation = hypot(*[hypot(x.deviation, x.mean - mean) for x in parts]) / sqrt(len(parts))
    least, most = min(x.least for x in parts), max(x.most for x in parts)
    return Range(low, high, estimate(least, most, mean, deviation, max(x.hops for x in parts)))


def mapped(x: Estimate | None, function: Callable[[float], float], *, hops: int | None = None) -> Estimate | None:
    """The estimate after a function that is monotonic on either side of zero."""
    if x is None:
        return None
    below = function(max(x.mean - x.deviation, x.least))
    centre = function(x.mean)
    above = function(min(x.mean + x.deviation, x.most))
    first, last = function(x.least), function(x.most)
    least, most = (first, last) if first < last else (last, first)
    if x.least < 0 < x.most:
        at_zero = function(0.0)
        least, most = min(least, at_zero), max(most, at_zero)
    # Five points with about the weights of a normal distribution.
    mean = 0.06 * (first + last) + 0.25 * (below + above) + 0.38 * centre
    mean = min(max(mean, least), most)
    deviation = hypot(0.25 * (first - mean), 0.25 * (last - mean), 0.5 * (below - mean), 0.5 * (above - mean))
    deviation = hypot(deviation, 0.62 * (centre - mean))
    return estimate(least, most, mean, deviation, x.hops if hops is None else hops)


def apply(a: Range, function: Callable[[float], float], *, hops: int | None = None) -> Range:
    """A function that is monotonic on either side of zero, and takes infinities."""
    ends = [function(a.low), function(a.high)]
    if a.low < 0 < a.high:
        ends.append(function(0.0))
    return Range(min(ends), max(ends), mapped(a.likely, function, hops=hops))


def clamp(a: Range, low: float, high: float) -> Range:
    return apply(a, lambda value: min(max(value, low), high))


def reciprocal(a: Range) -> Range:
    x = a.likely
    likely = None
    if x and (x.least > 0 or x.most < 0):
        # A square or an absolute value reaches down to its epsilon in theory, and hardly ever in fact.
        near = max(abs(x.mean) / 100, 1 / HUGE)
        likely = mapped(x, lambda value: copysign(1 / max(abs(value), near), value))
    if a.low >= 0 and a.high > 0:
        return Range(1 / a.high, 1 / a.low if a.low else inf, likely)
    if a.high < 0:
        return Range(1 / a.high, 1 / a.low, likely)
    return Range(likely=likely)


def total(a: Range, terms: int, factor: float = 1.0) -> Range:
    """`factor` times the sum of so many elements."""
    low, high = product_bounds(a.low, a.high, terms * factor, terms * factor)
    x = a.likely
    if x is None:
        return Range(low, high)
    mean, shrink = x.mean * terms * factor, sqrt(terms) * factor
    least, most = mean - (x.mean - x.least) * shrink, mean + (x.most - x.mean) * shrink
    return Range(low, high, estimate(least, most, mean, x.deviation * shrink, x.hops))


def weighted_sum(a: Range, weights: Range, terms: int) -> Range:
    """One output of a convolution or a matrix product. Padding and sparse weights make zero possible."""
    low, high = product_bounds(a.low, a.high, weights.low, weights.high)
    low, high = min(low, 0.0) * terms, max(high, 0.0) * terms
    x, w = a.likely, weights.likely
    if x is None or w is None:
        return Range(low, high)
    mean = terms * x.mean * w.mean
    deviation = sqrt(terms) * hypot(x.deviation * w.rms, x.mean * w.deviation)
    least, most = max(mean - 2 * deviation, low), min(mean + 2 * deviation, high)
    return Range(low, high, estimate(least, most, mean, deviation, max(x.hops, w.hops) + 1))
