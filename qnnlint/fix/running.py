"""Runs drafts through the runtime check's guarded child processes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from qnnlint.errors import QnnlintError
from qnnlint.model.load import load_graph
from qnnlint.runtime_check.host import HostError, connect
from qnnlint.runtime_check.running import Job, Results, Runner, StagedModel
from qnnlint.runtime_check.settings import RuntimeSettings

if TYPE_CHECKING:
    from qnnlint.config.settings import Settings
    from qnnlint.model.graph import Array
    from qnnlint.target import Target

    Steps = Sequence[Mapping[str, Array]]

CPU_PROVIDER = "the CPU provider"


class Answer(NamedTuple):
    """A model's results, or why there are none."""

    outputs: Mapping[str, Array] | None  # for the first set of inputs
    problem: str = ""
    engine: str = CPU_PROVIDER  # or the device
    series: Steps = ()  # for every set that ran, when there are several
    unavailable: bool = False  # the problem is the machine's, and says nothing of the model

    @property
    def results(self) -> Steps:
        return self.series or ([] if self.outputs is None else [self.outputs])


# Runs a model once on a target, or on the CPU provider when that is None.
Run = Callable[[Path, Mapping[str, "Array"], "Target | None"], Answer]


class Runs(contextlib.ExitStack):
    """The CPU provider runs here. The target runs where the runtime check does, which may be another machine."""

    def __init__(self, settings: Settings, progress: Callable[[str], None], stand_in: Run | None = None) -> None:
        super().__init__()
        self.stand_in = stand_in
        self._settings = settings
        self._progress = progress
        self._runners: dict[bool, Runner] = {}

    def runner(self, *, on_target: bool = False) -> Runner:
        if on_target not in self._runners:
            data = self._settings.data
            here = {name: getattr(data, name) for name in ("min_cosine", "search_seconds", "runtime_python")}
            chosen = data if on_target else RuntimeSettings(**here)
            self._runners[on_target] = Runner(self.enter_context(connect(chosen)), chosen)
        return self._runners[on_target]

    def of(
        self, path: Path, steps: Steps, state: Mapping[str, str], target: Target | None, seconds: float | None = None
    ) -> Answer:
        """Run these sets of inputs in order, or as many as `seconds` allow."""
        if self.stand_in is not None:
            return one_by_one(self.stand_in, path, steps, state, target)
        try:
            runner = self.runner(on_target=target is not None)
            files = load_graph(path).info.external_files if runner.host.remote else ()
            model = StagedModel(f"{runner.stage_folder(path.parent, [path.name, *files])}/{path.name}")
            feeds = runner.stage_feeds(steps)._replace(state=state, seconds=seconds)
            progress = (lambda doing: self._progress(f"comparing on the {target.device}: {doing}")) if target else None
            done = runner.run(Job(model, target, feeds, optimise=target is not None), progress)
        except HostError as error:
            raise QnnlintError(str(error)) from error
        if done.stop is None:
            return Answer(done.outputs, "", done.facts.get("device", CPU_PROVIDER), Results(runner, done))
        if done.stop.outcome == "unavailable" and target is None:
            raise QnnlintError(f"cannot verify fixes: {done.stop.message}")
        return Answer(None, done.stop.message, unavailable=done.stop.outcome in ("unavailable", "timeout"))


def one_by_one(run: Run, path: Path, steps: Steps, state: Mapping[str, str], target: Target | None) -> Answer:
    results: list[Mapping[str, Array]] = []
    for feeds in steps:
        answer = run(path, {**feeds, **{name: results[-1][out] for out, name in state.items() if results}}, target)
        if answer.outputs is None:
            return answer
        results.append(answer.outputs)
    return answer._replace(outputs=results[0], series=results)
