"""`--baseline` and `--write-baseline`, over all the jobs of a run."""

from collections.abc import Sequence
from pathlib import Path

from qnnlint.baseline import Baseline
from qnnlint.cli import console
from qnnlint.cli.jobs import Job
from qnnlint.engine.repository import repository_root
from qnnlint.files.writer import write_text
from qnnlint.finding import Result
from qnnlint.rules.registry import registry
from qnnlint.wording import count


class Baselines:
    def __init__(self, jobs: Sequence[Job], to_write: Path | None) -> None:
        """Reads every file at once, so that a broken one is reported before any work is done."""
        self._to_write = to_write
        if to_write is None:
            self._files = {path: Baseline.read(path) for path in {job.baseline for job in jobs} if path is not None}
        else:
            self._files = {
                to_write: Baseline.read(to_write) if to_write.is_file() and to_write.stat().st_size else Baseline()
            }

    def apply(self, job: Job, results: list[Result]) -> list[Result]:
        path = self._to_write or job.baseline
        if path is None:
            return results
        rules_run = registry().run_by(job.settings)
        for result in results if self._to_write else ():
            self._files[path].record(result, rules_run)
        return [self._files[path].apply(result, rules_run) for result in results]

    def finish(self, results: Sequence[Result]) -> None:
        """Write the new baseline, and deal with entries whose model is gone."""
        linted = {result.repository_path for result in results}
        for path, baseline in self._files.items():
            root = repository_root(path)
            recorded = dict.fromkeys(entry.path for entry in baseline.entries())
            for gone in (model for model in recorded if model not in linted and not (root / model).exists()):
                if self._to_write:
                    baseline.forget(gone)
                    console.say(f"dropped the stale entries for {gone}, which no longer exists")
                else:
                    console.say(f"{path} has stale entries for {gone}, which no longer exists")
            if self._to_write:
                write_text(path, baseline.to_text())
                console.say(f"wrote {count(len(baseline.entries()), 'finding')} to {path}")
