"""Turns the stand-in chip's cycles into a device's milliseconds. `python -m tools.latency fit` writes the parameters.

They are fitted to the times that Qualcomm published in qualcomm/ai-hub-models (BSD-3-Clause).
"""

import json
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

from qnnlint.model.dtypes import FLOATS
from qnnlint.placement.placement import Placement
from qnnlint.target.chips import Chip

FLOAT, NARROW, WIDE = "float", "8-bit", "16-bit"


class Calibration(NamedTuple):
    """One chip's parameters."""

    device: str  # that Qualcomm timed
    call_ms: float  # for each partition, whatever it does
    ms_per_megacycle: Mapping[str, float]  # by the precision of the activations
    spread: float  # the range is the estimate divided and multiplied by this

    def latency_ms(self, cycles: int, mix: Mapping[str, float], partitions: int = 1) -> float:
        rate = sum(share * self.ms_per_megacycle[precision] for precision, share in mix.items())
        return partitions * self.call_ms + rate * cycles / 1e6


@cache
def _stored() -> Any:
    return json.loads(resources.files(__package__).joinpath("calibration.json").read_text("utf-8"))


def calibration_for(chip: Chip) -> Calibration | None:
    parameters = _stored()["chips"].get(chip.part)
    return None if parameters is None else Calibration(**parameters)


def calibrated_release() -> str:
    """The release of onnxruntime-qnn whose cycles were fitted."""
    return str(_stored()["release"])


def precision_mix(placement: Placement) -> dict[str, float]:
    """The share of the NPU's arithmetic that is done in each precision."""
    work: dict[str, float] = defaultdict(float)
    for unit in (unit for partition in placement.partitions for unit in partition):
        dtype = result.dtype if (result := unit.output()) else ""
        precision = FLOAT if dtype in FLOATS else NARROW if dtype in ("int8", "uint8") else WIDE
        work[precision] += sum(placement.compute.get(node, 0.0) for node in unit.node.origins)
    whole = sum(work.values())
    return {precision: amount / whole for precision, amount in work.items()} if whole else {FLOAT: 1.0}
