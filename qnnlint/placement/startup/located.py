"""A flaw with its place in the model."""

from typing import NamedTuple

from qnnlint.model.graph import Node, Tensor
from qnnlint.ort.verdict import CONTEXT, CONTEXT_EXISTS, EXTERNAL_DATA, OPTION, Failure, Refusal
from qnnlint.target.options.flaw import Flaw

_CAUSES = {
    "broken-context": CONTEXT,
    "mismatched-context": CONTEXT,
    "recompiled-context": CONTEXT,
    "broken-external-data": EXTERNAL_DATA,
    "oversized-model": EXTERNAL_DATA,
}


class Located(NamedTuple):
    flaw: Flaw
    nodes: tuple[Node, ...] = ()
    tensors: tuple[Tensor, ...] = ()

    @property
    def failure(self) -> Failure | None:
        flaw = self.flaw
        if flaw.outcome not in ("fails", "crashes", "run-fails"):
            return None
        cause = CONTEXT_EXISTS if flaw.cause == CONTEXT_EXISTS else _CAUSES.get(flaw.topic, OPTION)
        return Failure(Refusal(cause, flaw.message, flaw.remedy, flaw.evidence, flaw.outcome), self.nodes)
