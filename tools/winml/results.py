"""Reads the results in an unpacked winml-cli wheel, and draws the samples that are taken from them."""

import json
import random
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

SOURCE = "winml-cli 0.4.0 (Microsoft, MIT licence)"
RUNS, FALLS_BACK, FAILS = "runs", "falls back", "fails"
HELD_OUT, _HELD_OUT_SEED, _DEVELOPMENT_SEED = 2000, 1, 0
_FOLDER = "winml/modelkit/analyze/rules/runtime_check_rules"
_NAME = re.compile(r"(\w+?)_QNNExecutionProvider_\w+?_([\w.]+)_opset(\d+)(_qdq)?")


class Sheet(NamedTuple):
    """One file of results: an op at one opset."""

    path: Path
    op_type: str
    domain: str
    opset: int
    quantised: bool


class Result(NamedTuple):
    sheet: Sheet
    number: int
    conditions: dict[str, Any]  # types, ranks, attributes and what is constant, but no shapes
    compiles: bool  # with the CPU forbidden
    runs: bool  # with the CPU allowed

    @property
    def outcome(self) -> str:
        return FAILS if not self.runs else RUNS if self.compiles else FALLS_BACK

    @property
    def name(self) -> str:
        return f"{self.sheet.path.stem}:{self.number}"


@cache
def sheets(wheel: Path, device: str) -> dict[str, list[Sheet]]:
    """By op type, the newest opset first. Patterns of several ops are left out."""
    found = defaultdict(list)
    for path in sorted((wheel / _FOLDER / f"QNNExecutionProvider_{device}").glob("*.parquet")):
        op_type, domain, opset, quantised = _NAME.fullmatch(path.stem).groups()
        if not op_type.endswith("Pattern"):
            found[op_type].append(Sheet(path, op_type, domain.removeprefix("ai.onnx"), int(opset), bool(quantised)))
    if not found:
        raise SystemExit(f"{wheel} is not an unpacked wheel of {SOURCE}")
    return {op_type: sorted(each, key=lambda sheet: -sheet.opset) for op_type, each in found.items()}


@cache
def _cell(text: str | None) -> Any:
    def untagged(tagged: dict[str, Any]) -> Any:
        return tuple(map(untagged, tagged["v"])) if tagged["t"] in ("tuple", "list") else tagged.get("v")

    return text and untagged(json.loads(text))


def read(sheet: Sheet, numbers: Sequence[int] | None = None) -> list[Result]:
    from pyarrow import parquet

    table = parquet.read_table(sheet.path, use_threads=False)
    columns = (table if numbers is None else table.take(numbers)).to_pydict()
    outcomes = columns.pop("compile_run_success")
    rows = zip(*(map(_cell, cells) for cells in columns.values()), strict=True)
    return [
        Result(sheet, number, dict(zip(columns, row, strict=True)), *outcome)
        for number, row, outcome in zip(numbers or range(len(outcomes)), rows, outcomes, strict=True)
    ]


@cache
def had_a_builder(wheel: Path, op_type: str) -> bool:
    """Whether Microsoft's provider ever compiled the op, on either backend."""
    newest = (sheet for device in ("GPU", "NPU") for sheet in sheets(wheel, device).get(op_type, [])[:2])
    return any(result.compiles for sheet in newest for result in read(sheet))


def on_the_npu(wheel: Path, result: Result) -> str | None:
    """The outcome of the same case on Microsoft's NPU, if it was tried there."""
    path = wheel / _FOLDER / "QNNExecutionProvider_NPU" / result.sheet.path.name.replace("_GPU_", "_NPU_")
    return _outcomes(result.sheet._replace(path=path)).get(frozenset(result.conditions.items()))


@lru_cache(maxsize=1)
def _outcomes(sheet: Sheet) -> dict[frozenset[Any], str]:
    return {frozenset(each.conditions.items()): each.outcome for each in read(sheet)} if sheet.path.exists() else {}


def sample(by_op: dict[str, list[Sheet]], count: int, seed: int, besides: Sequence[Result] = ()) -> list[Result]:
    """An op's share goes by the square root of its number of cases, or five ops would fill half of the sample."""
    from pyarrow import parquet

    rng, chosen = random.Random(seed), defaultdict(set)
    sizes = {sheet: parquet.read_metadata(sheet.path).num_rows for some in by_op.values() for sheet in some}
    weights = [size / sum(map(sizes.get, by_op[sheet.op_type])) ** 0.5 for sheet, size in sizes.items()]
    barred = {(result.sheet, result.number) for result in besides}
    while missing := count - sum(map(len, chosen.values())):
        for sheet in rng.choices(list(sizes), weights, k=missing):
            if (sheet, number := rng.randrange(sizes[sheet])) not in barred:
                chosen[sheet].add(number)
    return [result for sheet in sorted(chosen) for result in read(sheet, sorted(chosen[sheet]))]


def development(wheel: Path) -> list[Result]:
    """The GPU cases whose misses may be studied."""
    return sample(sheets(wheel, "GPU"), HELD_OUT, _DEVELOPMENT_SEED)


@cache
def held_out(wheel: Path) -> list[Result]:
    """The GPU cases that are scored, and so never distilled."""
    return sample(sheets(wheel, "GPU"), HELD_OUT, _HELD_OUT_SEED, development(wheel))


def without_held_out(wheel: Path, results: Sequence[Result]) -> list[Result]:
    """Of one sheet. A held-out case's twin at another opset goes too, since it would give the answer away."""
    held = defaultdict(set)
    for result in held_out(wheel) if results else ():
        if result.sheet.op_type == results[0].sheet.op_type:
            shared = tuple(name for name in result.conditions if name in results[0].conditions)
            held[shared].add(tuple(map(result.conditions.get, shared)))
    return [
        result
        for result in results
        if not any(tuple(map(result.conditions.get, shared)) in rows for shared, rows in held.items())
    ]
