"""Windows that the pools get wrong, mostly padded ones. An LpPool is always computed in float."""

from qnnlint.ops.window import Window
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.support import layout
from qnnlint.qnn.support.operands import first
from qnnlint.qnn.support.pooling import (
    AS_CONV,
    AVERAGES,
    REWRITES,
    counts_padding,
    has_own_kernel,
    is_quantised,
    overhang,
    pool_examples,
    reads_padding,
)
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit


def _ends_with_padding(window: Window) -> bool:
    """Whether the last window of a row ends just where HTP's padding does, which is one further with `ceil_mode`."""
    row = window.axes[-1]
    return overhang(row) == row.after + window.ceil_mode


def _pad_before(pool: Unit, around: Surroundings) -> Unit | None:
    """The constant Pad that HTP takes for a pool's own padding. Without a Conv or its kin, a Transpose parts them."""
    pad = around.maker(pool, pool.input(0))
    if pad is None or pad.op_type != "Pad" or pool.op_type == "LpPool" or pad.is_qdq_group != pool.is_qdq_group:
        return None
    is_constant = bool(layout.pad_amounts(pad, around, "constant"))
    return pad if is_constant and layout.is_channels_last(around.graph, pad.node) else None


def _merged_window(pool: Unit, around: Surroundings) -> Window:
    """The pool's window on the input of such a Pad."""
    window, pad = Window.of(pool.node), _pad_before(pool, around)
    if pad is None:
        return window
    amounts = [(max(before, 0), max(after, 0)) for before, after in layout.pad_amounts(pad, around, "constant")[1:-1]]
    axes = tuple(
        x._replace(size=x.size - before - after, before=x.before + before, after=x.after + after)
        for x, (before, after) in zip(window.axes, amounts, strict=False)
    )
    return window._replace(axes=axes)


@defect.miscomputation(
    *AVERAGES,
    severity="warning",
    message="HTP gets a padded $op wrong when it has a single window",
    remedy="Slice out what the window covers, and reduce that",
    examples=pool_examples("1,4,{{3,3|9,9}}", "kernel_shape = [3, 3], strides = [3, 3], pads = [1, 1, 1, 1]"),
    rewrites=REWRITES,
    key="$op window",
)
def average_pool_single_window(unit: Unit, _: Surroundings) -> bool:
    """A result of one element, from a window that reads padding. With `count_include_pad`, only if some of the padded
    input is left out, and in 3-D a depth of 1 is enough; otherwise, if it is quantised, only if some of the input
    itself is left out, or a 16-bit row is shorter than the window.
    """
    window = Window.of(unit.node)
    is_counted = counts_padding(unit, window)
    if is_counted and len(window.axes) == 3 and not unit.is_qdq_group:
        depth = window.axes[0]
        if depth.outputs == 1 and depth.before and overhang(depth) < depth.after:
            return True
    if not reads_padding(window) or any(axis.outputs != 1 for axis in window.axes):
        return False
    if is_counted:
        return any(overhang(axis) < axis.after and (axis.size > 1 or axis.kernel % 2 == 0) for axis in window.axes)
    if not is_quantised(unit):
        return len(window.axes) < 3
    is_short_row = len(window.axes) == 1 and first(unit).dtype.endswith("16") and window.axes[0].size < window.kernel[0]
    return is_short_row or any(overhang(axis) < 0 for axis in window.axes)


@defect.miscomputation(
    "AveragePool",
    severity="warning",
    message="HTP gets this AveragePool wrong when it counts its padding",
    remedy=AS_CONV,
    examples=pool_examples("1,4,12,12", "kernel_shape = [{{7, 7|5, 5}}], pads = [2, 2, 2, 2], count_include_pad = 1"),
    rewrites=REWRITES,
    key="$op counted-padding",
)
def average_pool_counted_padding(unit: Unit, around: Surroundings) -> bool:
    """`count_include_pad` and leading padding, with stride 1, or with stride 2 and a window of 3 in 2-D or 3-D. A 3x3
    or 5x5 window is right if the result has several channels, rows and columns, and so is 1-D padding of 4, 8 and so
    on, within the window, and 3-D padding of the depth alone, as PyTorch spells an LRN. Quantised, only 3-D is
    wrong, with a stride of 2 and a window of 2 or 3 on the last two axes.
    """
    window = _merged_window(unit, around)
    outputs = unit.output_dims[2:]
    if not window.counts_padding or set(outputs) == {1}:
        return False
    if not any(axis.before for axis in window.axes[-2:]):
        return False
    if unit.is_qdq_group:
        is_halved = len(outputs) == 3 and window.strides[1:] == (2, 2) and window.kernel != window.strides
        return is_halved and window.kernel[1:] in ((2, 2), (3, 3))
    row = window.axes[-1]
    if has_own_kernel(unit, window) or (len(outputs) == 1 and row.before % 4 == 0 and row.before < row.kernel):
        return False
    return not window.strided or (window.kernel[-2:], window.strides[-2:]) == ((3, 3), (2, 2))


@defect.miscomputation(
    *AVERAGES,
    severity="warning",
    message="HTP gets this $op of stride 1 wrong at the end of an axis that is padded only there, or crashes on it",
    remedy=f"pad both ends alike and Slice the result, or {AS_CONV}",
    examples=pool_examples("1,10,11,11", "kernel_shape = [3, 3], pads = [{{0, 0|1, 1}}, 1, 1]"),
    rewrites=REWRITES,
    key="$op uneven",
)
def average_pool_end_padding(unit: Unit, _: Surroundings) -> bool:
    """In float, 1-D or 2-D, with stride 1, without `count_include_pad`, and padded only at the end, as `SAME_UPPER`
    pads a window of 2.
    """
    window = Window.of(unit.node)
    sliding = len(window.axes) < 3 and not window.strided and not counts_padding(unit, window)
    return sliding and window.padded and not is_quantised(unit) and not any(axis.before for axis in window.axes)


@defect.miscomputation(
    *AVERAGES,
    severity="warning",
    message="HTP gets an $op of stride 1 wrong that is padded by one row at the top and nowhere else",
    remedy=AS_CONV,
    examples=pool_examples("1,8,12,6", "kernel_shape = [2, 2], pads = [1, {{0|1}}, 0, 0]"),
    rewrites=REWRITES,
)
def average_pool_top_padding(unit: Unit, _: Surroundings) -> bool:
    """In 2-D, with stride 1 and `pads` of 1, 0, 0, 0, without `count_include_pad`, and with any window but 3x3."""
    window = Window.of(unit.node)
    is_form = window.pads == (1, 0, 0, 0) and window.kernel != (3, 3)
    return is_form and not window.strided and not counts_padding(unit, window)


@defect.miscomputation(
    *AVERAGES,
    severity="warning",
    message="HTP divides by the wrong count at the border of this 3x3 $op",
    remedy=AS_CONV,
    examples=pool_examples("1,4,9,9", "kernel_shape = [3, 3], pads = [1, 1, {{0, 0|1, 1}}]"),
    rewrites=REWRITES,
    key="$op uneven",
)
def average_pool_3x3_border(unit: Unit, _: Surroundings) -> bool:
    """A padded 3x3 window of stride 1 without `count_include_pad`, unless the padding is 1 all round and the input at
    least 3x3. Quantised, it takes leading padding on both axes.
    """
    window = Window.of(unit.node)
    if window.kernel != (3, 3) or window.strided or not window.padded or counts_padding(unit, window):
        return False
    if is_quantised(unit) and not all(axis.before for axis in window.axes):
        return False
    return any((axis.before, axis.after) != (1, 1) or axis.size < 3 for axis in window.axes)


@defect.miscomputation(
    *AVERAGES,
    "MaxPool",
    severity="warning",
    message="HTP gets a 2x2 $op of stride 2 wrong when it has leading padding, or crashes on it",
    remedy="pad at the end only, or use a window of 3",
    examples=pool_examples("1,4,9,9", "kernel_shape = [2, 2], strides = [2, 2], pads = [{{1, 1|0, 0}}, 1, 1]"),
    rewrites=REWRITES,
    key="$op uneven",
)
def pool_2x2_leading_padding(unit: Unit, around: Surroundings) -> bool:
    """In float, a 2x2 window of stride 2 with leading padding. For MaxPool, only if the last axis has some, and its
    padded size is even, or odd with `ceil_mode`. With `count_include_pad`, only on several channels, and in 3-D too.
    """
    window = _merged_window(unit, around)
    if {*window.kernel, *window.strides} != {2} or len(window.axes) < 2 or is_quantised(unit):
        return False
    if not any(axis.before for axis in window.axes):
        return False
    if unit.op_type == "MaxPool":
        return window.axes[-1].before % 2 == 1 and _ends_with_padding(window)
    return unit.input_dims()[1] > 1 if counts_padding(unit, window) else len(window.axes) == 2


_SPARED_WINDOWS = {3: (1, 2), 5: (1, 2, 3), 6: (1, 2), 7: (1, 2)}  # square ones, with their strides


@defect.miscomputation(
    "AveragePool",
    message="HTP takes the Pad before this AveragePool for its own padding, and leaves it out of the average",
    remedy="set count_include_pad=1",
    examples=Examples(
        "float[1,6,12] x",
        "c = Conv(x, w); p = Pad(c, pads); y = AveragePool<kernel_shape = [3], count_include_pad = {{0|1}}>(p)",
        "float[6,6,1] w, int64[6] pads = {0, 0, 1, 0, 0, 1}",
        quantised="uint8",
    ),
    rewrites=("count-padding", *REWRITES),
)
def uncounted_pad_before_pool(unit: Unit, around: Surroundings) -> Answer:
    """In 1-D or 2-D and without `count_include_pad`, straight after a constant Pad that follows a Conv or its kin.
    The border is then too large. In float, the runtime folds most Pads of zeros away first. A
    square window of 3, 5, 6 or 7 is right at stride 1 or 2 if it has no padding of its own.
    """
    own, pad = Window.of(unit.node), _pad_before(unit, around)
    if pad is None or own.counts_padding or len(own.axes) > 2:
        return None
    merged = _merged_window(unit, around)
    is_square = len(own.axes) == 2 and len(set(own.kernel)) == len(set(own.strides)) == 1
    is_spared = is_square and not own.padded and own.strides[0] in _SPARED_WINDOWS.get(own.kernel[0], ())
    is_wrong = merged.pads != own.pads and reads_padding(merged) and not is_spared
    return is_wrong and Match(nodes=unit.node.origins, affected=pad.node.origins)


@defect.miscomputation(
    "AveragePool",
    severity="warning",
    message="HTP shifts the result of a quantised AveragePool with leading padding whose stride equals its window",
    remedy=AS_CONV,
    examples=Examples(
        "float[1,8,18] x",
        "a = Neg(x); y = AveragePool<kernel_shape = [3], strides = [{{3|2}}], pads = [1, 1]>(a)",
        quantised="uint8",
    ),
    rewrites=REWRITES,
    key="$op uneven",
)
def average_pool_padded_patches(unit: Unit, around: Surroundings) -> bool:
    """Quantised, with leading padding, a stride equal to the window, and several windows. Without `count_include_pad`,
    only if the windows would fit without the padding, and are not 2x2.
    """
    window = _merged_window(unit, around)
    fits = window.counts_padding or all(axis.outputs * axis.kernel <= axis.size for axis in window.axes)
    shifted = window.kernel == window.strides and fits and any(axis.before for axis in window.axes)
    spared = window.kernel == (2, 2) and not window.counts_padding
    return shifted and not spared and unit.is_qdq_group and set(unit.output_dims[2:]) != {1}


@defect.miscomputation(
    "AveragePool",
    message="HTP gets a padded quantised 3x3 AveragePool of stride 2 wrong on an image that is smaller than its window",
    remedy=AS_CONV,
    examples=Examples(
        "float[1,8,{{2|3}},8] x",
        "a = Abs(x); y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], "
        "count_include_pad = 1>(a)",
        quantised="uint8",
    ),
    rewrites=REWRITES,
)
def average_pool_thin_image(unit: Unit, _: Surroundings) -> bool:
    """Quantised, 3x3 at stride 2 and padded by 1: with `count_include_pad` on 1 or 2 rows or columns, and without it
    in 8 bits on 1. A single pixel is right.
    """
    window = Window.of(unit.node)
    if not unit.is_qdq_group or (window.kernel, window.strides, window.pads) != ((3, 3), (2, 2), (1, 1, 1, 1)):
        return False
    side, longer = sorted(unit.input_dims()[2:])
    if longer == 1:
        return False
    return side <= 2 if window.counts_padding else side == 1 and first(unit).dtype in ("uint8", "int8")


@defect.miscomputation(
    "AveragePool",
    severity="warning",
    message="HTP gets a padded quantised 5x5 AveragePool wrong at this stride and size",
    remedy=AS_CONV,
    examples=Examples(
        "float[1,8,13,13] x",
        "a = Abs(x); y = AveragePool<kernel_shape = [5, 5], strides = [{{3, 3|2, 2}}], pads = [2, 2, 2, 2]>(a)",
        quantised="uint16",
    ),
    rewrites=REWRITES,
)
def quantised_average_pool_5x5(unit: Unit, _: Surroundings) -> bool:
    """Quantised, padded and 5x5, without `count_include_pad`: at stride 3, or in 8 bits at stride 2 when the last
    window reads padding, or at stride 1 on an image that is smaller than the window.
    """
    window = Window.of(unit.node)
    if window.kernel != (5, 5) or not unit.is_qdq_group or window.counts_padding or not reads_padding(window):
        return False
    is_8_bit = first(unit).dtype in ("uint8", "int8")
    if not window.strided:
        return is_8_bit and any(axis.size < axis.kernel for axis in window.axes)
    overhangs = is_8_bit and any(overhang(axis) > 0 for axis in window.axes)
    return window.strides == (3, 3) or (window.strides == (2, 2) and overhangs)


@defect.miscomputation(
    *AVERAGES,
    message="HTP gets this $op wrong, since its stride skips the last element and auto_pad makes that a padding of -1",
    remedy="replace auto_pad with explicit pads, none below 0",
    examples=Examples(
        "float[1,4,{{9|8}}] x", 'y = LpPool<auto_pad = "SAME_UPPER", kernel_shape = [2], strides = [3]>(x)'
    ),
    rewrites=REWRITES,
)
def pool_skips_last_element(unit: Unit, _: Surroundings) -> bool:
    """In float and with `auto_pad`, where the last window ends one short of the input: an LpPool, or an AveragePool
    that pads another axis.
    """
    window = Window.of(unit.node)
    is_short = window.same and any(overhang(axis) == -1 for axis in window.axes)
    return is_short and not is_quantised(unit) and (unit.op_type == "LpPool" or window.padded)


@defect.miscomputation(
    "MaxPool",
    severity="warning",
    message="HTP gets a float 4x4 MaxPool of stride 2 with leading padding of 3 wrong, at 9 of 10 such sizes",
    remedy="pad by less, or pool at stride 1 and Slice the result",
    examples=Examples(
        "float[1,3,{{11,11|12,12}}] x", "y = MaxPool<kernel_shape = [4, 4], strides = [2, 2], pads = [3, 3, 0, 0]>(x)"
    ),
    rewrites=REWRITES,
)
def max_pool_4x4_leading_padding(unit: Unit, around: Surroundings) -> bool:
    """In float, 4x4 at stride 2, with 3 before the last axis, whose padded size is even, or odd with `ceil_mode`."""
    window = _merged_window(unit, around)
    if window.kernel != (4, 4) or window.strides != (2, 2) or unit.is_qdq_group:
        return False
    return window.axes[-1].before == 3 and _ends_with_padding(window)


@defect.miscomputation(
    "MaxPool",
    severity="warning",
    message="HTP gets some columns of a float MaxPool of stride 2 wrong when its window is $width wide",
    remedy="pool at stride 1, and Slice the result",
    examples=Examples(
        "float[1,32,8,16] x", "y = MaxPool<kernel_shape = [2, {{8|9}}], strides = [2, 2], pads = [0, 1, 0, 3]>(x)"
    ),
    rewrites=REWRITES,
)
def max_pool_wide_window(unit: Unit, around: Surroundings) -> Answer:
    """In float and at stride 2: a window of 7 or 8 columns with a result of over 5 columns; or one of
    4, 6 or 8 columns with odd padding before the last axis, whose padded size is even, or odd with `ceil_mode`.
    """
    window = _merged_window(unit, around)
    if window.strides != (2, 2) or unit.is_qdq_group:
        return None
    row = window.axes[-1]
    is_wide = row.kernel in (7, 8) and row.outputs > 5
    skips_last = row.kernel in (4, 6, 8) and row.before % 2 == 1 and _ends_with_padding(window)
    return (skips_last or is_wide) and Match({"width": row.kernel})


@defect.miscomputation(
    "AveragePool",
    message="HTP divides by the wrong count at the border of a quantised AveragePool of an input with one channel",
    remedy=AS_CONV,
    examples=Examples(
        "float[1,{{1|2}},9,9] x",
        """a = QDQ<uint8, 0.03, 128>(x); p = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(a)
        y = QDQ<uint8, 0.01, 128>(p)""",
    ),
    rewrites=REWRITES,
)
def average_pool_of_single_plane(unit: Unit, around: Surroundings) -> bool:
    """Quantised, padded and without `count_include_pad`, straight on an input of the partition that has one channel:
    in 2-D, or in 1-D with stride 1.
    """
    if not unit.is_qdq_group or unit.input_dims()[1:2] != (1,) or around.maker(unit, unit.input(0)) is not None:
        return False
    window = Window.of(unit.node)
    is_form = len(window.axes) == 2 or (len(window.axes) == 1 and not window.strided)
    return is_form and reads_padding(window) and not window.counts_padding
