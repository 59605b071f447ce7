"""Runs drafts through the runtime check's guarded child processes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from qnnlint.config.settings import Settings
from qnnlint.errors import QnnlintError
from qnnlint.fix.verify import Answer, Run
from qnnlint.model.load import load_graph
from qnnlint.runtime_check.host import HostError, connect
from qnnlint.runtime_check.running import Job, Runner, StagedModel
from qnnlint.runtime_check.settings import RuntimeSettings
from qnnlint.target import Target

if TYPE_CHECKING:
    from qnnlint.model.graph import Array


@contextlib.contextmanager
def guarded_runs(settings: Settings) -> Iterator[Run]:
    """The CPU provider runs here. The target runs where the runtime check does, which may be another machine."""
    with contextlib.ExitStack() as stack:

        @cache
        def runner(on_target: bool) -> Runner:
            chosen = settings.runtime if on_target and settings.runtime else RuntimeSettings()
            return Runner(stack.enter_context(connect(chosen)), chosen)

        def run(path: Path, feeds: Mapping[str, Array], target: Target | None) -> Answer:
            try:
                host = runner(target is not None)
                folder = host.stage_folder(path.parent, [path.name, *load_graph(path).info.external_files])
                model = StagedModel(f"{folder}/{path.name}")
                done = host.run(Job(model, target, host.stage_feeds(feeds), optimise=target is not None))
            except HostError as error:
                raise QnnlintError(str(error)) from error
            if done.stop is not None and done.stop.outcome == "unavailable" and target is None:
                raise QnnlintError(f"cannot verify fixes: {done.stop.message}")
            return Answer(done.outputs) if done.stop is None else Answer(None, done.stop.message)

        yield run
