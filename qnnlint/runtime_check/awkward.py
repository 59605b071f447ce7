"""What real signals hold and random numbers do not: zeros of either sign, silence, saturation and ties."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from qnnlint.model.graph import Array

# The second pair rounds to zero in fp16, and the third is subnormal there.
_NEAR_ZERO = (0.0, -0.0, 1e-9, -1e-9, 1e-6, -1e-6)
_SHARE = 1 / 8  # of the elements, for each kind of value
_QUIET = 1e-3


def awkward_values(ordinary: Array, random: np.random.Generator, bounds: tuple[float, float] | None = None) -> Array:
    """Ordinary values with awkward ones mixed in. None leaves `bounds`, which by default are the values' own.

    Along the last axis of a single row, or else along the rows, the last eighth is silent and the eighth before it
    is quiet. Elsewhere single elements are near zero, at a bound, or equal to their neighbour.
    """
    if not ordinary.size:
        return ordinary
    low, high = bounds or (float(ordinary.min()), float(ordinary.max()))
    values = ordinary.astype(np.float64).ravel()
    kinds = np.array_split(random.permutation(values.size)[: max(round(4 * _SHARE * values.size), 1)], 4)
    near_zero, saturated, tied = np.concatenate(kinds[:2]), kinds[2], kinds[3]
    values[saturated] = np.resize([high, low], saturated.size)
    values[tied] = values[tied - 1]
    if low <= 0 <= high:
        values[near_zero] = np.resize(_NEAR_ZERO, near_zero.size)
        width = ordinary.shape[-1] if ordinary.ndim else 1
        rows = values.reshape(-1, 1 if width == values.size else width)
        if stretch := max(int(len(rows) * _SHARE), len(rows) >= 4):
            rows[-2 * stretch : -stretch] *= _QUIET
            rows[-stretch:] = 0
    return np.where(values < low, low, np.where(values > high, high, values)).reshape(ordinary.shape)


def counted_from_the_end(indices: Array, size: int, random: np.random.Generator) -> Array:
    """The same places in an axis of this size, with half of them, and at least one, given as negative indices."""
    negative = random.permutation(indices.size).reshape(indices.shape) % 2 == 0
    return np.where(negative, indices - size, indices)


def with_a_masked_row(mask: Array) -> Array:
    """The last of several rows is wholly masked, as padding leaves it. A single row stays, since it is all the data."""
    rows = mask.reshape(-1, mask.shape[-1]).copy() if mask.ndim and mask.size else mask
    if rows.ndim and len(rows) > 1:
        rows[-1] = 0
    return rows.reshape(mask.shape)
