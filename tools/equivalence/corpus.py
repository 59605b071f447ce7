"""Builds a corpus: a folder of models, with a `jobs.json` that holds the arguments of each run."""

import gzip
import importlib
import json
import random
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

JOBS = "jobs.json"
# Each generator's share of the models.
_SUITES = {
    "tools.differential.one_op": 0.55,
    "tools.differential.patterns": 0.17,
    "tools.differential.graphs": 0.11,
    "tools.sweep.sizes": 0.17,
}
_GPU_SHARE = 0.15
_OTHER_CHIP_SHARE = 0.1
_CHIPS = ("30", "35", "43", "57", "69", "87")

Job = list[str]  # qnnlint's arguments, with paths relative to the corpus


def build(corpus: Path, seed: int, count: int, folders: Iterable[Path]) -> None:
    corpus.mkdir(parents=True, exist_ok=True)
    jobs = [job for folder in folders for job in _copied(folder, corpus)]
    jobs += _generated(corpus, seed, count)
    save_jobs(corpus, jobs)


def save_jobs(corpus: Path, jobs: list[Job]) -> None:
    (corpus / JOBS).write_text("[\n" + ",\n".join(map(json.dumps, jobs)) + "\n]\n", encoding="utf-8")


def load_jobs(corpus: Path) -> list[Job]:
    return json.loads((corpus / JOBS).read_text(encoding="utf-8"))


def _generated(corpus: Path, seed: int, count: int) -> Iterator[Job]:
    import onnx

    rng = random.Random(seed)
    for module, share in _SUITES.items():
        folder = corpus / module.rpartition(".")[2]
        folder.mkdir(exist_ok=True)
        for sample in importlib.import_module(module).samples(seed, round(count * share), ()):
            onnx.save(sample.model, folder / f"{sample.name}.onnx")
            path = f"{folder.name}/{sample.name}.onnx"
            yield [path, f"--soc={sample.soc}", *(f"--ep-option={k}={v}" for k, v in sample.ep_options.items())]
            if rng.random() < _OTHER_CHIP_SHARE:
                yield [path, f"--soc={rng.choice(_CHIPS)}", "--select=all", "--scan-weights"]
            if rng.random() < _GPU_SHARE:
                yield [path, "--target=qnn-gpu"]


def _copied(folder: Path, corpus: Path) -> Iterator[Job]:
    copy = corpus / folder.name
    shutil.copytree(folder, copy, copy_function=shutil.copyfile, dirs_exist_ok=True)
    copy.chmod(0o755)
    for packed in copy.rglob("*.onnx.gz"):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    for model in sorted(copy.rglob("*.onnx")):
        for target in ("--soc=60", "--soc=35", "--target=qnn-gpu"):
            yield [model.relative_to(corpus).as_posix(), target]


def fix_jobs(reports: Iterable[tuple[Job, dict]], count: int, most_bytes: int, corpus: Path) -> list[Job]:
    """Runs of `--fix` on models that were offered one, taking each kind of fix in turn so that rare ones are tried."""
    by_fix: dict[tuple[str, str], list[Job]] = {}
    for job, answer in reports:
        model = corpus / job[0]
        if "--fix" in job or model.stat().st_size > most_bytes or model.with_suffix(".onnx.gz").exists():
            continue
        for result in answer.get("report", {}).get("results", ()):
            for finding in result["findings"]:
                if finding["fix"]:
                    by_fix.setdefault((finding["rule"], finding["fix"]["description"]), []).append(job)
    in_turn = sorted((turn, kind, job) for kind, jobs in by_fix.items() for turn, job in enumerate(jobs))
    chosen = list(dict.fromkeys(tuple(job) for _, _, job in in_turn))[:count]
    return [[*job, "--fix", *unsafe] for job in chosen for unsafe in ((), ("--unsafe-fixes",))]
