"""Changes to a healthy bundle, each with the cause that qnnlint must name and what the real GenAI does."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import onnx

from tests.bundle import build

FAILS, DIFFERS, SAME = "fails", "differs", "same"
DECODER = "model/decoder"
WINDOW, STAGES = f"{DECODER}/sliding_window", f"{DECODER}/pipeline/0"
QNN = "session_options/provider_options/0/qnn"
GONE = object()


class Change(NamedTuple):
    apply: Callable[[Path, bool], None]  # to a folder, whose attention may be on the NPU
    cause: str | None  # None if it is harmless
    genai: str
    families: tuple[str, ...] = ("cpu", "npu")


def setting(*edits):
    """Pairs of a path in the config and its new value, or a function of the old one."""

    def apply(folder, _=False):
        document = json.loads(Path(folder, "genai_config.json").read_text())
        for path, value in zip(edits[::2], edits[1::2], strict=True):
            *steps, last = (int(step) if step.isdigit() else step for step in path.split("/"))
            section = document
            for step in steps:
                section = section[step]
            if value is GONE:
                del section[last]
            else:
                section[last] = value(section[last]) if callable(value) else value
        build.write_config(folder, document)

    return apply


def without(*names):
    return lambda listed: [name for name in listed if name not in names]


def replacing(name, model, then=None):
    def apply(folder, _):
        onnx.save(model(), folder / name)
        if then:
            then(folder)

    return apply


def _recalibrated(folder, on_npu):
    build.compile_layer(folder, "iterator", 0, on_npu=on_npu, gain=1.6)


def _short_rotary(folder, on_npu):
    layers = [build.compile_layer(folder, "context", n, on_npu=on_npu, rotary=8) for n in range(build.LAYERS)]
    onnx.save(build.joined(*layers), folder / "context.onnx")


def _head_first(stages):
    return {name: stages[name] for name in ("embeddings", "context", "head", "iterator")}


def _renamed_head():
    return build.head(name="last")


_FORWARD = [part for stage in build.STAGES for part in (f"{STAGES}/{stage}/output_names_forwarder", {"h2": "last"})]
_INHERIT = (
    *(f"{DECODER}/session_options/provider_options", [{"QNN": {"soc_model": "60"}}]),
    *(f"{STAGES}/embeddings/session_options", {}, f"{STAGES}/head/session_options", {}),
    *(f"{STAGES}/context/session_options", GONE, f"{STAGES}/iterator/session_options", {"log_id": "decode"}),
)

CHANGES = {
    "healthy": Change(setting(), None, SAME),
    "head-size": Change(setting(f"{DECODER}/head_size", 64), None, SAME),
    "performance-mode": Change(setting(f"{STAGES}/context/{QNN}/htp_performance_mode", "burst"), None, SAME),
    "forwarded": Change(
        replacing("head.onnx", _renamed_head, setting(*_FORWARD, f"{STAGES}/head/inputs", ["last"])), None, SAME
    ),
    "inherited": Change(setting(*_INHERIT, f"{STAGES}/iterator/inherit_session_options", True), None, SAME),
    "unshared-fixed-cache": Change(setting("search/past_present_share_buffer", False), None, SAME, ("npu",)),
    "unshared-open-cache": Change(
        setting("search/past_present_share_buffer", False), "unshared-cache", FAILS, ("cpu",)
    ),
    "not-inherited": Change(setting(*_INHERIT), "stage-provider", FAILS),
    "missing-stage": Change(lambda folder, _: (folder / "iterator.onnx").unlink(), "stage-missing", FAILS),
    "outside-stage": Change(setting(f"{STAGES}/head/filename", "../llm/head.onnx"), "stage-missing", FAILS),
    "missing-binary": Change(lambda folder, _: (folder / "iterator_1_qnn.bin").unlink(), "context-missing", FAILS),
    "unknown-key": Change(setting(f"{WINDOW}/window_sise", 8), "unknown-config-key", FAILS),
    "numeric-option": Change(setting(f"{STAGES}/context/{QNN}/soc_model", 60), "config-value", FAILS),
    "config-entries": Change(setting(f"{DECODER}/session_options/config_entries", {}), "config-value", FAILS),
    "long-search": Change(setting("search/max_length", 33), "config-setting", FAILS),
    "beams": Change(setting("search/num_beams", 2), "config-setting", FAILS),
    "model-type": Change(setting("model/type", "llama"), "config-setting", FAILS),
    "renamed-input": Change(replacing("head.onnx", _renamed_head), "unknown-tensor", FAILS),
    "half-forwarded": Change(
        replacing("head.onnx", _renamed_head, setting(*_FORWARD[2:], f"{STAGES}/head/inputs", ["last"])),
        "unfed-input",
        FAILS,
    ),
    "unlisted-input": Change(
        setting(f"{STAGES}/iterator/inputs", without("past_key_values.1.key")), "unlisted-input", FAILS
    ),
    "head-before-decode": Change(setting(STAGES, _head_first), "unfed-input", FAILS),
    "no-decode-stage": Change(setting(f"{STAGES}/iterator/run_on_token_gen", False), "unfed-input", FAILS),
    "head-type": Change(replacing("head.onnx", lambda: build.head(128, dtype="uint8")), "tensor-type", FAILS),
    "vocabulary": Change(setting("model/vocab_size", 90), "vocabulary-size", FAILS),
    "window-size": Change(setting(f"{WINDOW}/window_size", 16), "window-size", FAILS),
    "no-window": Change(setting(WINDOW, GONE), "window-size", FAILS),
    "decode-on-prompt": Change(setting(f"{STAGES}/iterator/run_on_prompt", GONE), "stage-phase", FAILS),
    "prefill-on-token": Change(setting(f"{STAGES}/context/run_on_token_gen", GONE), "stage-phase", FAILS),
    "sliding-cache": Change(setting(f"{WINDOW}/slide_key_value_cache", GONE), None, SAME),
    "short-rotary": Change(_short_rotary, "rotary-length", FAILS, ("cpu",)),
    "alignment": Change(setting(f"{WINDOW}/alignment", "right"), "window-alignment", DIFFERS),
    "prefill-as-head": Change(setting(f"{STAGES}/context/is_lm_head", True), "skipped-stage", DIFFERS),
    "unlisted-present": Change(
        setting(f"{STAGES}/context/outputs", without("present.1.key", "present.1.value")), "unlisted-present", DIFFERS
    ),
    "embedding-scale": Change(
        replacing("embeddings.onnx", lambda: build.embeddings(2e-4)), "quantisation-between-stages", DIFFERS
    ),
    "head-zero-point": Change(
        replacing("head.onnx", lambda: build.head(30000)), "quantisation-between-stages", DIFFERS
    ),
    "recalibrated-binary": Change(_recalibrated, "quantisation-between-contexts", DIFFERS),
}
CASES = [(name, family) for name, change in CHANGES.items() for family in change.families]
