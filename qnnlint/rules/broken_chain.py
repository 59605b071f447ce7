"""Stages of a bundle whose inputs and outputs do not join up."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qnnlint.finding import RuleInfo
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.bundles import DECODER, GENAI, HEAD, BundleDiagnostic, OfBundle, pipeline
from qnnlint.wording import did_you_mean

if TYPE_CHECKING:
    from qnnlint.bundle.bundle import Bundle
    from qnnlint.bundle.chain import Link
    from qnnlint.bundle.stage import Stage

INFO = RuleInfo(
    id="broken-chain",
    severity="error",
    evidence="measured",
    summary="stages of a bundle whose inputs and outputs do not join up",
    what="Follows each tensor from stage to stage, through `output_names_forwarder`, once for a prompt and once for a "
    "single token. Names, types and shapes must agree, a tensor must be made before it is read, and the chain must "
    "end in logits as wide as the vocabulary.",
    why="GenAI binds only the names that the config lists, and checks none of them when it loads the model. The fault "
    "shows at the first prompt, or only at the first generated token.",
    remedy="Make the lists of the config match the models, which should all come from one build.",
    proof=f"Each fault was made in a compiled bundle, and run by {GENAI}.",
    causes={
        "unknown-tensor": "the config lists a name that the stage's model does not have",
        "unlisted-input": "the config does not list an input of the stage's model",
        "unfed-input": "nothing gives a stage one of its inputs",
        "tensor-type": "a tensor has another type than its reader takes",
        "tensor-shape": "a tensor has another shape than its reader takes",
        "no-logits": "no stage gives the logits",
        "vocabulary-size": "vocab_size is not the width of the logits",
    },
    bad=(
        pipeline("The head's input has another name", head=HEAD.replace("hidden", "x")),
        pipeline("The vocabulary is wider than the logits", vocabulary=5),
    ),
    good=(pipeline("The stages join up"),),
    since="0.2.0",
)
_PHASE_KEYS = {"prefill": "run_on_prompt", "decode": "run_on_token_gen"}


def check(bundle: Bundle) -> Iterator[BundleDiagnostic]:
    for stage in bundle.decoder:
        if stage.graph is not None:
            yield from _lists(bundle, stage)
    for phase, chain in bundle.chains.items() if bundle.decoder else ():
        yield from (_unfed(bundle, phase, stage, name) for stage, name in chain.unfed)
        yield from _logits(bundle, phase)
    for link in bundle.links:
        yield from _link(link)
    yield from _lengths(bundle)


def _lists(bundle: Bundle, stage: Stage) -> Iterator[BundleDiagnostic]:
    unlisted = [name for name in stage.inputs if name not in stage.listed_inputs]
    defaults = {tensor.name for tensor in stage.graph.initializers if tensor.overridable} if stage.graph else set()
    sides = (
        ("inputs", stage.listed_inputs, {*stage.inputs, *defaults}),
        ("outputs", stage.listed_outputs, stage.outputs),
    )
    for side, listed, own in sides:
        spare = [name for name in own if name not in listed]
        for name in (name for name in listed if name not in own):
            hint = f"; the model has '{spare[0]}'" if len(spare) == 1 else did_you_mean(name, spare)
            yield BundleDiagnostic(
                "unknown-tensor",
                stage.place_of(side, name),
                f"stage {stage.name} lists the {side[:-1]} '{name}', which {stage.session.filename} does not have",
                f"use one name in the config and in the models{hint}",
                f"{stage.name}:{side}",
                [name],
                # GenAI passes over a listed input that nobody makes.
                severity=None if side == "outputs" or unlisted or bundle.offers(name) else "note",
            )
    for name in unlisted:
        message = f"stage {stage.name} does not list its input '{name}', so it fails when it runs"
        advice = "add it to the stage's inputs"
        yield BundleDiagnostic("unlisted-input", stage.place_of("inputs", name), message, advice, stage.name, [name])


def _unfed(bundle: Bundle, phase: str, stage: Stage, name: str) -> BundleDiagnostic:
    start = f"in {phase}, nothing gives stage {stage.name} its input '{name}'"
    said = BundleDiagnostic("unfed-input", stage.place_of("inputs", name), start, "", stage.name, [name])
    makers = [each for each in bundle.decoder if each is not stage and name in map(each.forwarded, each.listed_outputs)]
    if later := next((each for each in makers if each.runs_in(phase)), None):
        return said._replace(
            message=f"{start}: {later.name} runs after it", help=f"put {later.name} before {stage.name}"
        )
    if makers:
        advice = f"set {_PHASE_KEYS[phase]} to true on the stage that is meant for {phase}"
        return said._replace(message=f"{start}: {makers[-1].name} does not run then", help=advice)
    if owner := next((each for each in bundle.decoder if name in each.outputs), None):
        return said._replace(help=f"list it among the outputs of {owner.name}, and forward it under no other name")
    made = [each.forwarded(output) for each in bundle.decoder for output in each.listed_outputs]
    advice = "name it in model.decoder.inputs, forward an earlier output to it, or have the application set it"
    return said._replace(help=advice + did_you_mean(name, made), severity="warning")


def _lengths(bundle: Bundle) -> Iterator[BundleDiagnostic]:
    """GenAI makes the two lengths only where it also cuts the prompt into windows."""
    total = bundle.names.lengths[1]
    is_told = any(len(chain.tokens) and max(chain.tokens.values()) > 1 for chain in bundle.chains.values())
    for stage in bundle.decoder if bundle.config.window is None and not is_told else ():
        if total in stage.inputs:
            message = (
                f"nothing gives stage {stage.name} its input '{total}', which GenAI makes only for a sliding window"
            )
            advice = "add model.decoder.sliding_window, with alignment left and slide_key_value_cache false"
            yield BundleDiagnostic("unfed-input", stage.place_of("inputs", total), message, advice, "lengths", [total])


def _link(link: Link) -> Iterator[BundleDiagnostic]:
    given, taken, stage = link.source.tensor, link.tensor, link.stage
    if given is None:
        return
    differ = {
        "tensor-type": given.dtype and taken.dtype and given.dtype != taken.dtype,
        "tensor-shape": link.sizes_differ,
    }
    for cause in (cause for cause, found in differ.items() if found):
        yield BundleDiagnostic(
            cause,
            stage.place_of("inputs", taken.name),
            f"stage {link.source.stage.name} gives {given.describe()}, but {stage.name} takes {taken.describe()}",
            "take both models from one build",
            f"{link.source.stage.name}:{stage.name}",
            [taken.name],
        )


def _logits(bundle: Bundle, phase: str) -> Iterator[BundleDiagnostic]:
    name, vocabulary = bundle.names.logits, bundle.config.number("model", "vocab_size")
    stages = bundle.chains[phase].stages
    makers = [stage for stage in stages if name in stage.listed_outputs]
    if not makers and all(stage.graph is not None for stage in stages):
        advice = f"list '{name}' among the outputs of the last stage, and let that run in {phase}"
        yield BundleDiagnostic(
            "no-logits", (*DECODER, "outputs", "logits"), f"in {phase}, no stage gives '{name}'", advice
        )
    for stage in makers:
        shape = stage.outputs[name].shape if name in stage.outputs else None
        if shape and isinstance(shape[-1], int) and shape[-1] != vocabulary:
            setting = "is not set to a number" if vocabulary is None else f"is {vocabulary:,}"
            message = f"vocab_size {setting}, but the logits are {shape[-1]:,} wide, so prefill fails"
            yield BundleDiagnostic(
                "vocabulary-size", ("model", "vocab_size"), message, f"set vocab_size to {shape[-1]}"
            )


RULE = Rule(INFO, OfBundle(check))
