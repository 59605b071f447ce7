"""`qnnlint PATH...`: plan, lint, report."""

import argparse
from pathlib import Path
from typing import NamedTuple

from qnnlint.cli import console, fix_command
from qnnlint.cli.baselines import Baselines
from qnnlint.cli.jobs import Job, plan
from qnnlint.cli.outputs import check_destinations, outputs_from, write_report
from qnnlint.cli.workers import failed, run_jobs
from qnnlint.config.values import whole_number
from qnnlint.errors import QnnlintError
from qnnlint.finding import SEVERITY_ORDER, Result
from qnnlint.report import Report
from qnnlint.rules.registry import registry


class Outcome(NamedTuple):
    failing: bool  # some finding is at or above --fail-on
    incomplete: bool  # something could not be checked


def lint_paths(args: argparse.Namespace) -> Outcome:
    outputs = outputs_from(args)
    processes = None if args.jobs is None else whole_number(args.jobs, "--jobs", least=1)
    jobs = plan(args, keep_detail=any(output.format == "html" for output in outputs))
    fix_command.check_arguments(args, len(jobs), max((len(job.targets) for job in jobs), default=1))
    inputs = [*(job.path for job in jobs), args.compare, args.config, args.options_from]
    check_destinations([args.write_baseline], inputs)
    inputs += [args.write_baseline, *{job.baseline for job in jobs}]
    check_destinations((output.path for output in outputs), inputs)
    baselines = Baselines(jobs, args.write_baseline)

    status = console.Status()
    try:
        by_job = [_fix(job, args, status) for job in jobs] if args.fix else run_jobs(jobs, processes, status)
    finally:
        status.clear()
    by_job = [baselines.apply(job, results) for job, results in zip(jobs, by_job, strict=True)]
    results = [result for of_job in by_job for result in of_job]

    problems = dict.fromkeys(f"{result.path}: {problem.message}" for result in results for problem in result.errors)
    for problem in problems:
        console.error(problem)
    baselines.finish(results)
    report = Report(results, {name: rule.info for name, rule in registry().rules.items()}, args.sarif_category)
    for output in outputs:
        write_report(report, output, args.color)
    return Outcome(any(map(_fails, jobs, by_job)), bool(problems))


def _fix(job: Job, args: argparse.Namespace, status: console.Status) -> list[Result]:
    if job.problem:
        return failed(job, job.problem)
    try:
        return [fix_command.fix_model(Path(job.path), job.targets[0], job.settings, args, status.show)]
    except QnnlintError as error:
        return failed(job, str(error))


def _fails(job: Job, results: list[Result]) -> bool:
    least = SEVERITY_ORDER.get(job.settings.fail_on, -1)
    return any(SEVERITY_ORDER[finding.severity] <= least for result in results for finding in result.findings)
