"""`--baseline` and `--write-baseline`, over all the jobs of a run."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from qnnlint.baseline import Baseline
from qnnlint.cli import console
from qnnlint.cli.jobs import Job, model_files
from qnnlint.engine.baseline_file import BaselineFile, baseline_root
from qnnlint.files.guard import is_same_file
from qnnlint.files.writer import is_stream, naming, write_text
from qnnlint.finding import Result
from qnnlint.rules.registry import registry
from qnnlint.wording import count


class Baselines:
    def __init__(self, jobs: Sequence[Job], to_write: Path | None) -> None:
        """Reads every file at once, so that a broken one is reported before any work is done."""
        self._jobs = jobs
        self._to_write = to_write
        paths = [to_write] if to_write else dict.fromkeys(job.baseline for job in jobs if job.baseline)
        self._files = {path: self._read(path) for path in paths}

    def _read(self, path: Path) -> BaselineFile:
        is_new = self._to_write is not None and (is_stream(path) or not (path.is_file() and path.stat().st_size))
        jobs = [job for job in self._jobs if self._to_write or job.baseline == path]
        named = {(job.config_folder, job.configured_baseline) for job in jobs}
        configs = [folder for folder, baseline in named if folder and is_same_file(path, baseline)]
        run_root = (jobs and jobs[0].settings.root) or Path.cwd()
        root = baseline_root(path, configs, model_files(jobs), run_root)
        return BaselineFile(Baseline() if is_new else Baseline.read(path), root)

    def apply(self, job: Job, results: list[Result]) -> list[Result]:
        path = self._to_write or job.baseline
        if path is None:
            return results
        rules_run = registry().run_by(job.settings)
        for result in results if self._to_write else ():
            self._files[path].record(result, rules_run)
        return [self._files[path].apply(result, rules_run) for result in results]

    def finish(self, by_job: Sequence[list[Result]]) -> None:
        """Write the new baseline, or name the entries whose model is gone. `by_job` are the results as linted."""
        if self._to_write:
            self._write(self._to_write, by_job)
            return
        for path, file in self._files.items():
            for gone in file.unowned():
                if gone not in file.former_names:
                    console.say(f"{path} has stale entries for {gone}, which no longer exists")

    def _write(self, path: Path, by_job: Sequence[list[Result]]) -> None:
        """The file is read again under a lock, since another run may have written it meanwhile."""
        from qnnlint.files.scratch import exclusive

        with naming(path), nullcontext() if is_stream(path) else exclusive(Path(os.path.realpath(path))):
            file = self._read(path)
            for job, results in zip(self._jobs, by_job, strict=True):
                for result in results:
                    file.record(result, registry().run_by(job.settings))
            for gone in file.unowned():
                file.baseline.forget(gone)
                if gone not in file.former_names:
                    console.say(f"dropped the stale entries for {gone}, which no longer exists")
            write_text(path, file.baseline.to_text())
        console.say(f"wrote {count(len(file.baseline.entries()), 'finding')} to {path}")
