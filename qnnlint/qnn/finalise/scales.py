"""Activation scales from which the compiler cannot work out a range."""

import math
from collections.abc import Iterator

from qnnlint.model.values import stored_scalar
from qnnlint.ort.verdict import Failure, Refusal
from qnnlint.qnn.partition import Partition

_SMALLEST_NORMAL = 2.0**-126


def unusable_scales(partition: Partition) -> Iterator[Failure]:
    """Those of weights do no harm here, nor does a scale of exactly 0."""
    for node in partition.unit_of:
        if node.op_type != "QuantizeLinear" and not (node.is_qdq and node.input(0) in partition.inputs):
            continue
        scale = stored_scalar(node.input(1))
        if scale is None or scale == 0 or _SMALLEST_NORMAL <= scale < math.inf:
            continue
        if not math.isfinite(scale) or stored_scalar(node.input(2)):
            reason = f"an activation is quantised with a scale of {scale:g}, which the compiler rejects"
            remedy = "calibrate again, with data that gives this tensor a finite range"
            yield Failure(
                Refusal("invalid-scale", reason, remedy, effect="fails"), node.origins or partition.blame(node)
            )
