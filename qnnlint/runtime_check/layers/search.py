"""What a search for layers is given, and what it finds."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from qnnlint.model.graph import Array, Graph, Node, Tensor
    from qnnlint.runtime_check.layers.own_errors import OwnError
    from qnnlint.schemas.accuracy import ErrorSource, LayerError, SearchVerdict

FEW = 5  # an error is spread unless this many layers cause half of it
MOST_LAYERS = 20


class Case(NamedTuple):
    """One set of inputs on which outputs are off."""

    sample: str
    feeds: Mapping[str, Array]
    energies: Mapping[str, float]  # of each output that counts: what its squared error is divided by
    error: float  # the sum of those quotients, as it was observed

    def is_explained_by(self, effect: float) -> bool:
        """Whether an effect is at least half as large as the error, or as the outputs themselves."""
        return effect >= min(self.error, 1.0) / 4


class Layer(NamedTuple):
    nodes: tuple[Node, ...]  # the principal one first
    tensor: Tensor
    source: ErrorSource
    own_error: float | None
    effect: float  # the outputs' squared relative error when this is the only error
    share: float
    at_fault: bool = True

    @property
    def node(self) -> Node:
        return self.nodes[0]

    def to_json(self) -> LayerError:
        return {
            "node": self.node.name,
            "op_type": self.node.op_type,
            "nodes": [node.name for node in self.nodes],
            "tensor": self.tensor.name,
            "source": self.source,
            "own_error": self.own_error,
            "output_error": math.sqrt(self.effect),
            "share": self.share,
            "at_fault": self.at_fault,
        }


class Repro(NamedTuple):
    """A part of the model, with inputs on which the target gets it wrong."""

    part: Graph
    feeds: Mapping[str, Array]
    error: float | None = None  # relative, in the part's output


@dataclass
class Search:
    verdict: SearchVerdict
    reason: str = ""
    layers: Sequence[Layer] = ()  # the most harmful first
    shares: dict[str, float] = field(default_factory=dict)
    repro: Repro | None = None
    own_errors: Sequence[OwnError] = ()  # of every layer, harmful or not
    sample: str = ""
    trials: int = 0
    seconds: float = 0.0

    @property
    def culprits(self) -> list[Layer]:
        """The few layers to work on. None unless the verdict names some."""
        return leading(self.layers) if self.verdict == "named" else []


def leading(layers: Sequence[Layer]) -> list[Layer]:
    """Of the first few layers, those that are at fault and matter beside the worst of them."""
    faulty = [layer for layer in layers[:FEW] if layer.at_fault]
    return [layer for layer in faulty if layer.share >= faulty[0].share / 10]


def are_few(layers: Sequence[Layer]) -> bool:
    return sum(layer.share for layer in leading(layers)) >= 0.5
