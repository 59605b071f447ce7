"""A bundle that cuts its prompts into pieces that its stages do not take."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qnnlint.finding import RuleInfo
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.bundles import EMBEDDING, GENAI, WINDOW, BundleDiagnostic, OfBundle, pipeline
from qnnlint.wording import count

if TYPE_CHECKING:
    from qnnlint.bundle.bundle import Bundle
    from qnnlint.bundle.stage import Stage

_ONE_TOKEN = EMBEDDING.replace("batch,tokens", "1,1")

INFO = RuleInfo(
    id="mismatched-window",
    severity="error",
    evidence="measured",
    summary="a bundle that cuts its prompts into pieces that its stages do not take",
    what="Compares the number of tokens that each stage takes with what GenAI gives it: `window_size` for a prompt, "
    "and one for each generated token. Also checks on which side the last piece is padded.",
    why="A compiled stage takes one length only. Padding on the wrong side raises no error: a model that is told two "
    "lengths rather than a mask takes the padding for text, and answers something else.",
    remedy="Set `window_size` to the prefill stage's length and `alignment` to `left`. Give the prefill stage "
    "`run_on_token_gen: false`, and the decode stage `run_on_prompt: false`.",
    proof=f"Each fault was made in a compiled bundle, and run by {GENAI}.",
    causes={
        "window-size": "window_size is absent, or is not the prefill stage's length",
        "stage-phase": "a stage also runs in the phase that it was not built for",
        "window-alignment": "the padding comes before the prompt",
        "skipped-stage": "a stage with a cache is marked as the head",
    },
    bad=(pipeline("A stage for one token is given the prompt", _ONE_TOKEN),),
    good=(pipeline("Stages that take any length"),),
    since="0.2.0",
)


def check(bundle: Bundle) -> Iterator[BundleDiagnostic]:
    config = bundle.config
    prefill, decode = bundle.chains["prefill"].tokens, bundle.chains["decode"].tokens
    for stage, tokens in prefill.items():
        if tokens == config.window:
            continue
        if tokens == 1 and any(not other.runs_in("decode") for other in bundle.decoder):
            yield _phase(stage, tokens, "run_on_prompt", "for prompts too, so prefill fails")
        else:
            yield _size(bundle, stage, tokens)
    for stage, tokens in decode.items():
        if tokens != 1:
            yield _phase(stage, tokens, "run_on_token_gen", "for single tokens too, so decoding fails")
    if config.window is None or config.window <= 1:
        return
    if bundle.counts_tokens and (alignment := config.text(*WINDOW, "alignment", default="right")) != "left":
        yield BundleDiagnostic(
            "window-alignment",
            (*WINDOW, "alignment"),
            f"alignment is '{alignment}', so the model reads the padding as the start of the prompt, and gives other "
            "tokens without an error",
            'write "alignment": "left"',
        )
    for slot in bundle.slots:
        if slot.stage.is_head and slot.stage.runs_in("prefill"):
            message = (
                f"stage {slot.stage.name} is marked is_lm_head, so its cache misses all but a prompt's last window"
            )
            place = (*slot.stage.place, "is_lm_head")
            yield BundleDiagnostic("skipped-stage", place, message, "remove is_lm_head", slot.stage.name)


def _phase(stage: Stage, tokens: int, key: str, effect: str) -> BundleDiagnostic:
    message = f"stage {stage.name} takes exactly {count(tokens, 'token')}, but runs {effect}"
    if not stage.in_pipeline:
        advice = "one model of fixed length cannot do both: build a pipeline with Olive's StaticLLM pass"
        return BundleDiagnostic("stage-phase", (*stage.place, "filename"), message, advice, stage.name)
    return BundleDiagnostic("stage-phase", (*stage.place, key), message, f'give it "{key}": false', stage.name)


def _size(bundle: Bundle, stage: Stage, tokens: int) -> BundleDiagnostic:
    window = bundle.config.window
    takes = f"stage {stage.name} takes exactly {count(tokens, 'token')}, so prefill fails"
    if window is not None:
        message = f"window_size is {window:,}, but {takes}"
        return BundleDiagnostic(
            "window-size", (*WINDOW, "window_size"), message, f"set window_size to {tokens}", stage.name
        )
    advice = f'add "sliding_window": {{"window_size": {tokens}, "alignment": "left", "slide_key_value_cache": false}}'
    if not stage.in_pipeline:
        advice = "build a pipeline with Olive's StaticLLM pass, from the model as it was before its sizes were fixed"
    return BundleDiagnostic(
        "window-size", WINDOW, f"no sliding_window cuts the prompt, but {takes}", advice, stage.name
    )


RULE = Rule(INFO, OfBundle(check))
