"""Builds a tiny language model into a bundle with the real compiler, laid out as Olive lays it out.

The model has two layers. Each is a quantised projection, GroupQueryAttention and another projection, and is compiled
by itself. In one family the attention stays on the CPU over an open cache; in the other it is on the NPU.
"""

import json
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from tests.helpers import parse
from tools.oracle import ask

VOCABULARY, HIDDEN, WINDOW, LENGTH, LAYERS = 96, 32, 8, 32, 2
STAGES = {"context": WINDOW, "iterator": 1}
_SCALES = (1.3e-4, 2.1e-4, 2.9e-4)  # of the hidden state before each layer, and after the last


def _weights(seed, rows, columns):
    return np.random.default_rng(seed).integers(-127, 128, (rows, columns)).astype(np.int8)


def _model(text, **arrays):
    model = parse(text)
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(array), name) for name, array in arrays.items())
    for number, node in enumerate(model.graph.node):
        node.name = f"{model.graph.name}/{node.op_type}_{number}"
    return model


def _parameters(name, scale, zero_point=32768):
    return {f"{name}_scale": np.float32(scale), f"{name}_zero": np.uint16(zero_point)}


def embeddings(scale=_SCALES[0]):
    text = f"""embeddings (int64[batch,tokens] input_ids) => (uint16[batch,tokens,{HIDDEN}] h0) {{
        rows = Gather(table, input_ids)
        h0 = QuantizeLinear(rows, h0_scale, h0_zero)
    }}"""
    return _model(text, table=_weights(0, VOCABULARY, HIDDEN) / np.float32(64), **_parameters("h0", scale))


def head(zero_point=32768, name="h2", dtype="uint16"):
    text = f"""head ({dtype}[batch,tokens,{HIDDEN}] {name}) => (float[batch,tokens,{VOCABULARY}] logits) {{
        x = DequantizeLinear({name}, h_scale, h_zero)
        logits = MatMul(x, w)
    }}"""
    parameters = {"h_scale": np.float32(_SCALES[2]), "h_zero": np.dtype(dtype).type(zero_point)}
    return _model(text, w=_weights(1, HIDDEN, VOCABULARY) / np.float32(64), **parameters)


def _projection(x, y):
    return f"""{y}_w = DequantizeLinear({y}_int8, w_scale, w_zero)
        {y}_raw = MatMul({x}, {y}_w)
        {y} = QuantizeLinear({y}_raw, {y}_scale, {y}_zero)"""


def layer(stage, n, cache, *, rotary=LENGTH, gain=1.0):
    """`gain` scales the output's range, as another calibration would."""
    tokens, x, y, kv = STAGES[stage], f"h{n}", f"h{n + 1}", f"float[1,1,{cache},16]"
    past, present = (
        ", ".join(f'{{0}} "{name}.{n}.{half}"' for half in ("key", "value")) for name in ("past_key_values", "present")
    )
    text = f"""{stage}{n} (uint16[1,{tokens},{HIDDEN}] {x}, {past.format(kv)}, int32[1,1] past_seq_len,
        int32 total_seq_len) => (uint16[1,{tokens},{HIDDEN}] {y}, {present.format(kv)})
    <float[1,{tokens},{HIDDEN}] a{n}> {{
        x{n} = DequantizeLinear({x}, {x}_scale, {x}_zero)
        {_projection(f"x{n}", f"qkv{n}")}
        packed{n} = DequantizeLinear(qkv{n}, qkv{n}_scale, qkv{n}_zero)
        a{n}, {present.format("")} = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1, do_rotary = 1>(
            packed{n}, "", "", {past.format("")}, past_seq_len, total_seq_len, cos, sin)
        q{n} = QuantizeLinear(a{n}, qkv{n}_scale, qkv{n}_zero)
        d{n} = DequantizeLinear(q{n}, qkv{n}_scale, qkv{n}_zero)
        {_projection(f"d{n}", y)}
    }}"""
    angles = np.outer(np.arange(rotary), 0.5 ** np.arange(8)).astype(np.float32)
    return _model(
        text,
        cos=np.cos(angles),
        sin=np.sin(angles),
        w_scale=np.float32(0.003),
        w_zero=np.int8(0),
        **{f"qkv{n}_int8": _weights(2 + n, HIDDEN, 64), f"{y}_int8": _weights(4 + n, HIDDEN, HIDDEN)},
        **_parameters(x, _SCALES[n]),
        **_parameters(f"qkv{n}", 3e-4),
        **_parameters(y, _SCALES[n + 1] * gain),
    )


def compile_layer(folder, stage, n, *, on_npu, **changes):
    """Writes the layer's binary into the folder, and returns the model that refers to it."""
    path = Path(folder, f"{stage}_{n}.onnx").absolute()
    affinity = path.with_suffix(".json")
    affinity.write_text('{"op_type": {"GroupQueryAttention": "htp"}}')
    path.with_name(f"{path.stem}_qnn.bin").unlink(missing_ok=True)
    verdict = ask(
        layer(stage, n, LENGTH if on_npu else "length", **changes),
        ep_options={"offload_graph_io_quantization": "0"} | ({"op_affinity": str(affinity)} if on_npu else {}),
        session_options={
            "ep.context_enable": "1",
            "ep.context_file_path": str(path),
            "ep.context_node_name_prefix": path.stem,
        },
    )
    assert verdict.session == "ok", verdict.error
    model = onnx.load(path)
    path.unlink()
    affinity.unlink()
    return model


def joined(first, second):
    """Two layers as one model."""
    for field in ("node", "input", "output", "initializer", "value_info"):
        have = {each.name for each in getattr(first.graph, field)} | {"h1"}
        getattr(first.graph, field).extend(each for each in getattr(second.graph, field) if each.name not in have)
    between = next(each for each in first.graph.output if each.name == "h1")
    first.graph.value_info.append(between)
    first.graph.output.remove(between)
    return first


def config():
    caches = [f"{n}.{half}" for n in range(LAYERS) for half in ("key", "value")]

    def compiled(stage, idle):
        return {
            "filename": f"{stage}.onnx",
            "inputs": ["h0", "past_seq_len", "total_seq_len", *(f"past_key_values.{name}" for name in caches)],
            "outputs": ["h2", *(f"present.{name}" for name in caches)],
            "session_options": {"provider_options": [{"qnn": {"soc_model": "60", "backend_path": "QnnHtp.dll"}}]},
            idle: False,
        }

    stages = {
        "embeddings": {"filename": "embeddings.onnx", "inputs": ["input_ids"], "outputs": ["h0"]},
        "context": compiled("context", "run_on_token_gen"),
        "iterator": compiled("iterator", "run_on_prompt"),
        "head": {"filename": "head.onnx", "inputs": ["h2"], "outputs": ["logits"], "is_lm_head": True},
    }
    decoder = {
        "session_options": {"provider_options": []},
        "head_size": 16,
        "num_hidden_layers": LAYERS,
        "num_key_value_heads": 1,
        "inputs": {"past_sequence_length": "past_seq_len", "total_sequence_length": "total_seq_len"},
        "sliding_window": {"window_size": WINDOW, "alignment": "left", "slide_key_value_cache": False},
        "pipeline": [stages],
    }
    model = {"type": "decoder-pipeline", "context_length": LENGTH, "vocab_size": VOCABULARY, "decoder": decoder}
    return {
        "model": {**model, "pad_token_id": 0, "eos_token_id": 0},
        "search": {"max_length": LENGTH, "past_present_share_buffer": True},
    }


def write_config(folder, document):
    Path(folder, "genai_config.json").write_text(json.dumps(document, indent=2))


def build(folder, *, on_npu=None, **changes):
    """With `on_npu=None` nothing is compiled, and every stage runs on the CPU."""
    folder.mkdir(parents=True)
    document = config()
    for stage in STAGES:
        if on_npu is None:
            layers = [layer(stage, n, "length", **changes) for n in range(LAYERS)]
            del document["model"]["decoder"]["pipeline"][0][stage]["session_options"]
        else:
            layers = [compile_layer(folder, stage, n, on_npu=on_npu, **changes) for n in range(LAYERS)]
        onnx.save(joined(*layers), folder / f"{stage}.onnx")
    onnx.save(embeddings(), folder / "embeddings.onnx")
    onnx.save(head(), folder / "head.onnx")
    write_config(folder, document)
    return folder
