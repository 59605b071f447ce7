"""Recurrent layers, attention and rotary embeddings."""

from collections.abc import Sequence
from typing import Any

from tools.differential.builder import MICROSOFT, Value
from tools.differential.case import Case, generates

_ACTIVATIONS = {"LSTM": ["Sigmoid", "Tanh", "Tanh"], "GRU": ["Sigmoid", "Tanh"], "RNN": ["Tanh"]}
_GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}


def _finish_some(case: Case, inputs: Sequence[Value | None], wanted: Sequence[bool], **options: Any) -> None:
    """Add the op with only the wanted outputs; the others are left out by name."""
    results = case.multi_node(case.op_type, inputs, outputs=len(wanted), **options)
    node = case.nodes[-1]
    for position, value in enumerate(results):
        if not wanted[position]:
            node.output[position] = ""
        else:
            quantised = case.quantised and value.dtype == "float32"
            case.output(case.qdq(value, case.activation_encoding()) if quantised else value)
    while not node.output[-1]:
        node.output.pop()


@generates("LSTM", "GRU", weight=2)
@generates("RNN", weight=0.2)
def recurrent(case: Case) -> None:
    dtype, direction = case.dtype(), case.maybe("forward", "reverse", "bidirectional")
    steps, batch, width, hidden = case.pick(1, 2, 3), case.pick(1, 2, 3), case.pick(1, 4, 10), case.pick(1, 3, 8, 32)
    ways, rows = 1 + (direction == "bidirectional"), _GATES[case.op_type] * hidden
    layout = case.pick(0, 1) if case.opset >= 14 and case.chance(0.15) else None
    state, lstm = [batch, ways, hidden] if layout else [ways, batch, hidden], case.op_type == "LSTM"
    lengths = [case.pick(steps, steps, 1)] * batch if case.chance(0.7) else case.rng.choices([1, steps], k=batch)
    inputs = [
        case.activation(dtype, [batch, steps, width] if layout else [steps, batch, width]),
        case.operand(dtype, [ways, rows, width], 0.85),
        case.operand(dtype, [ways, rows, hidden], 0.85),
        case.maybe(case.operand(dtype, [ways, 2 * rows], 0.85)),
        case.parameter(lengths, "int32", 0.3) if case.chance(0.2) else None,
        *(case.maybe(case.operand(dtype, state)) for _ in range(1 + lstm)),
        case.operand(dtype, [ways, 3 * hidden], 0.85) if lstm and case.chance(0.15) else None,
    ]
    attributes: dict[str, Any] = {"clip": 3.0 if case.chance(0.05) else None}
    if case.chance(0.12):
        usual = _ACTIVATIONS[case.op_type]
        attributes["activations"] = case.pick(usual, [name.lower() for name in usual], ["Relu", *usual[1:]]) * ways
    if case.op_type != "RNN":
        attributes["input_forget" if lstm else "linear_before_reset"] = case.maybe(0, 1)
    wanted = [case.chance(0.75) for _ in range(2 + lstm)]
    wanted[0] |= not any(wanted)
    _finish_some(case, inputs, wanted, hidden_size=hidden, direction=direction, layout=layout, **attributes)


def _heads(case: Case) -> tuple[int, int, int, int, int]:
    """Batch, length, query heads, key heads and head size."""
    shared = case.pick(1, 2)
    return case.pick(1, 1, 2), case.pick(1, 3, 8), shared * case.pick(1, 1, 2), shared, case.pick(8, 16, 16, 64)


@generates("Attention", weight=2)
def attention(case: Case) -> None:
    case.import_opset(case.pick(23, 23, 24))
    dtype, (batch, length, heads, shared, size) = case.dtype(), _heads(case)
    keys, past, value_size = case.pick(length, 6), case.pick(0, 0, 4), case.pick(size, size, 4)
    shapes = [[batch, heads, length, size], [batch, shared, keys, size], [batch, shared, keys, value_size]]
    attributes: dict[str, Any] = {"is_causal": case.maybe(0, 1), "scale": case.maybe(0.25)}
    if case.chance(0.4):
        shapes = [[batch, steps, count * width] for _, count, steps, width in shapes]
        attributes.update(q_num_heads=heads, kv_num_heads=shared)
    inputs: list[Value | None] = [case.activation(dtype, shape) for shape in shapes]
    mask = [*case.pick([], [batch, 1], [1, heads], [batch, heads], [1]), length, past + keys]
    inputs.append(case.maybe(case.operand(case.pick(dtype, dtype, "bool"), mask)))
    inputs += [case.activation(dtype, [batch, shared, past, width]) if past else None for width in (size, value_size)]
    if case.opset > 23 and not past and case.chance(0.2):
        inputs.append(case.input("int64", [batch]))
    if case.chance(0.3):
        attributes.update(softcap=case.maybe(2.0), softmax_precision=case.maybe(1))
    cached, scores = case.chance(0.9 if past else 0.1), case.chance(0.2)
    mode = case.maybe(0, 1, 2, 3) if scores else None
    _finish_some(case, inputs, [True, cached, cached, scores], qk_matmul_output_mode=mode, **attributes)


@generates("Attention")
def contrib_attention(case: Case) -> None:
    dtype, (batch, length, heads, _, size) = case.dtype(among=["float32", "float16"]), _heads(case)
    width = heads * size
    inputs: list[Value | None] = [case.activation(dtype, [batch, length, width])]
    inputs += [case.weight(dtype, [width, 3 * width]), case.weight(dtype, [3 * width])]
    inputs.append(case.maybe(case.input("int32", [batch, length])))
    case.finish(inputs, outputs=[(dtype, [batch, length, width])], domain=MICROSOFT, num_heads=heads)


@generates("GroupQueryAttention", weight=0.7)
def group_query_attention(case: Case) -> None:
    dtype, (batch, length, heads, shared, size) = case.dtype(among=["float32", "float16"]), _heads(case)
    cache, rotary = [batch, shared, 16, size], size > 8 and case.chance(0.4)
    widths = [(heads + 2 * shared) * size, 0, 0] if case.chance(0.2) else [heads * size, shared * size, shared * size]
    inputs = [case.activation(dtype, [batch, length, width]) if width else None for width in widths]
    inputs += [case.activation(dtype, cache), case.activation(dtype, cache), case.input("int32", [batch])]
    inputs.append(case.parameter(16, "int32", 0.5))
    inputs += [case.weight(dtype, [16, size // 2]) for _ in range(2 * rotary)]
    attributes: dict[str, Any] = {"num_heads": heads, "kv_num_heads": shared, "do_rotary": int(rotary)}
    if case.chance(0.3):
        attributes.update([case.pick(("softcap", 2.0), ("local_window_size", 4), ("rotary_interleaved", 1))])
    outputs = [(dtype, [batch, length, heads * size]), (dtype, cache), (dtype, cache)]
    case.finish(inputs, outputs=outputs, domain=MICROSOFT, **attributes)


@generates("RotaryEmbedding", weight=1.5)
def rotary_embedding(case: Case) -> None:
    dtype, (batch, length, heads, _, size) = case.dtype(among=["float32", "float16"]), _heads(case)
    contrib, flat, turned = case.chance(0.2), case.chance(0.4), case.maybe(0, size // 2, size)
    if not contrib:
        case.import_opset(23)
    shape = [batch, length, heads * size] if flat else [batch, heads, length, size]
    positions = case.parameter([range(length)] * batch, runtime=0.6) if contrib or case.chance(0.6) else None
    cache = [*([16] if positions else [batch, length]), (turned or size) // 2]
    data, caches = case.activation(dtype, shape), [case.operand(dtype, cache, 0.6) for _ in range(2)]
    case.finish(
        [data, positions, *caches] if contrib else [data, *caches, positions],
        outputs=[(dtype, shape)],
        domain=MICROSOFT if contrib else "",
        interleaved=case.maybe(0, 1),
        num_heads=heads if flat or contrib else None,
        rotary_embedding_dim=turned,
    )
