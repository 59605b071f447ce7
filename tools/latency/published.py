"""The times that Qualcomm published, each beside the compiler's cycles for the rebuilt model."""

import csv
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from tools.latency.architectures import Architecture
from tools.latency.record import read_record

# The table's other chips have times for a few large generative models only.
_PARTS = {
    "qualcomm-snapdragon-x-elite": "SC8380XP",
    "qualcomm-snapdragon-x2-elite": "SC8480XP",
    "qualcomm-snapdragon-8gen3": "SM8650",
    "qualcomm-snapdragon-8-elite-for-galaxy": "SM8750",
    "qualcomm-snapdragon-8-elite-gen5": "SM8850",
    "qualcomm-qcs8550-proxy": "QCS8550",
    "qualcomm-qcs9075": "QCS9100",  # the compiler does not name this part, so it is taken for its sibling
}


class Timing(NamedTuple):
    architecture: str
    precision: str
    device: str
    ms: float
    cycles: int
    mix: Mapping[str, float]


def timings_by_chip(table: Path, architectures: Iterable[Architecture]) -> dict[str, list[Timing]]:
    """Only runs with every layer on the NPU count, since the estimate leaves out the CPU's part."""
    record = read_record()
    names = {f"{each.name}/{precision}" for each in architectures for precision in each.precisions}
    timings: dict[str, list[Timing]] = {}
    with table.open(newline="", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            name = f"{row['model']}/{row['precision']}"
            if name in names and row["chipset"] in _PARTS and row["npu_layers"] == row["total_layers"]:
                figures = float(row["ms"]), record[name]["cycles"], record[name]["mix"]
                timing = Timing(row["model"], row["precision"], row["device"], *figures)
                timings.setdefault(_PARTS[row["chipset"]], []).append(timing)
    return timings
