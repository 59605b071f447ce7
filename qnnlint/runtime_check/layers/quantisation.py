"""Finds where quantisation loses accuracy: in rounding or clipping an activation, or in a layer's weights.

Each is switched on alone in an otherwise float model, so this needs only the CPU provider.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qnnlint.errors import QnnlintError
from qnnlint.model.values import scalar
from qnnlint.runtime_check.layers.effects import Effects
from qnnlint.runtime_check.layers.probe import ON, Probe, Step
from qnnlint.runtime_check.layers.quantisers import Pair, Weight, pairs_of, weights_of
from qnnlint.runtime_check.layers.search import MOST_LAYERS, Case, Layer, Search, are_few
from qnnlint.runtime_check.running import Job, Results, StagedModel
from qnnlint.runtime_check.trials import OutOfTimeError

if TYPE_CHECKING:
    from qnnlint.model.graph import Array, Graph, Node, Tensor
    from qnnlint.runtime_check.trials import Trials
    from qnnlint.schemas.accuracy import ErrorSource


class Loss(NamedTuple):
    """One place and manner in which the model differs from its float original."""

    source: ErrorSource
    node: Node
    tensor: Tensor
    own_error: float | None
    pair: Pair | None = None
    weights: Sequence[Weight] = ()
    seen: tuple[float, float] = (0.0, 0.0)  # an activation's least and greatest value


class Losses:
    """Every loss in a model on these cases, and their effects."""

    def __init__(self, trials: Trials, graph: Graph, originals: Sequence[Graph], cases: Sequence[Case]) -> None:
        """`originals` are forms of the float model, the one that the user gave first."""
        self._graph = graph
        self._activations = {x.name: node for model in originals for node in model.nodes for x in node.writes()}
        self.pairs = pairs_of(graph)
        self.weights = weights_of(graph, originals)
        self.all = [*self._in_activations(trials, cases), *self._in_weights()]
        probe = self._float_model()
        switches = [self._switch(probe, loss) for loss in self.all]
        self.effects = Effects(trials, probe.build(), probe.defaults, switches, cases)

    def _float_model(self) -> Probe:
        probe = Probe(self._graph)
        for pair in self.pairs:
            probe.bypass(pair)
            if not pair.repeats:
                probe.then(pair.codes, probe.clip(*self.activation_bounds(pair)))
        for weight in self.weights:
            if weight.original is not None:
                probe.feed_instead(weight.tensor, weight.original)
        return probe

    def activation_bounds(self, pair: Pair) -> tuple[float, float]:
        """A quantiser drops a Relu or Clip, and leaves its work to the Q. That clipping is no loss."""
        names = (pair.source.name, *(node.writes()[0].name for node in pair.dequantisers))
        original = next((self._activations[name] for name in names if name in self._activations), None)
        if original is None:
            clips = (node for node in self._activations.values() if node.op_type == "Clip")
            tops = [top for node in clips if math.isclose(top := _bounds(node)[1], pair.encoding.high, rel_tol=0.01)]
            return 0.0 if pair.encoding.low == 0 else -math.inf, tops[0] if tops else math.inf
        return _bounds(original)

    def _in_activations(self, trials: Trials, cases: Sequence[Case]) -> Iterator[Loss]:
        """Clipping comes first, since a probe applies its steps in this order."""
        probe = self._float_model()
        watched = {pair: probe.watch(pair.codes, *_figures(probe, pair)) for pair in self.pairs if not pair.repeats}
        if not watched:
            return
        runner = trials.runner
        model = StagedModel(runner.stage_proto(probe.build()))
        feeds = runner.stage_feeds([case.feeds for case in cases], common=probe.defaults)
        run = trials.run_job(Job(model, None, feeds, optimise=False), "ranges")
        if run.stop is not None and run.stop.outcome != "timeout":
            raise QnnlintError(f"the model does not run without its Q and DQ nodes: {run.stop.message}")
        if len(run.results) < len(cases):
            raise OutOfTimeError
        results = [{name: out[name] for name in watched.values()} for out in Results(runner, run)]
        roundings = []
        for pair, name in watched.items():
            least, most, length, clipped, rounded = np.concatenate([each[name] for each in results]).T.astype(float)
            seen, encoding = (float(least.min()), float(most.max())), pair.encoding
            loss = Loss("rounding", self._node_of(pair), pair.source, _ratio(rounded, length), pair, seen=seen)
            roundings.append(loss)
            if seen[0] < encoding.low - encoding.scale or seen[1] > encoding.high + encoding.scale:
                yield loss._replace(source="clipping", own_error=_ratio(clipped, length))
        yield from roundings

    def _node_of(self, pair: Pair) -> Node:
        """What computes the activation or, if that is an input or a change of encoding, what reads it."""
        producer = self._graph.producer(pair.source)
        if producer is not None and not producer.is_qdq:
            return producer
        return next(iter(pair.readers(self._graph)), pair.quantiser)

    def _in_weights(self) -> Iterator[Loss]:
        by_reader: dict[Node, list[tuple[Weight, float]]] = {}
        for weight in self.weights:
            readers = self._graph.consumers(weight.tensor)
            if readers and weight.original is not None:
                error = _ratio(weight.values - weight.original, weight.original) or 0.0
                by_reader.setdefault(readers[0], []).append((weight, error))
        for node, weights in by_reader.items():
            worst, error = max(weights, key=lambda each: each[1])
            if error > np.finfo(np.float32).eps:
                yield Loss("weights", node, worst.tensor, error, weights=[weight for weight, _ in weights])

    def _switch(self, probe: Probe, loss: Loss) -> Mapping[str, Array]:
        if loss.pair is None:
            return {weight.tensor.name: weight.values for weight in loss.weights}
        encoding, switch = loss.pair.encoding, probe.switch()
        step = probe.rounding(encoding.scale) if loss.source == "rounding" else probe.clip(encoding.low, encoding.high)
        probe.then(loss.pair.codes, step, switch)
        return {switch: ON}


def _bounds(node: Node) -> tuple[float, float]:
    if node.op_type != "Clip":
        return 0.0 if node.op_type == "Relu" else -math.inf, math.inf
    low, high = (node.attributes.get(name, scalar(node.input(n))) for n, name in ((1, "min"), (2, "max")))
    return -math.inf if low is None else low, math.inf if high is None else high


def _figures(probe: Probe, pair: Pair) -> list[Step]:
    def reduced(op_type: str, change: Step | None = None) -> Step:
        return lambda x: probe.op(op_type, probe.op("Sub", change(x), x) if change else x)

    changes = (probe.clip(pair.encoding.low, pair.encoding.high), probe.rounding(pair.encoding.scale))
    return [*map(reduced, ("ReduceMin", "ReduceMax", "ReduceL2")), *(reduced("ReduceL2", step) for step in changes)]


def _ratio(error: Array, values: Array) -> float | None:
    with np.errstate(all="ignore"):
        ratio = float(np.linalg.norm(error) / np.linalg.norm(values))
    return ratio if math.isfinite(ratio) else None


def find_losses(trials: Trials, graph: Graph, originals: Sequence[Graph], case: Case) -> Search:
    if not graph.nodes_of("DequantizeLinear"):
        return Search("not-found", "only Q and DQ nodes can be weighed, and the model has none")
    losses = Losses(trials, graph, originals, [case])
    (together,) = losses.effects.of_all([range(len(losses.all))])
    if not case.is_explained_by(together):
        unmatched = sum(weight.original is None for weight in losses.weights)
        why = f"; {unmatched:,} of its {len(losses.weights):,} quantised constants are not in it" if unmatched else ""
        return Search("not-found", f"the model differs from the reference by more than its quantisation{why}")
    ranking = losses.effects.rank(range(len(losses.all)))
    layers = [
        Layer((loss.node,), loss.tensor, loss.source, loss.own_error, effect, ranking.share(number))
        for number, effect in list(ranking.effects.items())[:MOST_LAYERS]
        if effect and (loss := losses.all[number])
    ]
    shares: dict[str, float] = {loss.source: 0.0 for loss in losses.all}
    for number, effect in ranking.effects.items():
        shares[losses.all[number].source] += effect / (sum(ranking.effects.values()) or 1)
    return Search("named" if are_few(layers) else "spread", "", layers, shares)
