"""HTP crops or pads an image by moving its origin within its tiles. A window that slides over it then starts amiss."""

from qnnlint.model.values import axis_of, dims_of
from qnnlint.ops.chains import kept_indices
from qnnlint.ops.window import Window, WindowAxis
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.support import layout
from qnnlint.qnn.support.layout import TILE_ROWS
from qnnlint.qnn.support.operands import first, real_number
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit


def _cropped_starts(cut: Unit, reader: Unit, around: Surroundings) -> list[int]:
    """How many elements a Slice, a Split or a Pad takes off the start of each spatial axis of a reader's input."""
    shape = cut.input_dims()
    if cut.op_type == "Pad":
        return [max(-before, 0) for before, _ in layout.pad_amounts(cut, around, "constant")[1:-1]]
    if cut.op_type == "Slice":
        kept = kept_indices([cut.node], shape)
        return [each.start for each in kept[2:]] if all(each.step == 1 for each in kept) else []
    axis, start = axis_of(cut.node, 0), 0
    for part in filter(None, cut.outputs):
        if part.tensor is first(reader).tensor:
            break
        start += dims_of(part.tensor)[axis]
    return [start * (place == axis) for place in range(2, len(shape))]


def _slides_amiss(reader: Unit, window: Window, starts: list[int]) -> bool:
    """A crop counts as the padding that would put the origin at the same place in a tile."""
    tile_columns = layout.tile_columns(first(reader))
    (*rows, row), (*tops, left) = window.axes, starts
    is_pool, is_float = reader.op_type == "AveragePool", not reader.is_qdq_group
    if is_pool and window.kernel == window.strides and row.kernel in (2, 4):
        return left % tile_columns > 0 and (bool(rows) or not is_float)
    if window.strided or window.dilated or (is_pool and not is_float and window.kernel not in ((3, 3), (5, 5))):
        return False
    if any(top % TILE_ROWS for top in tops):  # where the rows are right, HTP has copied the image
        return _misses_row(rows[0], tops[0])
    return left > 0 and 1 < row.kernel <= (row.before - left) % tile_columns


def _misses_row(axis: WindowAxis, top: int) -> bool:
    fits_last_tile = 0 < axis.outputs % TILE_ROWS <= TILE_ROWS + 1 - axis.kernel
    return not axis.before and 1 < axis.kernel < min(-top % TILE_ROWS, 6) and fits_last_tile


@defect.miscomputation(
    "Slice",
    "Split",
    "Pad",
    message="HTP gets the $reader after this $op wrong, or crashes on it, since the crop starts inside a tile",
    remedy="crop with a Gather, or crop the result of the $reader instead",
    examples=Examples(
        "float[1,8,12,12] x",
        "a = Conv(x, w); cropped = Slice(a, starts, ends, last); y = Conv(cropped, v)",
        "float[8,8,1,1] w, float[8,8,3,3] v, int64[1] starts = { {{1|2}} }, int64[1] ends = {12}, int64[1] last = {3}",
    ),
    rewrites=("lower-slice", "lower-split", "lower-pad"),
)
def crop_before_window(unit: Unit, around: Surroundings) -> Answer:
    """Behind a Conv or its kin, a crop of the start of a 1-D or 2-D image, straight before a Conv or an AveragePool of
    stride 1. The window is no larger than its leading padding less the crop, counted modulo 4 columns, or 8 columns in
    8 bits, or 8 rows: for an unpadded 3x3 window, a crop of 1 or 5 columns. A crop of rows is right before a padded
    window. A pool of 2x2 or 4x4 patches is wrong after any crop of columns that is no multiple of 4, or of 8 in 8 bits.
    """
    if len(unit.input_dims()) not in (3, 4):
        return None
    for reader in around.readers(unit):
        if reader.op_type not in ("AveragePool", "Conv") or around.maker(reader, reader.input(0)) is not unit:
            continue
        if reader.is_qdq_group != unit.is_qdq_group or not layout.is_channels_last(around.graph, unit.node):
            continue
        starts, window = _cropped_starts(unit, reader, around), Window.of(reader.node)
        if any(starts) and len(starts) == len(window.axes) and _slides_amiss(reader, window, starts):
            return Match({"reader": reader.op_type}, nodes=unit.node.origins, affected=reader.node.origins)
    return None


def _pads_with_another_value(reader: Unit, value: float, around: Surroundings) -> bool:
    if reader.op_type == "Pad":
        return any(after > 0 for _, after in layout.pad_amounts(reader, around, "constant")[1:-1])
    if reader.op_type not in ("AveragePool", "Conv", "MaxPool") or not Window.of(reader.node).padded:
        return False
    return reader.op_type == "MaxPool" or value != 0


@defect.miscomputation(
    "Pad",
    severity="warning",
    message="HTP merges this Pad with the padding of the $reader after it, and $often gets the border wrong",
    remedy="write the Pad as a Concat, or pad only once",
    examples=Examples(
        "float[1,8,8,8] x",
        "a = Conv(x, w); p = Pad(a, pads, value); y = Conv<pads = [1, 1, 1, 1]>(p, v)",
        "float[8,8,1,1] w, float[8,8,3,3] v, int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}, float value = { {{-3|0}} }",
    ),
    rewrites=("lower-pad",),
)
def padding_after_pad(unit: Unit, around: Surroundings) -> Answer:
    """Behind a Conv or its kin, a constant Pad of the start of a 2-D image, straight before a padded MaxPool or another
    constant Pad of its end. With a value other than 0, also before a padded Conv or AveragePool. In 8 bits it is a
    note.
    """
    amounts = layout.pad_amounts(unit, around, "constant") if len(unit.input_dims()) == 4 else []
    if not any(before > 0 for before, _ in amounts[1:-1]) or not layout.is_channels_last(around.graph, unit.node):
        return None
    value = real_number(unit.input(2)) or 0.0
    for reader in around.readers(unit):
        if reader.is_qdq_group == unit.is_qdq_group and _pads_with_another_value(reader, value, around):
            is_rare = first(unit).dtype in ("uint8", "int8")
            words = {"reader": reader.op_type, "often": "now and then" if is_rare else "more often than not"}
            return Match(words, "note" if is_rare else None, nodes=unit.node.origins, affected=reader.node.origins)
    return None


def _averages_image(unit: Unit) -> bool:
    shape = unit.input_dims()
    is_global = unit.output_dims == (*shape[:2], *[1] * len(shape[2:]))
    return unit.op_type in ("GlobalAveragePool", "ReduceMean") and is_global


@defect.miscomputation(
    "Pad",
    message="HTP leaves this Pad out of the mean after it, or crashes on the two",
    remedy="pool first, and scale the result",
    examples=Examples(
        "float[1,8,6,6] x",
        "a = Conv(x, w); p = Pad(a, pads); y = {{GlobalAveragePool|GlobalMaxPool}}(p)",
        "float[8,8,1,1] w, int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}",
        quantised="uint8",
    ),
    rewrites=("lower-pad",),
    since="2.4.0",
)
def pad_before_global_average(unit: Unit, around: Surroundings) -> Answer:
    """Behind a Conv or its kin, a constant Pad of a 1-D or 2-D image, before a GlobalAveragePool or a ReduceMean of the
    same axes. In float it takes padding at the start.
    """
    pool = next(filter(_averages_image, around.readers(unit)), None)
    if pool is None or len(unit.input_dims()) not in (3, 4) or not layout.is_channels_last(around.graph, unit.node):
        return None
    amounts = layout.pad_amounts(unit, around, "constant")[1:-1]
    is_padded = any(before > 0 or (after > 0 and unit.is_qdq_group) for before, after in amounts)
    return is_padded and Match(nodes=unit.node.origins, affected=pool.node.origins)
