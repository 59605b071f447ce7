"""A stage of a bundle that cannot be loaded as the config asks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qnnlint.finding import RuleInfo
from qnnlint.model.weights import escapes_folder
from qnnlint.ort.loading import load_failures
from qnnlint.placement.startup.files import file_flaws
from qnnlint.qnn.profile import profile_of
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.bundles import DECODER, GENAI, BundleDiagnostic, OfBundle, pipeline

if TYPE_CHECKING:
    from qnnlint.bundle.bundle import Bundle
    from qnnlint.bundle.stage import Stage

INFO = RuleInfo(
    id="broken-stage",
    severity="error",
    evidence="measured",
    summary="a stage of a bundle that cannot be loaded as the config asks",
    what="Checks that each stage's file exists and can be read, and that a compiled stage is given the QNN provider. "
    "A stage on another provider is checked only for what stops any session. A note says so if no stage is on QNN.",
    why="GenAI creates every session when it loads the model. A stage with `session_options` of its own does not get "
    "the decoder's provider unless it sets `inherit_session_options`, and the CPU cannot run an `EPContext` node.",
    remedy="Ship every file that the config names, and give each compiled stage `provider_options` that name `qnn`.",
    proof=f"Each fault was made in a compiled bundle, and loaded by {GENAI}.",
    causes={
        "stage-missing": "a stage's file is not in the bundle's folder",
        "stage-unloadable": "a stage's file cannot be read, or its session cannot be created",
        "stage-provider": "a compiled stage is not given the QNN provider",
        "stage-reset": "reset_session_idx names no stage",
        "no-qnn-stage": "the config puts no stage on QNN",
    },
    bad=(pipeline("The head's file is missing", head=""),),
    good=(pipeline("Both files are there", session_options={"provider_options": [{"qnn": {}}]}),),
    since="0.2.0",
)


def check(bundle: Bundle) -> Iterator[BundleDiagnostic]:
    for stage in bundle.stages:
        yield from _stage(stage)
        place = (*stage.place, "reset_session_idx")
        if (index := bundle.config.number(*place) or 0) >= len(bundle.stages):
            message = f"reset_session_idx of stage {stage.name} is {index}, which is no stage, so the stage fails"
            advice = f"count the stages from 0 to {len(bundle.stages) - 1}"
            yield BundleDiagnostic("stage-reset", place, message, advice, stage.name, evidence="source")
    if bundle.stages and not any(stage.on_qnn or stage.contexts for stage in bundle.stages):
        yield BundleDiagnostic(
            "no-qnn-stage",
            (*DECODER, "session_options", "provider_options"),
            "no stage names the QNN provider, so nothing runs on the NPU unless the application adds it",
            "build a pipeline for QNN with Olive, or lint a model's file alone to see what QNN would take",
            severity="note",
        )


def _stage(stage: Stage) -> Iterator[BundleDiagnostic]:
    place, file = (*stage.place, "filename"), f"the file '{stage.session.filename}' of stage {stage.name}"
    if escapes_folder(stage.session.filename):
        message = f"{file} has an absolute path or '..' in it, which GenAI refuses"
        yield BundleDiagnostic("stage-missing", place, message, "put it in the config's folder", stage.name)
    elif stage.problem:
        message = f"{file} cannot be loaded: {stage.problem}"
        yield BundleDiagnostic("stage-unloadable", place, message, "copy or build it again", stage.name)
    elif stage.graph is None:
        advice = "ship it beside the config, under exactly that name"
        yield BundleDiagnostic("stage-missing", place, f"{file} is missing, so loading fails", advice, stage.name)
    elif stage.contexts and not stage.on_qnn:
        yield BundleDiagnostic(
            "stage-provider",
            (*stage.place, "session_options"),
            f"stage {stage.name} is compiled for QNN but names no QNN provider, so loading fails",
            'give it "session_options": {"provider_options": [{"qnn": {}}]}',
            stage.name,
        )
    elif not stage.on_qnn:  # a stage on QNN has these in its own result
        of_files = filter(None, (located.failure for located in file_flaws(stage.graph)))
        for refusal, _ in (*load_failures(stage.graph, stage.target, profile_of(stage.target).onnxruntime), *of_files):
            message = f"{file} cannot be loaded: {refusal.reason}"
            advice = refusal.remedy or "build it again"
            yield BundleDiagnostic("stage-unloadable", place, message, advice, f"{stage.name}:{refusal.cause}")


RULE = Rule(INFO, OfBundle(check))
