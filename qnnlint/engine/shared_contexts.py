"""`--save-context` for models that share their contexts, and so must be compiled in one process."""

from collections.abc import Sequence
from dataclasses import replace

from qnnlint.errors import QnnlintError
from qnnlint.finding import Problem, Result
from qnnlint.model.adapt import adapt
from qnnlint.model.load import load_graph
from qnnlint.model.model_file import open_model
from qnnlint.runtime_check.artefacts import Artefacts
from qnnlint.runtime_check.host import connect
from qnnlint.runtime_check.observations import Artefact
from qnnlint.runtime_check.running import Job, Runner
from qnnlint.runtime_check.settings import RuntimeSettings
from qnnlint.runtime_check.staging import stage
from qnnlint.schemas.runtime import SavedFile


def save_shared_contexts(results: Sequence[Result], settings: RuntimeSettings) -> Result:
    """Compile the models of one target's results together. Returns the last result, with the files or the error."""
    last = results[-1]
    saved: list[Artefact] = []
    try:
        if last.runtime is None or not all(each.runtime and each.runtime["timings"] for each in results):
            raise QnnlintError("a session of one of the models could not be created")
        with connect(settings) as host:
            runner, models = Runner(host, settings), []
            for each in results:
                file, target = adapt(open_model(each.path), each.target)
                graph = load_graph(file, target.dims)
                job = Job(stage(runner, file.whole(), graph, target.dims), each.target)
                models.append(Artefacts(runner, graph, each.target, job, saved))
            models[-1].save_context(settings.save_context or "", sharing_with=models[:-1])
    except QnnlintError as error:
        return replace(last, errors=(*last.errors, Problem(f"--save-context: {error}")))
    runtime = last.runtime.copy()
    runtime["artefacts"] = runtime["artefacts"] + [SavedFile(kind=a.kind, path=a.path, bytes=a.bytes) for a in saved]
    return replace(last, runtime=runtime)
