"""Runs the jobs, on several cores when that pays, and returns their results in order."""

import os
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice

from qnnlint.cli.console import Status
from qnnlint.cli.jobs import Job
from qnnlint.engine import lint_targets
from qnnlint.engine.analysis import Progress, no_progress
from qnnlint.files.guard import Roles, guarding, is_guarding, take_over
from qnnlint.finding import Problem, Result

_MODELS_WORTH_A_PROCESS = 16


def failed(job: Job, why: str) -> list[Result]:
    return [Result(job.path, target, (Problem(why),), repository_path=job.path) for target in job.targets]


def _lint(job: Job, progress: Progress = no_progress) -> list[Result]:
    if job.problem:
        return failed(job, job.problem)
    if job.bundle is not None:
        from qnnlint.engine.bundles import lint_bundle_at

        return list(lint_bundle_at(job.path, job.bundle, job.settings, progress))
    return list(lint_targets(job.path, job.targets, job.settings, progress, job.compare_with))


def _process_count(jobs: Sequence[Job], asked: int | None) -> int:
    # Runtime checks would disturb each other's timings; a graph cannot be pickled; a pipe belongs to this process.
    if any(
        job.settings.runtime
        or job.settings.cpu_only
        or job.settings.estimate
        or job.settings.keep_detail
        or job.path == "-"
        for job in jobs
    ):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(asked, len(jobs)) if asked else min(cores, len(jobs) // _MODELS_WORTH_A_PROCESS)


def run_jobs(jobs: Sequence[Job], processes: int | None, status: Status) -> list[list[Result]]:
    processes = _process_count(jobs, processes)
    in_turn = ((position, _lint(job, status.report)) for position, job in enumerate(jobs))
    results: dict[int, list[Result]] = {}
    with closing(_in_processes(jobs, processes) if processes > 1 else in_turn) as finished:
        for position, done in finished:
            results[position] = done
            if len(jobs) > 1:
                status.show(f"linted {len(results):,} of {len(jobs):,} models")
    return [results[position] for position in range(len(jobs))]


def _in_processes(jobs: Sequence[Job], processes: int) -> Generator[tuple[int, list[Result]], None, None]:
    from qnnlint.cli.process_pool import Death, run_in_processes

    with closing(run_in_processes(partial(_lint_in_worker, guarded=is_guarding()), jobs, processes)) as answers:
        for position, answer in answers:
            if isinstance(answer, Death):
                yield position, failed(jobs[position], f"the process that was linting it {answer}")
            else:
                take_over(answer[1])
                yield position, answer[0]


def _lint_in_worker(job: Job, *, guarded: bool) -> tuple[list[Result], Roles]:
    """The results, and the files that were read for them."""
    if not guarded:
        return _lint(job), {}
    with guarding() as roles:
        known = len(roles)
        return _lint(job), dict(islice(roles.items(), known, None))
