"""Weighs errors by what they do to the outputs, by switching them on in a probe."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from qnnlint.errors import QnnlintError
from qnnlint.runtime_check.running import Job, StagedModel
from qnnlint.runtime_check.trials import OutOfTimeError, Trials

if TYPE_CHECKING:
    import onnx

    from qnnlint.model.graph import Array
    from qnnlint.runtime_check.layers.search import Case

_WORTH_GROUPING = 40
_UNEXAMINED = 0.1  # the share of all effects that may be left in groups


class Ranking(NamedTuple):
    effects: dict[int, float]  # by the error's number, the largest first
    total: float  # with those that were only weighed in groups

    def share(self, number: int) -> float:
        return self.effects[number] / self.total if self.total else 0.0


class Effects:
    """An effect is the outputs' squared relative error. The errors are known by their position in `errors`."""

    def __init__(
        self,
        trials: Trials,
        probe: onnx.ModelProto,
        defaults: Mapping[str, Array],
        errors: Sequence[Mapping[str, Array]],
        cases: Sequence[Case],
    ) -> None:
        """Each error is the values of the probe's inputs that switch it on."""
        self._trials = trials
        self._cases = cases
        self._model = StagedModel(trials.runner.stage_proto(probe))
        self._feeds = trials.runner.stage_feeds([*errors, *(case.feeds for case in cases)], common=defaults)
        self._first_case = len(errors)

    def of(self, groups: Sequence[Iterable[int]], case: int = 0, beside: Iterable[int] = ()) -> list[float]:
        """The effect of each group of errors, on top of those `beside`. The list ends where the time did."""
        staged = self._feeds.steps

        def step(numbers: Iterable[int]) -> dict[str, int]:
            return {name: position for number in numbers for name, position in staged[number].items()}

        feeds = self._feeds._replace(
            steps=[{}, *map(step, groups)],
            common=self._feeds.common | step([self._first_case + case, *beside]),
            scored=dict(self._cases[case].energies),
        )
        run = self._trials.run_job(Job(self._model, None, feeds, optimise=False), "weighing")
        if run.stop is not None and run.stop.outcome != "timeout":
            raise QnnlintError(f"the CPU provider cannot weigh the layers: {run.stop.message}")
        return run.results

    def of_all(self, groups: Sequence[Iterable[int]], beside: Iterable[int] = ()) -> list[float]:
        effects = self.of(groups, beside=beside)
        if len(effects) < len(groups):
            raise OutOfTimeError
        return effects

    def rank(self, numbers: Sequence[int]) -> Ranking:
        """Neighbours are weighed in groups first, and singly only in the groups that matter."""
        size = 1 if len(numbers) < _WORTH_GROUPING else math.isqrt(len(numbers) // 2)
        groups = [numbers[start : start + size] for start in range(0, len(numbers), size)]
        weighed = sorted(zip(self.of_all(groups), groups, strict=True), key=lambda pair: -pair[0])
        if size == 1:
            return Ranking({group[0]: effect for effect, group in weighed}, sum(effect for effect, _ in weighed))
        singles: dict[int, float] = {}
        # A group's effect may be far larger than its members', as when two roundings to zero add up to a negative root.
        while (rest := sum(effect for effect, _ in weighed)) > _UNEXAMINED * (rest + sum(singles.values())):
            chosen: list[int] = []
            before = list(weighed)
            while weighed and sum(effect for effect, _ in weighed) > _UNEXAMINED * (rest + sum(singles.values())):
                chosen += weighed.pop(0)[1]
            singles |= zip(chosen, self.of([[number] for number in chosen]), strict=False)
            if chosen[-1] not in singles:
                weighed = [(effect, group) for effect, group in before if group[-1] not in singles]
                if max(singles.values(), default=0) < weighed[0][0]:
                    raise OutOfTimeError  # the worst may be among those that were not reached
                break
        total = sum(singles.values()) + sum(effect for effect, _ in weighed)
        return Ranking(dict(sorted(singles.items(), key=lambda pair: -pair[1])), total)
