"""A key-value cache that does not fit the bundle's stages or its longest sequence."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qnnlint.finding import RuleInfo
from qnnlint.ops.attention import ROTARY_OPS, rotary_rows
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.bundles import DECODER, GENAI, WINDOW, BundleDiagnostic, OfBundle, pipeline

if TYPE_CHECKING:
    from qnnlint.bundle.bundle import Bundle, Slot

_ROTATING = """
model (int64[batch,tokens] input_ids) => (float[batch,tokens,2] hidden)
<float[4,2] table = {1, 2, 3, 4, 5, 6, 7, 8}, float[2,1] cos = {1, 0.5}, float[2,1] sin = {0, 0.8}, int64[1] at = {0}> {
    x = Gather(table, input_ids)
    hidden = com.microsoft.RotaryEmbedding(x, at, cos, sin)
}"""

INFO = RuleInfo(
    id="mismatched-cache",
    severity="error",
    evidence="measured",
    summary="a key-value cache that does not fit the bundle's stages or its longest sequence",
    what="Checks each `present` against its `past`, in every stage that has them, and compares the cache and the "
    "rotary tables with `max_length`. A rotary table inside a context binary cannot be seen.",
    why="GenAI keeps only the outputs that the config lists, so an unlisted `present` loses the prompt without an "
    "error. It tells a windowed model that the sequence is `max_length` long, so attention on the CPU refuses a "
    "shorter cache or table at once. On the NPU the text goes wrong only when it grows that long.",
    remedy="List every `present`, set `past_present_share_buffer`, and keep `max_length` within the cache and tables.",
    proof=f"Each fault was made in a compiled bundle, and run by {GENAI}.",
    causes={
        "unlisted-present": "a stage reads a cache, and its continuation is not kept",
        "cache-shape": "a past and a present, or two stages, disagree on the cache's type or shape",
        "cache-length": "a cache of fixed length is shorter than max_length",
        "rotary-length": "a rotary table is shorter than max_length",
        "unshared-cache": "past_present_share_buffer is false, for a model that needs one buffer",
    },
    bad=(pipeline("Rotary tables for 2 of 64 positions", _ROTATING),),
    good=(pipeline("No tables"),),
    since="0.2.0",
)


def check(bundle: Bundle) -> Iterator[BundleDiagnostic]:
    config = bundle.config
    slides = config.slides_cache and not bundle.counts_tokens  # then past and present have buffers of their own
    for slots in bundle.cache.values():
        for slot in slots:
            yield from _kept(slot)
            if not slides:
                yield from _alike(slot, slots[0])
    yield from _rotary(bundle)
    if slides:
        return
    yield from _length(bundle)
    is_open = any(slot.length is None for slot in bundle.slots)
    place = ("search", "past_present_share_buffer")
    if is_open and bundle.counts_tokens and not config.switch(*place, default=False):
        message = (
            "past_present_share_buffer is not true, but the stages write into a cache of max_length, so prefill fails"
        )
        yield BundleDiagnostic("unshared-cache", place, message, 'write "past_present_share_buffer": true')


def _kept(slot: Slot) -> Iterator[BundleDiagnostic]:
    stage, name = slot.stage, slot.present_name
    if slot.present is not None and name not in stage.listed_outputs:
        yield BundleDiagnostic(
            "unlisted-present",
            stage.place_of("outputs", name),
            f"stage {stage.name} does not list its output '{name}', so the cache stays empty, and the tokens change "
            "without an error",
            "add it to the stage's outputs",
            stage.name,
            [name],
        )
    elif slot.present is None and name not in stage.listed_outputs:
        yield BundleDiagnostic(
            "unlisted-present",
            (*DECODER, "outputs"),
            f"stage {stage.name} reads '{slot.past.name}', but has no output '{name}' to continue it",
            "make present_key_names and present_value_names match the model's outputs",
            stage.name,
            [name],
            severity="warning",
        )


def _alike(slot: Slot, first: Slot) -> Iterator[BundleDiagnostic]:
    past, stage = slot.past, slot.stage
    for other, whose in ((slot.present, "its present"), (first.past, f"that of {first.stage.name}")):
        if other is None or other.shape is None or past.shape is None:
            continue
        sizes = zip(past.shape, other.shape, strict=False)
        differ = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in sizes)
        if differ or past.rank != other.rank or past.dtype != other.dtype:
            yield BundleDiagnostic(
                "cache-shape",
                stage.place_of("inputs", past.name),
                f"the past of stage {stage.name} is {past.describe()}, but {whose} is {other.describe()}, and GenAI "
                "gives both one buffer",
                "build every stage with one cache type and length, the same for past and present",
                stage.name,
                [past.name],
            )


def _length(bundle: Bundle) -> Iterator[BundleDiagnostic]:
    config = bundle.config
    windowed = config.window is None and config.get(*WINDOW)  # such a cache is meant to forget
    for slot in () if windowed else bundle.slots:
        if slot.length is not None and slot.length < config.max_length:
            on_cpu = any(
                node.op_type == "GroupQueryAttention" and slot.stage.on_cpu(node)
                for node in slot.stage.users(slot.past)
            )
            fails = on_cpu and bundle.counts_tokens
            effect = "prefill fails" if fails else "a longer text fails or goes wrong without an error"
            yield BundleDiagnostic(
                "cache-length",
                config.length_place,
                f"{config.length_place[-1]} is {config.max_length:,}, but the cache holds {slot.length:,} "
                f"tokens, so {effect}",
                f"set max_length and context_length to {slot.length}, or build the stages with a longer cache",
                severity=None if fails else "warning",
            )


def _rotary(bundle: Bundle) -> Iterator[BundleDiagnostic]:
    config = bundle.config
    for stage in bundle.decoder:
        for node in stage.nodes_of(*ROTARY_OPS):
            rows = rotary_rows(node)
            if rows is not None and rows < config.max_length:
                fails = node.op_type == "GroupQueryAttention" and bundle.counts_tokens and stage.on_cpu(node)
                yield BundleDiagnostic(
                    "rotary-length",
                    config.length_place,
                    f"{config.length_place[-1]} is {config.max_length:,}, but the rotary tables of stage {stage.name} "
                    f"have {rows:,} rows, so {'prefill' if fails else 'a longer text'} fails",
                    f"set max_length and context_length to {rows}, or build the stages with longer tables",
                    severity=None if fails else "warning",
                )


RULE = Rule(INFO, OfBundle(check))
