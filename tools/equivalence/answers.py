"""Gets a checkout's answers to a corpus's jobs."""

import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tools.equivalence.corpus import Job

Answer = dict[str, Any]
_WORKER = Path(__file__).with_name("worker.py")


def answers(checkout: Path, corpus: Path, jobs: list[Job]) -> Iterator[tuple[Job, Answer]]:
    """One process answers every job. Should it die, that is the job's answer, and another process goes on."""
    environment = {**os.environ, "PYTHONPATH": str(checkout.resolve()), "ORT_DISABLE_TELEMETRY": "1"}
    done = 0
    while done < len(jobs):
        command = [sys.executable, "-P", str(_WORKER)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, cwd=corpus, env=environment, text=True, **pipes) as worker:
            with worker.stdin as stream:
                json.dump(jobs[done:], stream)
            for line in worker.stdout:
                yield jobs[done], json.loads(line)
                done += 1
        if worker.returncode > 0:
            raise SystemExit(f"{checkout} could not answer {' '.join(jobs[done])}")
        if done < len(jobs):
            yield jobs[done], {"exit": worker.returncode}
            done += 1


def cached_answers(checkout: Path, corpus: Path, jobs: list[Job]) -> list[tuple[Job, Answer]]:
    """As `answers`, kept in the corpus under a digest of the checkout's package."""
    digest = hashlib.sha256()
    for path in sorted((checkout / "qnnlint").rglob("*")):
        if path.suffix in (".py", ".json"):
            digest.update(path.read_bytes())
    cache = corpus / f"answers-{digest.hexdigest()[:12]}.tsv"
    with cache.open("a+", encoding="utf-8", buffering=1) as stream:
        stream.seek(0)
        known = dict(line.split("\t") for line in stream)
        for job, answer in answers(checkout, corpus, [job for job in jobs if json.dumps(job) not in known]):
            known[json.dumps(job)] = json.dumps(answer)
            stream.write(f"{json.dumps(job)}\t{json.dumps(answer)}\n")
    return [(job, json.loads(known[json.dumps(job)])) for job in jobs]
