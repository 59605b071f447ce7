"""Files that a session is asked to write, and cannot."""

import os
from collections.abc import Iterator
from pathlib import Path

from qnnlint.model.graph import Graph
from qnnlint.ort.verdict import CONTEXT_EXISTS, OPTION, Refusal
from qnnlint.target import Target
from qnnlint.target.options.flaw import Flaw

_PATH_KEY = "ep.context_file_path"

UNSAVEABLE = Refusal(
    OPTION,
    "optimized_model_filepath cannot save the nodes that the provider has compiled, so session creation fails",
    "remove the option; ep.context_enable=1 saves a compiled model\n"
    "to keep the optimised graph, save it from a session on the CPU provider at ORT_ENABLE_BASIC",
    effect="fails",
)


def existing_context(graph: Graph, target: Target) -> Iterator[Flaw]:
    """The runtime never overwrites a compiled model, whether or not the provider takes a node."""
    given, model = target.session_options.get(_PATH_KEY), graph.info.path
    path = Path(given) if given else model and model.with_name(f"{model.stem}_ctx.onnx")
    if target.session_flag("ep.context_enable") and path and path.suffix and os.path.exists(path):  # noqa: PTH110 - never raises
        message = f"ep.context_enable=1 would write '{given or path.name}', which exists, so session creation fails"
        remedy = f"load that file without the option; to compile again, delete it first or choose another {_PATH_KEY}"
        yield Flaw("fatal-option", "fails", _PATH_KEY, message, remedy, cause=CONTEXT_EXISTS)


def cannot_save(target: Target) -> bool:
    """Whether the session is to save a model in ONNX's format, which it cannot once the provider has taken a node."""
    if not target.session_options:
        return False
    from qnnlint.target.options.attributes import saved_format

    return saved_format(target) == "ONNX"
