"""Attention, GroupQueryAttention and RotaryEmbedding."""

from qnnlint.model.values import int_attribute
from qnnlint.ops.attention import rotary_rows, size_at
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.partition import Partition
from qnnlint.qnn.profile import Profile
from qnnlint.qnn.support.operand_types import require_types
from qnnlint.qnn.support.operands import dims, require_absent, require_positive
from qnnlint.qnn.support.refusals import require_attribute, require_dtype, require_rank, wrong_attribute
from qnnlint.qnn.support.registry import checks
from qnnlint.qnn.unit import Unit

PIN_GQA = 'the provider option op_affinity=FILE, the file holding {"op_type": {"GroupQueryAttention": "htp"}}'
_FLOATS = ("float32", "float16")
_ONNX_ROTARY_SINCE, _HTP_GQA_SINCE = "2.7.0", "2.6.0"
_DECOMPOSE = "export the attention as MatMul, Softmax and MatMul"
_GQA_EXTRAS = {10: "attention_bias", 11: "head_sink", 12: "k_scale", 13: "v_scale"}
_GQA_DEFAULTS = {
    "k_quant_type": "NONE", "v_quant_type": "NONE", "qk_output": 0, "rotary_interleaved": 0, "smooth_softmax": -1,
    "softcap": 0,
}  # fmt: skip


def _contrib(unit: Unit, remedy: str) -> Refusal | None:
    if not unit.node.domain:
        return None
    reason = f"the provider implements ONNX's {unit.op_type}, not {unit.node.qualified_type}"
    return Refusal("no-builder", reason, remedy)


def _require_unset(unit: Unit, name: str, remedy: str) -> Refusal | None:
    value = unit.attribute(name)
    return None if value is None else wrong_attribute(unit, name, value, "only its absence", remedy)


def _require_whole_cache(unit: Unit) -> Refusal | None:
    past, present = [unit.input(n) is not None for n in (4, 5)], [unit.output(n) is not None for n in (1, 2)]
    if past[0] == past[1] and present[0] == present[1] and present[0] >= past[0]:
        return None
    reason = "Attention has part of a key-value cache; accepted: past and present keys and values together"
    return Refusal("operand", reason, "give it both past inputs and both present outputs")


def _require_float_mask(unit: Unit) -> Refusal | None:
    mask = unit.input(3)
    if mask is None or mask.dtype != "bool":
        return None
    return Refusal("dtype", "Attention's mask is bool; accepted: float", "pass an additive mask: Where(mask, 0, -100)")


@checks("Attention")
def attention(unit: Unit, profile: Profile) -> Refusal | None:
    return (
        _contrib(unit, "export the model before onnxruntime's transformer optimiser fuses the attention")
        or _require_whole_cache(unit)
        or require_absent(unit, "nonpad_kv_seqlen", 6, "express the padding in attn_mask")
        or _require_unset(unit, "softmax_precision", "drop the attribute")
        or require_positive(unit, "scale", 1.0)
        or require_rank(unit, "query", unit.input(0), 3, 4)
        or require_dtype(unit, "query", unit.input(0), _FLOATS)
        or _require_float_mask(unit)
        or require_types(unit, profile, "Attention")
    )


@checks("GroupQueryAttention")
def group_query_attention(unit: Unit, profile: Profile) -> Refusal | None:
    window, cache = int_attribute(unit.node, "local_window_size", -1), dims(unit.output(1))
    if profile.is_htp and profile.predates(_HTP_GQA_SINCE):
        return Refusal("backend", "GroupQueryAttention is implemented only for the GPU", _DECOMPOSE)
    if len(cache) != 4:
        return Refusal("output", "GroupQueryAttention has no present_key output of rank 4", "export it with its cache")
    if window != -1 and window < cache[2]:
        return wrong_attribute(unit, "local_window_size", window, f"-1, or at least the cache's {cache[2]}", _DECOMPOSE)
    refusals = [require_absent(unit, role, position, _DECOMPOSE) for position, role in _GQA_EXTRAS.items()]
    refusals += [require_attribute(unit, name, usual, (usual,), _DECOMPOSE) for name, usual in _GQA_DEFAULTS.items()]
    return (
        next(filter(None, refusals), None)
        or _require_unset(unit, "kv_cache_bit_width", "keep the cache in float")
        or require_types(unit, profile, "Attention")
        or _require_rotary_rows(unit, profile)
    )


def _require_rotary_rows(unit: Unit, profile: Profile) -> Refusal | None:
    tokens, rows = size_at(unit.node.input(0), 1, 3) or 0, rotary_rows(unit.node)
    if rows is None or rows >= tokens or profile.is_gpu:
        return None
    reason = f"GroupQueryAttention takes {tokens:,} tokens, but its rotary tables have {rows:,} rows"
    return Refusal("short-rotary-table", reason, "give the tables a row for each slot of the cache", effect="run-fails")


@checks("RotaryEmbedding")
def rotary_embedding(unit: Unit, profile: Profile) -> Refusal | None:
    remedy = "export the rotation as Mul, Add and Concat"
    if profile.is_gpu:
        return Refusal("backend", "RotaryEmbedding is implemented only for HTP", remedy)
    if profile.predates(_ONNX_ROTARY_SINCE):
        return _contrib_rotary_embedding(unit, profile, remedy)
    return (
        _contrib(unit, f"use ONNX's RotaryEmbedding (opset 23), or {remedy}")
        or require_dtype(unit, "input", unit.input(0), _FLOATS)
        or _require_fed_positions(unit)
        or require_types(unit, profile, "RotaryEmbedding")
    )


def _contrib_rotary_embedding(unit: Unit, profile: Profile, remedy: str) -> Refusal | None:
    if not unit.node.domain:
        return Refusal("no-builder", "the provider implements com.microsoft::RotaryEmbedding, not ONNX's", remedy)
    refusal = require_dtype(unit, "input", unit.input(0), _FLOATS)
    if refusal is None and (late := require_types(unit, profile, "RotaryEmbedding")):
        return late._replace(effect="fails")  # it is claimed without validation
    return refusal


def _require_fed_positions(unit: Unit) -> Refusal | None:
    positions = unit.input(3)
    if positions is None or not positions.constant:
        return None
    reason = "RotaryEmbedding's position_ids are constant; accepted: computed or fed at run time, or none"
    return Refusal("operand", reason, "gather the caches by position when exporting, and leave position_ids out")


@defect.late_failure(
    "Attention",
    effect="run-fails",
    message="the provider makes Attention's extra results outputs of the partition, but the runtime binds only those "
    "that leave it",
    remedy="make present_key, present_value and qk_matmul_output outputs of the model, or leave them off the node",
    examples=Examples(
        "float[1,1,2,8] x, float[1,1,2,8] past",
        'y, {{k|out_k}}, v = Attention(x, x, x, "", past, past); z = Neg({{k|out_k}})',
        opset="23",
    ),
)
def attention_output_inside(unit: Unit, partition: Partition) -> bool:
    """An extra result, such as `present_key`, that stays inside the partition."""
    return any(extra not in partition.outputs for extra in unit.node.writes()[1:])


@defect.refusal(
    "Attention",
    message="Attention's values are $values and its queries $queries, which neither the NPU nor the CPU takes",
    remedy="Cast the values to $queries",
    examples=Examples(
        "float[1,2,4,8] q, float[1,2,6,8] k, {{float16|float}}[1,2,6,8] v", "y = Attention(q, k, v)", opset="23"
    ),
)
def attention_value_type(unit: Unit, _: Profile) -> Answer:
    """Values of another float type than the queries and keys."""
    queries, values = unit.input(0), unit.input(2)
    if unit.node.domain or queries is None or values is None or queries.dtype == values.dtype:
        return None
    return Match({"queries": queries.dtype, "values": values.dtype})
