"""One model of a bundle, with its place in the config."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from qnnlint.bundle.config import DECODER, GenaiConfig
from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.placement.placement import Placement
from qnnlint.qnn.context_binary.graphs import Contexts
from qnnlint.target import Target
from qnnlint.target.options_file import GenaiSession, Place

PREFILL, DECODE = "prefill", "decode"
PHASE_KEYS = {PREFILL: "run_on_prompt", DECODE: "run_on_token_gen"}


@dataclass(eq=False)
class Stage:
    config: GenaiConfig
    session: GenaiSession
    target: Target
    graph: Graph | None = None  # None if the file is missing or cannot be read
    placement: Placement | None = None  # None unless the stage is on QNN
    problem: str = ""  # why a file that exists cannot be read

    @property
    def place(self) -> Place:
        return self.session.place

    @property
    def name(self) -> str:
        return str(self.place[-1])

    @property
    def path(self) -> Path:
        return self.config.path.parent / self.session.filename

    @property
    def on_qnn(self) -> bool:
        return self.session.provider == "qnn"

    @property
    def in_pipeline(self) -> bool:
        return self.place[:3] == (*DECODER, "pipeline")

    @property
    def is_head(self) -> bool:
        """Whether GenAI skips it for every piece of a prompt but the last."""
        return self.config.switch(*self.place, "is_lm_head", default=False)

    def runs_in(self, phase: str) -> bool:
        return self.config.switch(*self.place, PHASE_KEYS[phase], default=True)

    @cached_property
    def inputs(self) -> dict[str, Tensor]:
        return {tensor.name: tensor for tensor in self.graph.inputs} if self.graph else {}

    @cached_property
    def outputs(self) -> dict[str, Tensor]:
        return {tensor.name: tensor for tensor in self.graph.outputs} if self.graph else {}

    @cached_property
    def listed_inputs(self) -> list[str]:
        """The inputs that GenAI binds. A single decoder has no such list, and gets all that GenAI has."""
        return self.config.names(*self.place, "inputs") if self.in_pipeline else list(self.inputs)

    @cached_property
    def listed_outputs(self) -> list[str]:
        return self.config.names(*self.place, "outputs") if self.in_pipeline else list(self.outputs)

    def forwarded(self, output: str) -> str:
        """The name under which later stages find an output."""
        return self.config.text(*self.place, "output_names_forwarder", output, default=output)

    def place_of(self, side: str, name: str) -> Place:
        """Where the stage's `inputs` or `outputs` list a name, or would."""
        listed = self.config.get(*self.place, side)
        if not self.in_pipeline:
            return (*self.place, side)
        return (
            (*self.place, side, listed.index(name))
            if isinstance(listed, list) and name in listed
            else (*self.place, side)
        )

    @cached_property
    def contexts(self) -> Contexts | None:
        """The stage's compiled graphs; None if it has none."""
        contexts = None if self.graph is None else Contexts(self.graph)
        return contexts if contexts is not None and contexts.nodes else None

    def nodes_of(self, *op_types: str) -> list[Node]:
        return self.graph.nodes_of(*op_types) if self.graph else []

    def on_cpu(self, node: Node) -> bool:
        return self.placement is None or node in self.placement.cpu_nodes

    def users(self, tensor: Tensor) -> Iterator[Node]:
        """The node that writes a tensor, and those that read it."""
        if self.graph is not None:
            yield from filter(None, (self.graph.producer(tensor), *self.graph.consumers(tensor)))
