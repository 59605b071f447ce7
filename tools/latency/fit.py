"""Fits each chip's parameters, and scores them."""

import json
import math
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from qnnlint.runtime_check.estimate import calibration
from qnnlint.runtime_check.estimate.calibration import FLOAT, NARROW, WIDE, Calibration
from tools.latency.published import Timing
from tools.latency.record import read_record

PARAMETERS = Path(calibration.__file__).with_name("calibration.json")
_PRECISIONS = (FLOAT, NARROW, WIDE)
_STEPS = 50
_COVERAGE = 0.95  # of the errors of architectures left out in turn; the promise is nine in ten


def ratio_error(parameters: Calibration, timing: Timing) -> float:
    """The estimate over the published time, or the inverse if that is larger."""
    ratio = parameters.latency_ms(timing.cycles, timing.mix) / timing.ms
    return max(ratio, 1 / ratio)


def _least_squares(timings: Sequence[Timing]) -> Calibration:
    """Gauss-Newton, on the logarithms of the times and of the parameters."""
    terms = np.array([[1, *(each.mix.get(name, 0) * each.cycles / 1e6 for name in _PRECISIONS)] for each in timings])
    published, values = np.log([each.ms for each in timings]), np.full(terms.shape[1], 0.3)
    for _ in range(_STEPS):
        estimates = terms @ values
        step = np.linalg.lstsq(terms * values / estimates[:, None], published - np.log(estimates))[0]
        values *= np.exp(np.clip(step, -0.3, 0.3))
    call_ms, *rates = (round(float(value), 4) for value in values)
    return Calibration(timings[0].device, call_ms, dict(zip(_PRECISIONS, rates, strict=True)), 1.0)


def cross_validated_errors(timings: Sequence[Timing]) -> list[float]:
    """Each timing's error under parameters that were fitted without its architecture."""
    without = {
        name: _least_squares([each for each in timings if each.architecture != name])
        for name in {each.architecture for each in timings}
    }
    return [ratio_error(without[each.architecture], each) for each in timings]


def fit(chips: Mapping[str, Sequence[Timing]]) -> dict[str, Calibration]:
    """All get the widest range that any needs, since one chip's few dozen times say little of the tail."""
    spread = max(np.quantile(cross_validated_errors(each), _COVERAGE, method="higher") for each in chips.values())
    return {part: _least_squares(each)._replace(spread=math.ceil(100 * spread) / 100) for part, each in chips.items()}


def write_parameters(chips: dict[str, Calibration]) -> None:
    (release,) = {entry["release"] for entry in read_record().values()}
    stored = {"version": 1, "release": release, "chips": {part: chips[part]._asdict() for part in sorted(chips)}}
    PARAMETERS.write_text(json.dumps(stored, indent=2) + "\n")


def score_line(parameters: Calibration, timings: Sequence[Timing], errors: Sequence[float]) -> str:
    worst = max(zip(errors, timings, strict=True))[1]
    inside = sum(error <= parameters.spread for error in errors)
    return (
        f"median {statistics.median(errors):.3f}, worst {max(errors):.2f} ({worst.architecture} {worst.precision}), "
        f"{inside} of {len(errors)} inside a range of {parameters.spread**2:.2f} to 1, "
        f"{len({each.architecture for each in timings})} architectures"
    )
