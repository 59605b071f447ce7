"""Low-power block quantisation: 4-bit weights in blocks, whose scales are themselves quantised per channel."""

from qnnlint.model.dtypes import QUANTISED_RANGES
from qnnlint.ops.quantisation import DQ, Q
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.fusions.pool import Fusion, Pool, tensor_of
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.unit import Operand, Unit

_CAUSE = "lpbq"


def _weight_parts(pool: Pool, weight: Operand | None, *users: Unit) -> list[Unit] | None:
    """The DQ that makes the block scales, and the Q of a weight that is stored as float."""
    if weight is None or weight.quant is None or not weight.quant.block_size or not pool.profile.is_htp:
        return None
    q = pool.parent(weight, Q)
    stored = q.input(0) if q else weight
    scales = pool.parent(tensor_of(q.input(1)) if q else weight.quant.scale, DQ)
    codes = scales and scales.input(0)
    if not (scales and codes and codes.constant and codes.quant and codes.quant.per_channel):
        return None
    if stored is None or not stored.constant:
        return None
    if codes.dtype != "uint8" or weight.dtype not in ("int4", "uint4") or weight.quant.zero_point is None:
        reason = "low-power block quantisation needs 4-bit weights with a zero point, and uint8 block scales"
        pool.explain(Refusal(_CAUSE, reason, "quantise the weights to int4"), scales, *users)
        return None
    return [scales, q] if q else [scales]


def matmul(pool: Pool, group: Unit) -> Fusion | None:
    source = group.input(0)
    parts = _weight_parts(pool, group.input(1), group)
    if parts is None or source is None or source.tensor.static_shape is None:
        return None
    return Fusion("LowPowerBlockQuantizedMatMulFusion", [*parts, group], source)


def gemm(pool: Pool, op: Unit) -> Fusion | None:
    """Tried only on a Gemm that forms no QDQ group, which a float bias brings about."""
    if op.is_qdq_group:
        reason = "a Gemm with low-power block quantisation runs only with a float bias"
        if _weight_parts(pool, op.input(1)):
            pool.explain(Refusal(_CAUSE, reason, "give the Gemm a float bias, or use MatMul"), op)
        return None
    data, weight, q = pool.parent(op.input(0), DQ), pool.parent(op.input(1), DQ), pool.child(op, Q)
    parts = weight and _weight_parts(pool, weight.input(0), weight)
    source, bias = data and data.input(0), op.input(2)
    if not (data and weight and q and parts and source) or not (bias is None or bias.constant):
        return None
    if source.dtype not in QUANTISED_RANGES or source.tensor.static_shape is None:
        return None
    return Fusion("LowPowerBlockQuantizedGemmFusion", [*parts, weight, data, op, q], source)


@defect.refusal(
    "LowPowerBlockQuantizedMatMulFusion",
    message="a MatMul with low-power block quantisation has an input of rank $rank; accepted: rank 2 to 4",
    remedy="reshape the input to rank 3",
    examples=Examples(
        "float[{{1,1,|}}1,2,32] x",
        """a = QDQ<uint16, 0.0002, 32768>(x); s = DequantizeLinear<axis = 1>(codes, steps, unsigned)
        wd = DequantizeLinear<axis = 0, block_size = 16>(w, s, zeros); m = MatMul(a, wd)
        y = QDQ<uint16, 0.0002, 32768>(m)""",
        "int4[32,2] w, int4[2,2] zeros = {0, 0}, uint8[2,2] codes = {1, 2, 3, 4}, float[2] steps = {0.01, 0.02}, "
        "uint8[2] unsigned = {0, 0}",
    ),
    key=_CAUSE,
)
def lpbq_input_rank(unit: Unit, _: Profile) -> Answer:
    """Low-power block quantisation with an input of rank 5. One of rank 1 crashes."""
    rank = len(unit.input_dims())
    return not 2 <= rank <= 4 and Match({"rank": rank}, effect="crashes" if rank < 2 else "fails")
