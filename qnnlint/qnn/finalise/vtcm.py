"""What does not fit in VTCM, the NPU's fast memory, however the compiler cuts it up."""

from collections.abc import Iterator

from qnnlint.model.dtypes import DTYPE_BITS
from qnnlint.ort.verdict import Failure, Refusal
from qnnlint.qnn.partition import Partition
from qnnlint.target.target import Target, leading_integer
from qnnlint.wording import byte_size

_MB = 1 << 20
_MOST_USED_MB = 8  # the compiler uses no more, even on a chip that has it
# An input is fetched in tiles of whole rows: at most this many along the second and third axes from the end.
_TILE_WIDTH, _TILE_HEIGHT = 2, 8


def usable_vtcm(target: Target) -> int:
    """In bytes: the chip's own, or what `vtcm_mb` asks for."""
    asked = leading_integer(target.option("vtcm_mb") or "") or 0
    return min(asked if asked > 0 else target.chip.vtcm_mb, _MOST_USED_MB) * _MB


def long_rows(partition: Partition) -> Iterator[Failure]:
    """Only inputs are bound so. A row of any length may be computed inside the partition, or leave it."""
    budget = usable_vtcm(partition.profile.target)
    for tensor, node in partition.inputs.items():
        shape = tensor.static_shape
        if not shape or (tensor.nbytes or 0) <= budget:
            continue
        *outer, height, width, depth = (1, 1, *shape)
        if len(shape) == 5:
            height *= outer[-1]
        column = min(height, _TILE_HEIGHT) * min(width, _TILE_WIDTH) * DTYPE_BITS.get(tensor.dtype, 8) // 8
        if column and column * depth > budget:
            reason = (
                f"{tensor.describe()} enters the NPU in tiles of {byte_size(column * depth)}, since its last axis is "
                f"never split, and the compiler has {byte_size(budget)} of VTCM"
            )
            remedy = f"feed it with a last axis of {budget // column:,} or less, and Reshape it inside the model"
            yield Failure(Refusal("input-row-too-long", reason, remedy, effect="fails"), partition.blame(node))
