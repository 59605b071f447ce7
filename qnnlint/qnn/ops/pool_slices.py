"""Averages that go wrong where HTP cuts a large image or a large window into parts."""

import math

from qnnlint.ops.window import Window, WindowAxis
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.support.layout import TILE_DEPTH, TILE_ROWS
from qnnlint.qnn.support.pooling import (
    AS_CONV,
    AVERAGES,
    REWRITES,
    counts_padding,
    has_own_kernel,
    is_quantised,
    pool_examples,
    reads_padding,
)
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit

_ALONG_ROWS = f"lay the sequence along the last axis, or {AS_CONV}"
_MOST_UNSPLIT = 5250  # elements of the padded input and the result
_SLICES = 8
_LONG_SIGNAL = 100


def _is_narrow(shape: tuple[int, ...]) -> bool:
    """Whether HTP retiles an image, since it would fill only one column of tiles."""
    return shape[1] <= TILE_DEPTH and shape[2] > 12 and shape[3] <= 8


def _is_cut_into_rows(unit: Unit, window: Window) -> bool:
    """Whether HTP computes a 2-D average in bands of rows, with no padding on its left and none that counts."""
    if len(window.axes) != 2 or window.axes[1].before or counts_padding(unit, window):
        return False
    return unit.output_dims[2] > TILE_ROWS and not _is_narrow(unit.output_dims)


@defect.miscomputation(
    *AVERAGES,
    severity="warning",
    message="HTP gets an $op wrong that is padded at the top but not on the left, and gives over 8 rows",
    remedy=_ALONG_ROWS,
    examples=pool_examples("1,64,{{20|8}},1", "kernel_shape = [3, 1], pads = [1, 0, 1, 0]"),
    rewrites=REWRITES,
)
def average_pool_down_columns(unit: Unit, _: Surroundings) -> bool:
    """In 2-D and without `count_include_pad`, padded at the top and not at the sides, as Keras spells a 1-D pool. In
    float at stride 1, padding on the right is wrong too. It takes a result of over 8 rows, and one of over 12 rows, up
    to 8 columns and up to 32 channels is right.
    """
    window = Window.of(unit.node)
    if not _is_cut_into_rows(unit, window) or not window.axes[0].before:
        return False
    return not window.axes[1].after or not (window.strided or is_quantised(unit))


@defect.miscomputation(
    "AveragePool",
    severity="warning",
    message="HTP gets the last row of this strided AveragePool wrong, which is padded only at the bottom",
    remedy=_ALONG_ROWS,
    examples=pool_examples("1,64,{{50|52}},1", "kernel_shape = [3, 1], strides = [2, 1], pads = [0, 0, 1, 0]"),
    rewrites=REWRITES,
)
def average_pool_last_row(unit: Unit, _: Surroundings) -> bool:
    """In 2-D, strided and without `count_include_pad`, reading padding only at the bottom. In float it takes a result
    of one column and 9, 17, 25 or so on rows. Quantised, it takes a window of one column, a stride equal to it, and
    over 8 rows. A result of over 12 rows, up to 8 columns and up to 32 channels is right.
    """
    window = Window.of(unit.node)
    if not _is_cut_into_rows(unit, window):
        return False
    column, row = window.axes
    if column.before or column.stride == 1 or row.after or not reads_padding(window):
        return False
    if is_quantised(unit):
        return column.stride == column.kernel and row.kernel == 1
    return row.outputs == 1 and column.outputs % TILE_ROWS == 1


def _is_cut_across(batch: int, window: Window) -> bool:
    """Whether HTP slices a large image between its columns. It first tries for eight slices of eight rows each."""
    height, width = (axis.outputs for axis in window.axes)
    is_halving = window.strides == (2, 2) and not window.axes[-1].before
    is_special = is_halving or (window.kernel == (3, 3) and not window.strided)
    if width < 8:
        return False
    if height <= TILE_ROWS:
        return width > 8 and is_special and batch < _SLICES
    if width == 8:
        return reads_padding(window) and (is_special or (window.strided and height < 12))
    is_sliced_enough = batch * math.ceil(height / TILE_ROWS) >= _SLICES
    return reads_padding(window) and not is_sliced_enough and (width >= 12 or height <= 2 * TILE_ROWS)


@defect.miscomputation(
    *AVERAGES,
    severity="warning",
    message="HTP gets $part of a padded float $op wrong on an input of this size with fewer than 32 channels",
    remedy=AS_CONV,
    examples=pool_examples("1,{{3|32}},32,32", "kernel_shape = [3, 3], pads = [1, 1, 1, 1]"),
    rewrites=REWRITES,
    key="$op few-channels",
)
def average_pool_few_channels(unit: Unit, _: Surroundings) -> Answer:
    """In float and padded, with fewer than 32 channels, where the padded input and the result together have over 5,250
    elements, and without `count_include_pad`. An image is right if its result has over 8 columns and over 56 rows, or
    over 24 in a batch of 2, and mostly if it has under 8 columns, or under 12 and over 16 rows. With up to 8 rows, it
    takes a 3x3 window of stride 1, or a stride of 2 and no leading padding. In 1-D, a stride above 1 takes leading
    padding and spoils only a few elements, which is a note if there are over 100.
    """
    window, shape = Window.of(unit.node), unit.input_dims()
    if len(shape) not in (3, 4) or shape[1] >= TILE_DEPTH or not window.padded or is_quantised(unit):
        return None
    padded = math.prod(shape[:2]) * math.prod(axis.before + axis.size + axis.after for axis in window.axes)
    if padded + math.prod(unit.output_dims) <= _MOST_UNSPLIT or counts_padding(unit, window):
        return None
    if len(shape) == 4:
        return _is_cut_across(shape[0], window) and Match({"part": "most"})
    if not window.strided:
        return Match({"part": "most"})
    (row,) = window.axes
    return row.before > 0 and Match({"part": "a few elements"}, "note" if row.outputs > _LONG_SIGNAL else None)


@defect.miscomputation(
    *AVERAGES,
    rule="miscomputed-shape",
    severity="warning",
    message="HTP gets an $op of stride 1 wrong when its result is a narrow image of shape $shape",
    remedy=AS_CONV,
    examples=pool_examples("1,4,{{17,6|6,17}}", "kernel_shape = [2, 2]"),
    rewrites=REWRITES,
)
def average_pool_narrow_image(unit: Unit, _: Surroundings) -> Answer:
    """In float, with stride 1 and no padding or `count_include_pad`, where the result has over 12 rows, 2 to 8 columns
    and up to 32 channels. A 3x3 or 5x5 window is right on several channels.
    """
    window, shape = Window.of(unit.node), unit.output_dims
    if len(shape) != 4 or window.strided or window.kernel == (1, 1) or has_own_kernel(unit, window):
        return None
    if is_quantised(unit) or (window.padded and not counts_padding(unit, window)):
        return None
    return _is_narrow(shape) and shape[3] > 1 and Match({"shape": list(shape)})


def _first_pass(window: Window) -> tuple[WindowAxis, ...]:
    """The windows that HTP pools first. It halves large ones that tile the image, and then pools their results."""
    axes = tuple(window.axes)
    if window.kernel == window.strides and not window.padded and all(axis.outputs > 1 for axis in axes):
        while len(axes) == 2 and all(axis.kernel > 0 and axis.kernel % 2 == 0 for axis in axes):
            axes = tuple(x._replace(kernel=x.kernel // 2, stride=x.stride // 2, outputs=2 * x.outputs) for x in axes)
    return axes


@defect.miscomputation(
    *AVERAGES,
    severity="warning",
    message="HTP averages the wrong elements in some windows of this $op, whose width is $width",
    remedy=AS_CONV,
    examples=pool_examples("1,4,16,16", "kernel_shape = [{{9, 9|11, 11}}], strides = [4, 4], pads = [4, 4, 4, 4]"),
    rewrites=REWRITES,
)
def average_pool_width_9_or_17(unit: Unit, _: Surroundings) -> Answer:
    """In 1-D or 2-D, a window that is 9 or 17 wide and reads padding; with `count_include_pad`, padding at the top that
    is no multiple of 8. Padded or not, also where a window starts below the eighth row and at a column that is no
    multiple of 4, unless the windows slide row by row and overlap along it. Even windows that tile the image, such as
    18x18 or 36x36, count as their halves. Quantised, it takes padding that is not counted, and a stride of 4
    or 8 respectively, as in the pyramid pooling of DDRNet and PIDNet.
    """
    window = Window.of(unit.node)
    if len(window.axes) not in (1, 2):
        return None
    *rows, row = _first_pass(window)
    if row.kernel not in (9, 17):
        return None
    if is_quantised(unit):
        is_form = row.stride == row.kernel // 2 and not window.counts_padding
        return is_form and reads_padding(window) and Match({"width": row.kernel})
    is_counted = counts_padding(unit, window)
    misreads_padding = any(axis.before % 8 for axis in rows) if is_counted else reads_padding(window)
    is_deep = any(axis.last_start >= 8 and (axis.stride > 1 or row.stride >= row.kernel) for axis in rows)
    is_skewed = is_deep and row.outputs > 1 and row.stride % 4 > 0
    return (misreads_padding or is_skewed) and Match({"width": window.kernel[-1]})
