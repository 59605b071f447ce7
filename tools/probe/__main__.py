"""Measures the installed compiler and rewrites the support tables, then docs/ops.md.

python -m tools.probe [--forms OP ...] [--classes CLASS ...] [--cache DIR]
"""

import argparse
import json
import pickle
import subprocess
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from qnnlint.qnn.profile import BF16_CLASS, GPU_CLASS, class_of_chip
from qnnlint.qnn.support import table
from qnnlint.target import CHIPS
from qnnlint.target.chips import DEFAULT_CHIP
from tools.probe import cpu_kernels, kernels
from tools.probe.forms import FORMS
from tools.probe.kernel_specs import KERNELS
from tools.probe.measure import Bench, Point, measure

_BF16_SOC = 88
Rows = dict[str, dict[str, str]]


def benches() -> dict[str, Bench]:
    """One chip of each class, the default chip first."""
    found: dict[str, Bench] = {}
    for chip in (DEFAULT_CHIP, *CHIPS.values()):
        found.setdefault(class_of_chip(chip), Bench(chip.number, {}))
    found[BF16_CLASS] = Bench(_BF16_SOC, {"htp_bf16_enable": "1"})
    found[GPU_CLASS] = Bench(DEFAULT_CHIP.number, {}, "gpu")
    return found


def _committed(form: str, chip_class: str) -> dict[Point, str]:
    rows = table.rows(form, chip_class)
    return {Point(form, element, rank): mark for element in rows for rank, mark in enumerate(rows[element])}


def _measure_classes(form: str, classes: Collection[str], cache: Path | None) -> dict[str, dict[Point, str]]:
    by_class: dict[str, dict[Point, str]] = {}
    known: dict[Point, str] = {}
    for name, bench in benches().items():
        saved = cache / f"{name}-{quote(form, safe=' ')}" if cache else None
        if classes and name not in classes:
            by_class[name] = _committed(form, name)
        elif saved and saved.exists():
            by_class[name] = pickle.loads(saved.read_bytes())
        else:
            by_class[name] = measure(form, bench, known)
            if saved:
                saved.write_bytes(pickle.dumps(by_class[name]))
        known = known or by_class[name]
    return by_class


def _grouped(pairs: Iterable[tuple[str, object]]) -> list[tuple[str, object]]:
    """Joins the names that have equal values."""
    names: dict[str, list[str]] = {}
    for name, value in pairs:
        names.setdefault(json.dumps(value), []).append(name)
    return [(" ".join(group), json.loads(value)) for value, group in names.items()]


def rows_of(form: str, by_class: Mapping[str, Mapping[Point, str]]) -> Rows:
    """The table's entry: element types that fare alike share a row, and a row names only the unusual classes."""
    rows = []
    for element in FORMS[form].elements:
        points = [Point(form, element, rank) for rank in range(table.TOP_RANK + 1)]
        marks = {name: "".join(found.get(p, table.UNPROBED) for p in points) for name, found in by_class.items()}
        if set("".join(marks.values())) <= {table.REFUSED, table.UNPROBED}:
            continue
        usual = Counter(marks.values()).most_common(1)[0][0]
        unusual = _grouped((name, mark) for name, mark in marks.items() if mark != usual)
        rows.append((element, {table.OTHER_CLASSES: usual, **dict(unusual)}))
    return dict(_grouped(rows))


def render(forms: Mapping[str, Rows]) -> str:
    """JSON with one line for each row, so that a new release gives a readable diff."""
    entries = []
    for form, rows in sorted(forms.items()):
        lines = ",".join(f"\n   {json.dumps(elements)}: {json.dumps(row)}" for elements, row in rows.items())
        entries.append(f"  {json.dumps(form)}: {{{lines}\n  }}")
    header = {
        "format": table.FORMAT,
        "runtime": version("onnxruntime-qnn"),
        "onnxruntime": version("onnxruntime"),
        "marks": "by rank from 0: + accepted, - refused, F session fails, X crashes, . no such case",
    }
    lines = "".join(f" {json.dumps(key)}: {json.dumps(value)},\n" for key, value in header.items())
    return "{\n" + lines + ' "forms": {\n' + ",\n".join(entries) + "\n }\n}\n"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.probe", description=__doc__)
    parser.add_argument("--forms", nargs="+", metavar="OP", help="measure only these op types, and keep the rest")
    parser.add_argument("--classes", nargs="+", default=[], choices=benches(), help="likewise, for classes of chip")
    parser.add_argument("--cache", type=Path, help="folder that lets an interrupted run resume")
    arguments = parser.parse_args()
    wanted = set(arguments.forms or ())
    kernel_ops = {kernel.op_type for kernel in KERNELS.values()}
    if unknown := wanted - kernel_ops - {form.op_type for form in FORMS.values()}:
        parser.error(f"no probe for {', '.join(sorted(unknown))}")
    if arguments.cache:
        arguments.cache.mkdir(parents=True, exist_ok=True)
    forms = {name: rows for name, rows in table.contents()["forms"].items() if name in FORMS} if wanted else {}
    for name, form in FORMS.items():
        if not wanted or form.op_type in wanted:
            print(name, file=sys.stderr, flush=True)
            forms[name] = rows_of(name, _measure_classes(name, arguments.classes, arguments.cache))
    table.DATA.write_text(render(forms), encoding="utf-8")
    if not wanted or wanted & kernel_ops:
        kernels.update(benches(), wanted, arguments.classes)
    if not wanted and not arguments.classes:
        cpu_kernels.write()
    subprocess.run([sys.executable, "-m", "tools.probe.ops_page"], check=True)  # afresh, as the tables are cached


if __name__ == "__main__":
    main()
