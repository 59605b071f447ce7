"""What is decided before any node is judged: options, compiled contexts and the model's files."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from qnnlint.model.graph import Graph, Node
from qnnlint.ort.verdict import BACKEND_DOWN, IO_OFFLOAD, OPTION, Failure, Refusal
from qnnlint.placement.startup.files import file_flaws, unsized_weights
from qnnlint.placement.startup.located import Located
from qnnlint.placement.startup.saving import UNSAVEABLE, cannot_save, existing_context
from qnnlint.qnn.unit import Unit
from qnnlint.target import Target
from qnnlint.target.options import review_options

FORBIDDEN_FALLBACK = Refusal(
    OPTION,
    "session.disable_cpu_ep_fallback=1 forbids the CPU, so session creation fails",
    "mend the fallbacks that the other findings name, or remove the option",
    effect="fails",
)
PRECOMPILED = "precompiled"
_LEFT_OUT = Refusal(
    PRECOMPILED,
    "in a model with EPContext nodes the provider takes no other node",
    "mend the source model until these nodes run on the target, then compile it again",
)
_AT_EDGE = Refusal(
    IO_OFFLOAD,
    "the model was compiled with its first Q and last DQ left on the CPU",
    "compile it again with offload_graph_io_quantization=0",
)


class Startup(NamedTuple):
    flaws: tuple[Located, ...] = ()
    backend_down: Refusal | None = None
    contexts: Mapping[str, Refusal | None] = {}  # the verdict on each EPContext node, by name

    @property
    def failures(self) -> list[Failure]:
        return [failure for located in self.flaws if (failure := located.failure) is not None]

    @property
    def decides(self) -> bool:
        """Whether `verdict` takes the place of the provider's op checks."""
        return self.backend_down is not None or bool(self.contexts)

    def verdict(self, node: Node, graph: Graph) -> Refusal | None:
        """None for an EPContext node that the provider takes, as a partition of its own."""
        if self.backend_down is not None:
            return self.backend_down
        if node.name in self.contexts:
            return self.contexts[node.name]
        at_edge = graph.is_input(node.input(0)) or graph.is_output(node.output())
        return _AT_EDGE if node.is_qdq and at_edge else _LEFT_OUT


def start(graph: Graph, target: Target) -> Startup:
    flaws = [Located(flaw) for flaw in review_options(target)]
    context_nodes = [node for node in graph.nodes_of("EPContext") if node.domain == "com.microsoft"]
    if target.ep_options or target.session_options:
        from qnnlint.qnn.overrides import option_flaws

        flaws += map(Located, option_flaws(target, context_nodes))
        flaws += map(Located, existing_context(graph, target))
    down = next((located.flaw for located in flaws if located.flaw.outcome == "all-cpu"), None)
    verdicts: dict[str, Refusal | None] = {}
    if context_nodes:
        from qnnlint.placement.startup.contexts import context_flaws, context_verdict, spares_compiled_models

        flaws = [located for located in flaws if not spares_compiled_models(located.flaw)]
        flaws += context_flaws(context_nodes, graph, target, down)
        verdicts = {node.name: context_verdict(node) for node in context_nodes}
    flaws += file_flaws(graph)
    return Startup(tuple(flaws), down and Refusal(BACKEND_DOWN, down.message, down.remedy, down.evidence), verdicts)


def late_failures(
    graph: Graph, target: Target, cpu_nodes: Mapping[Node, Refusal], taken: Iterable[Unit]
) -> list[Failure]:
    """The failures of this kind that depend on where the nodes were placed."""
    taken = list(taken)
    failures = unsized_weights(graph, taken)
    if taken and cannot_save(target):
        failures.append(Failure(UNSAVEABLE))
    if cpu_nodes and not target.cpu_fallback:
        failures.append(Failure(FORBIDDEN_FALLBACK, tuple(cpu_nodes)))
    return failures
