"""What the rules say of a runtime check that got no further."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qnnlint.runtime_check.native_log import explanations
from qnnlint.wording import count, listing

if TYPE_CHECKING:
    from qnnlint.runtime_check.observations import Observations, Stop

PHASE_NAMES: dict[str | None, str] = {
    "load": "loading the runtime",
    "create": "session creation",
    "first-run": "the first run",
    "samples": "the run of a later sample",
    "timed-runs": "a later run",
}


def stop_details(observations: Observations, stop: Stop) -> list[str]:
    """The nodes at fault, the native log lines that matter, and what their codes mean."""
    details = []
    culprit = observations.culprit
    if culprit is not None:
        nodes = listing((f"{node.name} ({node.op_type})" for node in culprit.nodes), most=10)
        if culprit.found_by == "runtime":
            details.append(f"the runtime names {nodes}")
        else:
            effort = f"{count(culprit.trials, 'trial')} in {culprit.seconds:.0f} s"
            effort += "" if culprit.minimal else ", when --search-seconds ran out"
            details.append(f"cut down to {count(len(culprit.nodes), 'node')} ({effort}): {nodes}")
    return [*details, *(f"log: {line}" for line in stop.log), *explanations(stop.message, *stop.log)]


def repro_advice(observations: Observations) -> str:
    repro = next((artefact.path for artefact in observations.artefacts if artefact.kind == "repro"), None)
    if inputs := next((artefact.path for artefact in observations.artefacts if artefact.kind == "repro-inputs"), None):
        return f"{repro} reproduces it, on {inputs}"
    return f"{repro} reproduces it" if repro else "--save-repro FILE.onnx writes a model that reproduces it"
