"""Runs parts of a model, within a time budget."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from qnnlint.errors import QnnlintError
from qnnlint.runtime_check.export import to_model
from qnnlint.runtime_check.host import HostError
from qnnlint.runtime_check.inputs import generate_inputs
from qnnlint.runtime_check.running import Job, Run, Runner, StagedModel

if TYPE_CHECKING:
    import onnx

    from qnnlint.model.graph import Array, Graph
    from qnnlint.target import Target


class OutOfTimeError(Exception):
    """The search's budget is spent."""


class Trials:
    def __init__(self, runner: Runner, progress: Callable[[str], None], purpose: str) -> None:
        self.runner = runner
        self._progress = progress
        self._purpose = purpose
        self._started = time.monotonic()
        self.count = 0

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self._started, 2)

    def run(
        self, part: Graph, targets: list[Target | None], feeds: Mapping[str, Array] | None, patience: float = 1.0
    ) -> list[Run]:
        """Try a part on each target in turn; no runs at all if it cannot be made into a model.

        Without `feeds` only the session is created. Inputs that `feeds` lacks are generated.
        """
        runner, seed = self.runner, self.runner.settings.seed
        self._begin()
        folder = runner.host.new_folder()
        try:
            model = StagedModel(runner.stage_proto(to_model(part), folder))
            staged = None if feeds is None else runner.stage_feeds([feeds_for(part, feeds, seed)], folder)
        except HostError:
            raise
        except QnnlintError:
            return []
        runs = []
        for target in targets:
            job = Job(model, target, staged, optimise=target is not None, patience=patience)
            run = runner.run(job, limit=self._time_left())
            runner.host.remove(run.folder)
            if run.facts["ending"]["expired"] == "limit":
                raise OutOfTimeError
            runs.append(run)
        runner.host.remove(folder)
        return runs

    def run_model(self, model: onnx.ModelProto, target: Target | None, feeds: Mapping[str, Array], doing: str) -> Run:
        """Run a model once, and leave none of its files behind."""
        runner, folder = self.runner, self.runner.host.new_folder()
        staged, staged_feeds = StagedModel(runner.stage_proto(model, folder)), runner.stage_feeds([feeds], folder)
        run = self.run_job(Job(staged, target, staged_feeds, optimise=target is not None), doing)
        for done in (folder, run.folder):
            runner.host.remove(done)
        return run

    def run_job(self, job: Job, doing: str) -> Run:
        """Run a job whose steps end with the budget, if not before."""
        self._begin()
        feeds = job.feeds and job.feeds._replace(seconds=self._time_left())
        run = self.runner.run(job._replace(feeds=feeds), lambda now: self._say(f"{doing}, {now}"), self._time_left())
        if run.facts["ending"]["expired"] == "limit" and not run.results:
            raise OutOfTimeError
        return run

    def _begin(self) -> None:
        self._time_left()
        self.count += 1
        self._say(f"trial {self.count}")

    def _say(self, doing: str) -> None:
        self._progress(f"{self._purpose}: {doing}, {self.seconds:.0f} of {self.runner.settings.search_budget:g} s")

    def _time_left(self) -> float:
        left = self.runner.settings.search_budget - (time.monotonic() - self._started)
        if left <= 0:
            raise OutOfTimeError
        return left


def feeds_for(part: Graph, feeds: Mapping[str, Array], seed: int) -> dict[str, Array]:
    """A part's inputs. Those that `feeds` lacks are generated."""
    known = {tensor.name: feeds[tensor.name] for tensor in part.inputs if tensor.name in feeds}
    return known if len(known) == len(part.inputs) else generate_inputs(part, seed) | known
