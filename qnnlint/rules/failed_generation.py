"""A bundle that onnxruntime-genai was seen to refuse, or to run with other logits than its reference."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from qnnlint.finding import RuleInfo
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.bundles import DECODER, BundleDiagnostic, OfBundle, pipeline

if TYPE_CHECKING:
    from qnnlint.bundle.bundle import Bundle

_FLAGS = "genai_config.json --runtime-check"

INFO = RuleInfo(
    id="failed-generation",
    severity="error",
    evidence="measured",
    summary="GenAI fails on a bundle, or gives other logits than the reference",
    what="With `--runtime-check`, loads the bundle in onnxruntime-genai, and runs a prompt and four further tokens. "
    "With `--reference`, a bundle or a model, the logits of every step must reach `--min-cosine`.",
    why="It finds what no file shows, such as a short rotary table inside a binary, or what quantisation has lost.",
    remedy="Mend the bundle's other findings first. Without any, the loss is that of the quantisation.",
    proof="The finding is the observation itself.",
    causes={
        "generation-stops": "loading, prefill or decoding fails, crashes or hangs",
        "generation-differs": "the logits differ from the reference's, or are not finite",
    },
    bad=(replace(pipeline("The vocabulary is wider than the logits", vocabulary=5), flags=_FLAGS),),
    good=(replace(pipeline("The stages join up"), flags=_FLAGS),),
    since="0.2.0",
)
_STOPS = {"failed": "fails", "crashed": "crashes", "timeout": "hangs"}
_PHASES = {"prefill": "in prefill", "decode": "at a generated token"}


def check(bundle: Bundle) -> Iterator[BundleDiagnostic]:
    seen = bundle.runtime
    if seen is None:
        return
    if seen["outcome"] in _STOPS:
        when = _PHASES.get(seen["phase"] or "", "as it loads the bundle")
        slow = seen["outcome"] == "timeout" and seen["device"] == "simulator"
        yield BundleDiagnostic(
            "generation-stops",
            DECODER,
            f"GenAI {_STOPS[seen['outcome']]} {when}: {(seen['message'] or '').rstrip('.')}",
            "give the simulator more time with --timeout" if slow else "mend the bundle's other findings first",
            severity="warning" if slow else None,
            details=seen["log"],
        )
    if wrong := [output for output in seen["outputs"] if output["fault"]]:
        is_broken = any(output["nan"] or output["inf"] for output in wrong)
        yield BundleDiagnostic(
            "generation-differs",
            DECODER,
            f"the logits are off at {len(wrong)} of the steps, first in {wrong[0]['name']}: {wrong[0]['fault']}",
            "mend the bundle's other findings first; without any, quantise more finely, or accept the loss with "
            "--min-cosine",
            severity=None if is_broken else "warning",
        )


RULE = Rule(INFO, OfBundle(check))
