"""Finds the layers that the target computes wrongly: their own errors, weighed by their effect on the outputs."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from qnnlint.runtime_check.layers.effects import Effects, Ranking
from qnnlint.runtime_check.layers.own_errors import OwnError, OwnErrors
from qnnlint.runtime_check.layers.pieces import Piece, contexts_of, joined, pieces_of, with_readers
from qnnlint.runtime_check.layers.probe import ON, Probe
from qnnlint.runtime_check.layers.quantisers import pairs_of
from qnnlint.runtime_check.layers.search import MOST_LAYERS, Case, Layer, Repro, Search, are_few, leading
from qnnlint.runtime_check.trials import OutOfTimeError
from qnnlint.wording import count

if TYPE_CHECKING:
    from qnnlint.model.graph import Array, Graph, Node, Tensor
    from qnnlint.placement.placement import Placement
    from qnnlint.runtime_check.trials import Trials
    from qnnlint.target import Target

_DRIFT = "differences of a step make later layers round otherwise, which does as much harm as quantisation itself"
_IN_STEP = 10  # errors that all pull one way do more together than the sum of their squares
_WINDOW = 8  # pieces; the compiler's own fusions span fewer than half as many
_Weighed = tuple[float, Sequence[Piece], OwnError]  # a window's effect on the outputs, the window, and its own error


class BackendSearch:
    def __init__(
        self, trials: Trials, graph: Graph, target: Target, placement: Placement, on_cpu: Collection[Node], case: Case
    ) -> None:
        self._trials = trials
        self._graph = graph
        self._case = case
        self._pieces = pieces_of(graph, placement, [x for x in graph.outputs if x.name in case.energies], on_cpu)
        self._measured = OwnErrors(trials, graph, target, case.feeds)

    def run(self) -> Search:
        errors = self._measured.of(self._pieces)
        search = self._judge([error for error in errors if error.differences])
        search.own_errors = errors
        return search

    def _judge(self, errors: list[OwnError]) -> Search:
        if errors:
            effects, everything = self._effects(errors), range(len(errors))
            ranking = effects.rank(everything) if self._case.is_explained_by(effects.of_all([everything])[0]) else None
            if ranking and self._case.is_explained_by(ranking.total * _IN_STEP):
                search, culprits = self._verdict(errors, ranking)
                artefacts = self._only_wrong_apart(culprits)
                return self._judge([error for error in errors if error.piece not in artefacts]) if artefacts else search
            if self._graph.nodes_of("QuantizeLinear"):
                amplified = effects.of_all([everything], beside=[len(errors)])[0]
                # Which values round the other way is chance, so the rounding's own effect is evidence too.
                if amplified < 1 and self._case.is_explained_by(amplified + effects.of_all([[len(errors)]])[0]):
                    return Search("spread", _DRIFT)
        for start in (0, -_WINDOW // 2)[: 1 + (len(self._pieces) > _WINDOW)]:
            windows = [self._pieces[max(at, 0) : at + _WINDOW] for at in range(start, len(self._pieces), _WINDOW)]
            if found := self._in_context(windows):
                return found
        apart = self._measured.unmeasured
        coarse = any(pair.encoding.bits <= 8 for pair in pairs_of(self._graph))
        if coarse and errors and not apart and not any(error.beyond_rounding for error in errors):
            return Search("spread", _DRIFT)
        unseen = f", and {count(len(apart), 'layer')} did not run apart, such as {apart[0][0].name}" if apart else ""
        return Search("not-found", f"no layer, alone or with its neighbours, is wrong enough to explain it{unseen}")

    def _verdict(self, errors: Sequence[OwnError], ranking: Ranking) -> tuple[Search, dict[Piece, float]]:
        """With the effect of each piece that is named."""
        numbers = [number for number, effect in ranking.effects.items() if effect][:MOST_LAYERS]
        layers = [self._layer(errors[number], ranking.effects[number], ranking.share(number)) for number in numbers]
        if not are_few(layers):
            rounds = sum(layer.share for layer in layers if layer.at_fault) < 0.25
            return Search("spread", "the layers that matter only round" if rounds else "", layers, {"backend": 1.0}), {}
        named = [(errors[numbers[layers.index(layer)]], layer.effect) for layer in leading(layers)]
        search = Search("named", "", layers, {"backend": 1.0}, _repro(named[0][0]))
        return search, {error.piece: effect for error, effect in named}

    def _only_wrong_apart(self, culprits: Mapping[Piece, float]) -> list[Piece]:
        """Cutting can cause a fault: HTP may write a graph's output otherwise than it hands a tensor to the next op."""
        windows = {piece: with_readers(self._graph, piece, self._pieces) for piece in culprits}
        windows = {piece: window for piece, window in windows.items() if len(window) > 1}
        try:
            together = {window[0]: effect for effect, window, _ in self._weigh(list(windows.values()))}
        except OutOfTimeError:
            return []
        ran = [piece for piece, window in windows.items() if joined(window) not in self._measured.unmeasured]
        return [piece for piece in ran if together.get(piece, 0.0) < culprits[piece] / 100]

    def _in_context(self, windows: Sequence[Sequence[Piece]]) -> Search | None:
        """For a fault that needs its neighbours, as when the compiler fuses them: the shortest run that has it."""
        weighed = self._without_artefacts(self._weigh(windows))
        if not weighed or not self._case.is_explained_by(total := sum(effect for effect, _, _ in weighed)):
            return None
        worst, window, error = max(weighed, key=lambda each: each[0])
        if worst < total / 2 or not error.beyond_rounding:
            return Search("spread", "it builds up over several layers in a row, none of which is wrong by itself")
        effect = worst
        for from_the_end in (False, True):
            shorter = [window[-n:] if from_the_end else window[:n] for n in range(1, len(window))]
            suspects = [each for each in self._weigh(shorter) if each[0] >= worst / 2]
            still_wrong = (each for each in self._without_artefacts(suspects) if each[0] >= worst / 2)
            effect, window, error = next(still_wrong, (effect, window, error))
        return Search("named", "", [self._layer(error, effect, worst / total)], {"backend": 1.0}, _repro(error))

    def _without_artefacts(self, weighed: list[_Weighed]) -> list[_Weighed]:
        """A window's own edges can cause a fault, so a grave one counts only as far as it stays with the neighbours."""
        least = max((effect for effect, _, _ in weighed), default=0.0) / 10
        grave = (window for effect, window, error in weighed if effect >= least and error.beyond_rounding)
        # The readers may bring a real fault with them, so the sources are also tried alone.
        contexts = {joined(window): contexts_of(self._graph, window, self._pieces) for window in grave}
        try:
            left = self._weigh([wide for each in contexts.values() for wide in each])
        except OutOfTimeError:
            return weighed
        effects = dict.fromkeys(self._measured.unmeasured, math.inf) | {joined(wide): each for each, wide, _ in left}
        kept = {key: [effects.get(joined(wide), 0.0) for wide in each] for key, each in contexts.items()}
        return [(min([effect, *kept.get(joined(window), ())]), window, error) for effect, window, error in weighed]

    def _weigh(self, windows: Sequence[Sequence[Piece]]) -> list[_Weighed]:
        by_piece = {joined(window): window for window in windows}
        errors = [error for error in self._measured.of(list(by_piece)) if error.differences]
        effects = self._effects(errors).of_all([[number] for number in range(len(errors))]) if errors else []
        return [(effect, by_piece[error.piece], error) for effect, error in zip(effects, errors, strict=True)]

    def _effects(self, errors: Sequence[OwnError]) -> Effects:
        """Activations are not rounded, or the least error would make all later ones round anew and so look large.

        The error after the last switches that rounding on.
        """
        probe, scales = Probe(self._graph), {}
        rounds = probe.switch()
        for pair in pairs_of(self._graph):
            probe.bypass(pair)
            scales[pair.codes] = np.float32(pair.encoding.scale)
            if not pair.repeats:
                probe.then(pair.codes, probe.clip(pair.encoding.low, pair.encoding.high))
                probe.then(pair.codes, probe.rounding(pair.encoding.scale), rounds)
        addends = {x: probe.addend(x) for x in dict.fromkeys(x for error in errors for x in error.differences)}

        def real(tensor: Tensor, difference: Array) -> Array:
            if tensor not in scales:
                return difference
            with np.errstate(over="ignore"):
                return np.asarray(np.nan_to_num(difference.astype(np.float32) * scales[tensor]))

        switches = [{addends[x]: real(x, values) for x, values in error.differences.items()} for error in errors]
        return Effects(self._trials, probe.build(), probe.defaults, [*switches, {rounds: ON}], [self._case])

    def _layer(self, error: OwnError, effect: float, share: float) -> Layer:
        nodes = tuple(node for node in error.piece if not node.is_qdq) or error.piece
        return Layer(nodes, error.tensor, "backend", error.relative, effect, share, error.beyond_rounding)


def _repro(error: OwnError) -> Repro:
    return Repro(error.part, error.feeds, error.relative)
