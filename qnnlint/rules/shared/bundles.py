"""What a rule about a whole bundle says, and the parts of its examples."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from qnnlint.finding import Example

if TYPE_CHECKING:
    from qnnlint.bundle.bundle import Bundle
    from qnnlint.evidence import Evidence, Severity
    from qnnlint.rules.rule import Context, Diagnostic
    from qnnlint.target.options_file import Place

GENAI = "onnxruntime-genai 0.18.0 with onnxruntime-qnn 2.7.0"
DECODER = ("model", "decoder")
WINDOW = (*DECODER, "sliding_window")


class BundleDiagnostic(NamedTuple):
    """Those with the same cause and key are one finding, which lists all their tensors."""

    cause: str
    place: Place  # in the config
    message: str
    help: str
    key: str = ""
    tensors: Sequence[str] = ()
    severity: Severity | None = None
    evidence: Evidence | None = None
    details: Sequence[str] = ()


@dataclass(frozen=True)
class OfBundle:
    """The check of a rule that looks at a bundle, and has nothing to say of one model."""

    check: Callable[[Bundle], Iterable[BundleDiagnostic]]

    def __call__(self, _: Context) -> Iterable[Diagnostic]:
        return ()


EMBEDDING = """
model (int64[batch,tokens] input_ids) => (float[batch,tokens,2] hidden) <float[4,2] table = {1, 2, 3, 4, 5, 6, 7, 8}> {
    hidden = Gather(table, input_ids)
}"""
HEAD = """
head (float[batch,tokens,2] hidden) => (float[batch,tokens,4] logits) {
    logits = Concat<axis = 2>(hidden, hidden)
}"""


def pipeline(
    title: str, first: str = EMBEDDING, head: str = HEAD, reads: str = "hidden", vocabulary: object = 4, **decoder: Any
) -> Example:
    """A bundle of two stages. `reads` is the input that the config lists for the second."""
    stages = {
        "first": {"filename": "model.onnx", "inputs": ["input_ids"], "outputs": ["hidden"]},
        "head": {"filename": "head.onnx", "inputs": [reads], "outputs": ["logits"]},
    }
    model = {"type": "decoder-pipeline", "context_length": 64, "vocab_size": vocabulary}
    config = json.dumps({"model": {**model, "decoder": {**decoder, "pipeline": [stages]}}})
    files = {"genai_config.json": config.replace(' "decoder"', '\n "decoder"').replace('"]}, ', '"]},\n  ')}
    return Example(title, first, "genai_config.json", files | ({"head.onnx": head} if head else {}))
