"""Two parts of a bundle that give the same integers different meanings."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qnnlint.finding import RuleInfo
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.bundles import GENAI, BundleDiagnostic, OfBundle, pipeline

if TYPE_CHECKING:
    from qnnlint.bundle.bundle import Bundle
    from qnnlint.bundle.encodings import Handover, Side

_SLIGHT = 1 / 1024  # of the range: a quarter of an 8-bit step

_QUANTISING = """
model (int64[batch,tokens] input_ids) => (uint16[batch,tokens,2] hidden)
<float[4,2] table = {1, 2, 3, 4, 5, 6, 7, 8}, float scale = {0.001}, uint16 zero = {0}> {
    x = Gather(table, input_ids)
    hidden = QuantizeLinear(x, scale, zero)
}"""
_HEAD = """
head (uint16[batch,tokens,2] hidden) => (float[batch,tokens,4] logits) <float scale = {0.001}, uint16 zero = {0}> {
    x = DequantizeLinear(hidden, scale, zero)
    logits = Concat<axis = 2>(x, x)
}"""

INFO = RuleInfo(
    id="mismatched-quantisation",
    severity="error",
    evidence="measured",
    summary="two parts of a bundle that give the same integers different meanings",
    what="Compares the scale and zero point on both sides of every quantised tensor that passes between stages, "
    "between the compiled graphs of one stage, or through the cache. Those of a compiled graph are read from its "
    "context binary. A difference of under a thousandth of the range is a note.",
    why="The parts exchange raw integers, and each holds its own copy of the parameters. A file left from another "
    "calibration loads and runs, and the model merely gives other tokens. Graph names do not tell builds apart.",
    remedy="Ship the models and binaries of one build together.",
    proof=f"Bundles with one file from another calibration were run by {GENAI}. The parameters read from binaries "
    "of onnxruntime-qnn 2.3.0 to 2.7.0 equal those that were compiled.",
    causes={
        "quantisation-between-stages": "one stage quantises a tensor otherwise than the next reads it",
        "quantisation-between-contexts": "two parts of one stage disagree",
        "quantisation-of-cache": "the cache is written otherwise than it is read",
        "quantisation-unread": "the parameters in a binary cannot be read",
    },
    bad=(pipeline("The head is from another calibration", _QUANTISING, _HEAD.replace("0.001", "0.002")),),
    good=(pipeline("Both sides agree", _QUANTISING, _HEAD),),
    since="0.2.0",
)
_CAUSES = {
    "stages": "quantisation-between-stages",
    "contexts": "quantisation-between-contexts",
    "cache": "quantisation-of-cache",
}


def check(bundle: Bundle) -> Iterator[BundleDiagnostic]:
    for handover in bundle.handovers:
        if handover.error:
            yield _differing(handover, handover.error)
        for side in (handover.writer, handover.reader):
            if side.encoding is None:
                yield BundleDiagnostic(
                    "quantisation-unread",
                    (*side.stage.place, "filename"),
                    f"the quantisation parameters in the binaries of stage {side.stage.name} cannot be read, so they "
                    "were not compared",
                    "add --runtime-check, which asks the runtime for them, and --reference to compare the logits",
                    side.stage.name,
                    [handover.tensor],
                    severity="note",
                )


def _differing(handover: Handover, error: float) -> BundleDiagnostic:
    writer, reader = handover.writer, handover.reader
    effect = "slightly" if error < _SLIGHT else "so the tokens change without an error"
    return BundleDiagnostic(
        _CAUSES[handover.kind],
        reader.stage.place_of("inputs", handover.tensor)
        if handover.kind != "contexts"
        else (*reader.stage.place, "filename"),
        f"{writer.file} and {reader.file} disagree on a scale or zero point, {effect}",
        "take both files from one build: one of them is left from another calibration",
        f"{writer.stage.name}:{writer.file}:{reader.stage.name}:{reader.file}",
        [handover.tensor],
        severity="note" if error < _SLIGHT else None,
        details=[_parameters("written", writer), _parameters("read", reader)],
    )


def _parameters(how: str, side: Side) -> str:
    _, scale, zero_point = side.encoding or ("", 0, 0)
    return f"{how} by {side.file} with scale {scale:.6g} and zero point {zero_point:.0f}"


RULE = Rule(INFO, OfBundle(check))
