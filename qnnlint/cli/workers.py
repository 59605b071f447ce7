"""Runs the jobs, on several cores when that pays, and returns their results in order."""

import os
import signal
import sys
from collections.abc import Iterator, Sequence

from qnnlint.cli.console import Status
from qnnlint.cli.jobs import Job
from qnnlint.engine import lint_targets
from qnnlint.engine.analysis import Progress, no_progress
from qnnlint.finding import Problem, Result

_MODELS_WORTH_A_PROCESS = 16


def failed(job: Job, why: str) -> list[Result]:
    return [Result(job.path, target, (Problem(why),), repository_path=job.path) for target in job.targets]


def _lint(job: Job, progress: Progress = no_progress) -> list[Result]:
    if job.problem:
        return failed(job, job.problem)
    return list(lint_targets(job.path, job.targets, job.settings, progress, job.compare_with))


def _process_count(jobs: Sequence[Job], asked: int | None) -> int:
    # Runtime checks would disturb each other's timings; a graph cannot be pickled; a pipe belongs to this process.
    if any(job.settings.runtime or job.settings.keep_detail or job.path == "-" for job in jobs):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(asked, len(jobs)) if asked else min(cores, len(jobs) // _MODELS_WORTH_A_PROCESS)


def run_jobs(jobs: Sequence[Job], processes: int | None, status: Status) -> list[list[Result]]:
    processes = _process_count(jobs, processes)
    results = []
    for done in _in_processes(jobs, processes) if processes > 1 else (_lint(job, status.show) for job in jobs):
        results.append(done)
        if len(jobs) > 1:
            status.show(f"linted {len(results):,} of {len(jobs):,} models")
    return results


def _in_processes(jobs: Sequence[Job], processes: int) -> Iterator[list[Result]]:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    # A fork inherits the imports, so start-up is paid once. It is safe only on Linux.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    pool = ProcessPoolExecutor(processes, context, _leave_interrupts_to_parent)
    try:
        yield from pool.map(_lint, jobs, chunksize=max(1, min(16, len(jobs) // (8 * processes))))
    finally:
        pool.shutdown(cancel_futures=True)


def _leave_interrupts_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
