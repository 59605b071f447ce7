"""A `genai_config.json` that onnxruntime-genai refuses."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from qnnlint.finding import RuleInfo
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.bundles import DECODER, GENAI, WINDOW, BundleDiagnostic, OfBundle, pipeline
from qnnlint.wording import did_you_mean

if TYPE_CHECKING:
    from qnnlint.bundle.bundle import Bundle
    from qnnlint.bundle.keys import KeyFault

INFO = RuleInfo(
    id="invalid-genai-config",
    severity="error",
    evidence="measured",
    summary="a genai_config.json that onnxruntime-genai refuses",
    what="Checks the keys of a bundle's config, the type of each value, and the settings that exclude each other. "
    "The sections for encoders, vision, speech and the engine are not looked into.",
    why="GenAI stops at the first key that it does not know and at the first value of another type. A provider option "
    'must be a string: `"60"`, not `60`.',
    remedy="Correct the line. If the key belongs to a newer GenAI, ignore `unknown-config-key`.",
    proof=f"Every key and type was put to {GENAI}. The settings that exclude each other are from its source.",
    causes={
        "unknown-config-key": "GenAI does not know a key",
        "config-value": "a value has the wrong type",
        "config-encoding": "the file is not UTF-8 without a byte order mark",
        "config-setting": "a setting is missing, or cannot go with another",
    },
    bad=(
        pipeline("A misspelt key", head_sise=2),
        pipeline("A number as a provider option", session_options={"provider_options": [{"qnn": {"soc_model": 60}}]}),
    ),
    good=(pipeline("Known keys", head_size=2),),
    since="0.2.0",
)


def check(bundle: Bundle) -> Iterator[BundleDiagnostic]:
    if not bundle.config.is_plain_utf8:
        message = "the config is UTF-16 or starts with a byte order mark, so GenAI cannot load the model"
        yield BundleDiagnostic("config-encoding", (), message, "save it as UTF-8 without a byte order mark")
    yield from map(_key, bundle.key_faults)
    yield from _settings(bundle)


def _key(fault: KeyFault) -> BundleDiagnostic:
    path = [step for step in fault.place if isinstance(step, str)]
    name, key = path[-1], ".".join(path)
    if not fault.expected:
        message = f"GenAI does not know the key '{name}' in {'.'.join(path[:-1]) or 'the config'}, so loading fails"
        advice = f"remove or correct it{did_you_mean(name, fault.known)}"
        return BundleDiagnostic("unknown-config-key", fault.place, message, advice, key)
    kinds: dict[object, str] = {dict: "an object", list: "a list"}
    found = kinds.get(type(fault.value)) or json.dumps(fault.value)[:60]
    advice = f"write it as {fault.expected}"
    if name == "config_entries":
        advice = "move its entries up into session_options"
    elif fault.expected == "a string" and isinstance(fault.value, int | float):
        advice = f'write "{name}": "{int(fault.value) if isinstance(fault.value, bool) else fault.value}"'
    message = f"{name} is {found}, where GenAI takes {fault.expected}, so loading fails"
    return BundleDiagnostic("config-value", fault.place, message, advice, key)


def _settings(bundle: Bundle) -> Iterator[BundleDiagnostic]:
    config = bundle.config

    def setting(place: tuple[str, ...], message: str, advice: str) -> Iterator[BundleDiagnostic]:
        if not any(fault.place == place[: len(fault.place)] for fault in bundle.key_faults):
            yield BundleDiagnostic("config-setting", place, message, advice, ".".join(place), evidence="source")

    if not bundle.stages:
        place = (*DECODER, "pipeline" if config.is_pipeline else "filename")
        yield from setting(place, "the config names no model file", f"give {'.'.join(place)}")
    elif not config.is_pipeline and all(stage.in_pipeline for stage in bundle.stages):
        message = f"the model's type is '{config.text('model', 'type')}', for which GenAI does not run the pipeline"
        yield from setting(("model", "type"), message, 'write "type": "decoder-pipeline"')
    if not bundle.decoder:
        return
    context = config.number("model", "context_length") or 0
    if context <= 0:
        yield from setting(("model", "context_length"), "context_length is not set, so loading fails", "set it")
    elif config.max_length > context:
        message = f"max_length is {config.max_length:,}, above the context_length of {context:,}, so no prompt runs"
        yield from setting(("search", "max_length"), message, f"set max_length to {context} or less")
    if config.window is not None and config.window <= 0:
        message = "sliding_window has no window_size above 0"
        yield from setting((*WINDOW, "window_size"), message, "set it to the number of tokens that prefill takes")
    for key in ("num_beams", "batch_size"):
        is_fixed = key == "num_beams" and any(slot.length for slot in bundle.slots)
        if (config.number("search", key) or 1) > 1 and (config.window is not None or is_fixed):
            message = f"{key} is above 1, which GenAI refuses with a sliding window or a cache of fixed length"
            yield from setting(("search", key), message, f"set {key} to 1")


RULE = Rule(INFO, OfBundle(check))
