"""Times the nodes that fall back, by running them apart from the rest on this machine's CPU."""

from collections.abc import Collection

from qnnlint.errors import QnnlintError
from qnnlint.model.graph import Graph, Node
from qnnlint.runtime_check.estimate.compilation import local_runner
from qnnlint.runtime_check.export import part_of, to_model
from qnnlint.runtime_check.inputs import generate_inputs
from qnnlint.runtime_check.running import Job, StagedModel
from qnnlint.runtime_check.settings import RuntimeSettings

_RUNS = 20


def time_on_cpu(graph: Graph, nodes: Collection[Node], settings: RuntimeSettings) -> float | None:
    """The median run in milliseconds. None when their inputs' sizes are open, or made-up inputs stop them."""
    part = part_of(graph, nodes)
    if not part.outputs or any(tensor.nbytes is None for tensor in part.inputs):
        return None
    try:
        model, feeds = to_model(part), generate_inputs(part, settings.seed)
    except QnnlintError:
        return None
    with local_runner(settings) as runner:
        job = Job(StagedModel(runner.stage_proto(model)), None, runner.stage_feeds([feeds]), runs=_RUNS)
        timings = runner.run(job).timings()
    return None if timings is None else timings.p50_ms
