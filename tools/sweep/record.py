"""Keeps the simulator's verdicts on disk, by release, chip, suite and seed."""

import importlib
import pickle
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from itertools import islice
from pathlib import Path

import onnx

from tools.differential.runner import Sample
from tools.sweep.simulator import Simulator
from tools.sweep.trial import Trial, try_out

SUITES = {
    "blocks": "tools.sweep.blocks",
    "graphs": "tools.differential.graphs",
    "one-op": "tools.differential.one_op",
    "pairs": "tools.sweep.pairs",
    "sizes": "tools.sweep.sizes",
}


def _samples(suite: str, seed: int, count: int, ops: Sequence[str]) -> Iterator[Sample]:
    if suite in SUITES:
        yield from importlib.import_module(SUITES[suite]).samples(seed, count, ops)
    else:
        yield from (Sample(path.stem, "folder", onnx.load(path)) for path in models_in(suite)[:count])


def models_in(folder: str) -> list[Path]:
    return sorted(Path(folder).glob("*.onnx"))


def trials(
    folder: Path, suite: str, seed: int, count: int, *, soc: int = 60, ops: Sequence[str] = ()
) -> Iterator[Trial]:
    """The first `count` trials of a seed, or of a folder of models. Only those that are not on record yet are run."""
    name = suite if suite in SUITES else f"folder-{Path(suite).resolve().name}"
    path = folder / f"{'-'.join([version('onnxruntime-qnn'), str(soc), name, *ops, str(seed)])}.pickle"
    folder.mkdir(parents=True, exist_ok=True)
    with path.open("ab+") as record:
        record.seek(0)
        done = 0
        while done < count and record.peek(1):
            yield Trial(*pickle.load(record))
            done += 1
        if done == count:
            return
        simulator = Simulator()
        try:
            for sample in islice(_samples(suite, seed, count, ops), done, None):
                trial = try_out(simulator, sample, soc)
                record.write(pickle.dumps(tuple(trial)))
                record.flush()
                yield trial
        finally:
            simulator.close()
