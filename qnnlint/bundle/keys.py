"""The keys that onnxruntime-genai 0.18 accepts in its config, and the type of each. It refuses any other."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from qnnlint.bundle.config import is_int32
from qnnlint.target.options_file import GENAI_SESSION_KEYS, Place

OTHER_KEYS = "*"


class OneOf(NamedTuple):
    """A value that may take any of several forms."""

    forms: tuple[Any, ...]


class Word(NamedTuple):
    words: tuple[str, ...]
    any_case: bool = False


def _all(form: Any, keys: str) -> dict[str, Any]:
    return dict.fromkeys(keys.split(), form)


# A form is a type, an object of forms, a list of one form, a `OneOf` or a `Word`. `dict` and `list` hold anything.
_STRINGS = {OTHER_KEYS: str}
_DEVICE = {
    "hardware_device_type": Word(("cpu", "gpu", "npu"), any_case=True),
    **_all(float, "hardware_device_id hardware_vendor_id"),
}
_SESSION = {
    **GENAI_SESSION_KEYS,
    "graph_optimization_level": Word(("ORT_DISABLE_ALL", "ORT_ENABLE_BASIC", "ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL")),
    "provider_options": [{OTHER_KEYS: {"device_filtering_options": _DEVICE, **_STRINGS}}],
    **_STRINGS,
}
_MODEL_FILE = {"filename": str, "session_options": _SESSION, "run_options": _STRINGS}
_STAGE = {
    **_MODEL_FILE,
    **_all(bool, "run_on_prompt run_on_token_gen is_lm_head inherit_session_options"),
    **_all([str], "inputs outputs"),
    "output_names_forwarder": _STRINGS,
    "reset_session_idx": int,
}
_INPUTS = """attention_mask attention_metadata block_table block_table_windowed cache_indirection cross_past_key_names
    cross_past_value_names cumulative_sequence_lengths current_sequence_length encoder_attention_mask
    encoder_hidden_states hidden_states input_ids inputs_embeds logits_indices lstm_cell_state lstm_hidden_state
    past_conv_names past_key_names past_key_scale_names past_key_values_length past_names past_recurrent_names
    past_sequence_length past_sequence_lengths past_value_names past_value_scale_names per_layer_inputs position_ids
    rnn_states_prev state_update_active state_update_capture_count targets targets_length total_sequence_length"""
_OUTPUTS = """aux_hidden_states hidden_states logits lstm_cell_state lstm_hidden_state output_cross_qk_names outputs
    outputs_length present_conv_names present_key_names present_key_scale_names present_names present_recurrent_names
    present_value_names present_value_scale_names rnn_states state_update_conv_value_names
    state_update_recurrent_capsule_names"""
_DECODER = {
    **_MODEL_FILE,
    **_all(int, "conv_cache_size head_size hidden_size num_attention_heads num_hidden_layers num_key_value_heads"),
    **_all(list, "layer_types shared_initializers state_groups"),
    "state_update_capacity": int,
    "inputs": _all(str, _INPUTS),
    "outputs": _all(str, _OUTPUTS),
    "pipeline": OneOf(([{OTHER_KEYS: _STAGE}], {OTHER_KEYS: _STAGE})),
    "sliding_window": {
        **_all(int, "window_size pad_value cache_slack"),
        **_all(bool, "slide_inputs slide_key_value_cache"),
        "alignment": str,
        "layers": [int],
    },
}
_MODEL_NUMBERS = """audio_token_id blank_id boa_token_id bor_token_id bos_token_id bot_token_id chunk_samples
    context_length conv_context decoder_start_token_id eor_token_id eot_token_id fft_size hop_length image_token_id
    left_context left_context_samples max_symbols_per_step num_mels pad_token_id pre_encode_cache_size
    right_context_samples sample_rate sep_token_id subsampling_factor video_token_id vision_start_token_id vocab_size
    win_length"""
CONFIG = {
    "model": {
        **_all(int, _MODEL_NUMBERS),
        **_all(float, "log_eps norm_eps preemph"),
        **_all(str, "type tokenizer_dir"),
        **_all(dict, "dflash2 draft dspark embedding encoder joiner mtp speech vad vision"),
        "decoder": _DECODER,
        "eos_token_id": OneOf((int, [int])),
        "tdt_durations": [int],
    },
    "search": {
        **_all(int, "batch_size chunk_size max_length min_length no_repeat_ngram_size num_beams num_return_sequences"),
        **_all(int, "random_seed top_k"),
        **_all(float, "blank_penalty diversity_penalty length_penalty repetition_penalty temperature top_p"),
        **_all(bool, "do_sample early_stopping past_present_share_buffer"),
    },
    **_all(dict, "engine speculative"),
    "runtime_profiles": list,
}
_WORDS = {str: "a string", int: "a whole number", float: "a number", bool: "true or false", dict: "an object"}


class KeyFault(NamedTuple):
    place: Place
    value: Any
    expected: str = ""  # empty if the key itself is unknown
    known: tuple[str, ...] = ()  # the keys that its section may have


def key_faults(document: dict[str, Any]) -> Iterator[KeyFault]:
    """GenAI passes over a plain value at the top level, whatever its key."""
    return _faults({key: value for key, value in document.items() if isinstance(value, dict | list)}, CONFIG, ())


def _faults(value: Any, form: Any, place: Place) -> Iterator[KeyFault]:
    forms = form.forms if isinstance(form, OneOf) else (form,)
    fitting = next((each for each in forms if _fits(value, each)), None)
    if fitting is None:
        yield KeyFault(place, value, " or ".join(map(_in_words, forms)))
    elif isinstance(fitting, list):
        for index, item in enumerate(value):
            yield from _faults(item, fitting[0], (*place, index))
    elif isinstance(fitting, dict):
        for key, item in value.items():
            if inner := fitting.get(key, fitting.get(OTHER_KEYS)):
                yield from _faults(item, inner, (*place, key))
            else:
                yield KeyFault((*place, key), item, known=tuple(fitting))


def _fits(value: Any, form: Any) -> bool:
    if isinstance(form, Word):
        return isinstance(value, str) and (value.lower() if form.any_case else value) in form.words
    if form is int:
        return is_int32(value)
    if form is float:
        return type(value) in (int, float)
    return isinstance(value, form if isinstance(form, type) else type(form))


def _in_words(form: Any) -> str:
    if isinstance(form, Word):
        return f"one of {', '.join(form.words)}"
    return _WORDS.get(form if isinstance(form, type) else type(form), "a list")
