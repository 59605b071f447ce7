"""Has the runtime describe the context binaries whose format the plain lint does not know."""

from itertools import starmap

from qnnlint.bundle.bundle import Bundle
from qnnlint.qnn.context_binary.description import CompiledGraph, make_port
from qnnlint.runtime_check.running import Runner


def describe_unread_binaries(runner: Runner, bundle: Bundle) -> list[str]:
    """Completes the stages' contexts. Returns a note for each binary that the runtime cannot describe either."""
    notes = []
    for stage in bundle.stages:
        for context, binary in list(stage.contexts.binaries.items()) if stage.contexts else ():
            name = context.location
            if stage.contexts is None or binary.graphs or binary.damage or context.embedded or not name:
                continue
            run = runner.run_script(
                "system_worker.py", {"binary": f"{runner.stage_folder(stage.path.parent, [name])}/{name}"}
            )
            if run.stop is not None:
                notes.append(f"the runtime cannot describe '{name}': {run.stop.message}")
                continue
            graphs = tuple(
                CompiledGraph(graph, tuple(starmap(make_port, inputs)), tuple(starmap(make_port, outputs)))
                for graph, inputs, outputs in run.facts["graphs"]
            )
            stage.contexts.complete(context, graphs)
    return notes
