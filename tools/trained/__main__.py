"""python -m tools.trained FOLDER [NAME/FORM ...]

Runs each model that `tools.trained.build` wrote on the simulator, whole and layer by layer. Lists the layers whose own
error is more than rounding, and holds the plain lint against the verdict. What the simulator said is kept beside each
model, by release, so a second run only lints.
"""

import argparse
import json
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import qnnlint
from qnnlint.model.load import load_graph
from qnnlint.placement.predict import place
from qnnlint.runtime_check.check import observe
from qnnlint.runtime_check.export import to_model
from qnnlint.runtime_check.host import connect
from qnnlint.runtime_check.layers.own_errors import OwnError, OwnErrors
from qnnlint.runtime_check.layers.pieces import pieces_of
from qnnlint.runtime_check.running import Runner
from qnnlint.runtime_check.trials import Trials
from qnnlint.target import make_target

_STATE = {"silero-vad": {"stateN": "state"}}
_PATIENCE = 3600
_SAMPLE_SECONDS = 20
_SAVED_OF_A_KIND = 2
# What these say is where a node runs, which `tools.differential` measures.
_PLACEMENT_RULES = ("unsupported-op", "float-island", "many-partitions", "expanded-op", "control-flow", "dynamic-shape")


def _kind(error: OwnError) -> str:
    return "+".join(node.op_type for node in error.piece if not node.is_qdq) or "Convert"


def measure(path: Path) -> dict[str, Any]:
    """The worst pieces of each kind are saved too, each as a model with its inputs."""
    started, graph, target = time.monotonic(), load_graph(path), make_target()
    settings = qnnlint.RuntimeSettings(
        timeout=_PATIENCE,
        inputs=(path.parent / "held-out",),
        state=_STATE.get(path.parent.name, {}),
        sample_seconds=_SAMPLE_SECONDS,
        runs=0,
        search_seconds=_PATIENCE,
    )
    placement = place(graph, target)
    seen = observe(path, graph, target, placement, settings, lambda _: None)
    verdict = {"outcome": seen.outcome, "message": seen.stop and seen.stop.message, "problems": seen.problems}
    verdict["accuracy"] = seen.accuracy and seen.accuracy.to_json()
    if seen.accuracy is None:
        return verdict
    search = seen.accuracy.searches.get("backend")
    errors = search.own_errors if search else ()
    if not errors:
        with connect(settings) as host:
            trials = Trials(Runner(host, settings), lambda _: None, "")
            own = OwnErrors(trials, graph, target, seen.accuracy.given.steps[seen.accuracy.summaries[0].worst.step])
            errors = own.of(pieces_of(graph, placement, graph.outputs, seen.placement.cpu_nodes))
    off = sorted((error for error in errors if error.beyond_rounding), key=lambda error: -(error.relative or np.inf))
    saved: Counter[str] = Counter()
    for error in off:
        saved[kind := _kind(error)] += 1
        if saved[kind] <= _SAVED_OF_A_KIND:
            stem = path.parent / "pieces" / f"{path.stem}-{kind[:60]}-{saved[kind]}"
            stem.parent.mkdir(exist_ok=True)
            onnx.save(to_model(error.part), f"{stem}.onnx")
            np.savez(f"{stem}.npz", *error.feeds.values())
    return verdict | {
        "pieces": len(errors),
        "off": [{"node": e.piece[0].name, "kind": _kind(e), "relative": e.relative, "steps": e.steps} for e in off],
        "seconds": round(time.monotonic() - started),
    }


def _describe(verdict: dict[str, Any]) -> list[str]:
    lines = []
    for output in verdict["accuracy"]["outputs"]:
        figures = ", ".join(f"{key} {value:.4g}" for key, value in output["worst"].items() if value is not None)
        lines.append(f"{output['name']} at its worst of {verdict['accuracy']['samples']}: {figures}")
    for kind, number in Counter(layer["kind"] for layer in verdict["off"]).items():
        worst = next(layer for layer in verdict["off"] if layer["kind"] == kind)
        size = "not finite" if worst["relative"] is None else f"{worst['relative']:.2%}"
        steps = f", {worst['steps']:.0f} steps" if worst["steps"] else ""
        lines.append(f"{number} {kind} of {verdict['pieces']} layers; {worst['node']} is off by {size}{steps}")
    for search in verdict["accuracy"]["searches"]:
        first = (f"{layer['node']} ({layer['share']:.0%})" for layer in verdict["accuracy"]["layers"][:3])
        lines.append(f"{search['verdict']}: {search['reason'] or ', '.join(first)}")
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.trained", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", help="such as resnet50/a16w8; by default all")
    args = parser.parse_args()
    tally: Counter[str] = Counter()
    for path in [args.folder / f"{name}.onnx" for name in args.models] or sorted(args.folder.glob("*/*.onnx")):
        kept = path.with_suffix(f".{make_target().runtime}.json")
        if not kept.exists():
            kept.write_text(json.dumps(measure(path), indent=1))
        verdict = json.loads(kept.read_text())
        findings = qnnlint.lint(path, ignore=_PLACEMENT_RULES).findings
        loud = sorted({finding.rule for finding in findings if finding.severity != "note"})
        if verdict["accuracy"] is None:
            state, lines = "does not run", [verdict["message"] or "; ".join(verdict["problems"])]
        else:
            wrong = any(output["fault"] for output in verdict["accuracy"]["outputs"])
            state, lines = "wrong" if wrong else "right", _describe(verdict)
        tally[label := f"{state}, {'flagged' if loud else 'not flagged'}"] += 1
        print(f"{path.parent.name}/{path.stem}: {label} {' '.join(loud)}", *lines, sep="\n    ", flush=True)
    print(*(f"{number:3} {label}" for label, number in sorted(tally.items())), sep="\n")


if __name__ == "__main__":
    main()
