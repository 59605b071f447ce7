"""What is known of the GPU's layers where no result from a device covers a case."""

from qnnlint.ort.verdict import Refusal
from qnnlint.qnn.support.gpu import untested
from qnnlint.qnn.support.refusals import type_name
from qnnlint.qnn.unit import Operand, Unit

# Upstream documents float models on the GPU, and tests everyday ops there. These are beyond what that vouches for.
_UNDOCUMENTED = frozenset({
    "FusedMatMul", "GRU", "GridSample", "GroupNormalization", "LRN", "LSTM", "MaxRoiPool", "Resize cubic",
    "Resize linear 1-D", "Resize nearest 1-D", "RoiAlign", "STFT",
})  # fmt: skip
_USUAL_RANK = 4


def gpu_verdict(unit: Unit, kernel: str, data: Operand) -> Refusal | None:
    if data.quant is not None and unit.is_qdq_group:
        return None  # quantised activations are a failure of the whole model, reported once
    if data.dtype not in ("float32", "float16"):
        return untested(f"{unit.op_type} of {type_name(data)}")
    if kernel in _UNDOCUMENTED:
        return untested(f"{kernel.partition(' ')[2]} {unit.op_type}".lstrip())
    return untested(f"{unit.op_type} at rank {data.rank}") if data.rank > _USUAL_RANK else None
