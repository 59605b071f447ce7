"""Measures the installed release: rewrites its support table, then runs every defect's examples on it.

python -m tools.probe [--ops OP ...] [--quick] [--cache DIR]
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from qnnlint.qnn.profile import BF16_CLASS, GPU_CLASS, class_of_chip
from qnnlint.qnn.support.table import DATA, RANKS, REFUSED, UNPROBED, Row, support_table
from qnnlint.target import CHIPS, MEASURED_RUNTIME
from qnnlint.target.chips import DEFAULT_CHIP
from qnnlint.target.target import MEASURED_RELEASES, release_of
from tools import defects
from tools.probe import cpu_kernels
from tools.probe.builders import missing_builders, missing_groups
from tools.probe.operand_forms import OPERAND_FORMS
from tools.probe.operands import OperandProbe
from tools.probe.rank_forms import RANK_FORMS
from tools.probe.ranks import Bench, RankProbe
from tools.probe.tables import Measured, entry, render

FORMS = {**RANK_FORMS, **OPERAND_FORMS}
_BF16_SOC = 88
_GPU_CHECKS_SINCE = (2, 5)  # an older provider cannot run its GPU checks without the driver
_WITNESSES = ("v73", "v68q")  # the oldest class without float, beside the default


def benches() -> dict[str, Bench]:
    """One chip of each class, the default chip first."""
    found: dict[str, Bench] = {}
    for chip in (DEFAULT_CHIP, *CHIPS.values()):
        found.setdefault(class_of_chip(chip), Bench(chip.number, {}))
    found[BF16_CLASS] = Bench(_BF16_SOC, {"htp_bf16_enable": "1"})
    found[GPU_CLASS] = Bench(DEFAULT_CHIP.number, {}, "gpu")
    return found


def probe_of(form: str) -> RankProbe | OperandProbe:
    return RankProbe(form) if form in RANK_FORMS else OperandProbe(form)


def committed(form: str, chip_class: str, release: str = MEASURED_RUNTIME) -> dict[str, Row]:
    """A release's rows that take anything."""
    if chip_class == GPU_CLASS and form in OPERAND_FORMS:
        return {}
    rows = support_table(release).rows(form, chip_class)
    return {element: row for element, row in rows.items() if row and row.get(RANKS, "+").strip(REFUSED + UNPROBED)}


def measure(form: str, release: str, cache: Path | None, *, quick: bool) -> Measured:
    """With `quick`, a form on which two classes agree with the next release is taken to agree on the others."""
    later = next((each for each in MEASURED_RELEASES if release_of(each) > release_of(release)), MEASURED_RUNTIME)
    probe, measured = probe_of(form), {}
    if release_of(release) < _GPU_CHECKS_SINCE:
        measured[GPU_CLASS] = committed(form, GPU_CLASS, later)

    def rows(name: str) -> Mapping[str, Row]:
        saved = cache / f"{name}-{quote(form, safe=' ')}" if cache else None
        if name not in measured:
            measured[name] = json.loads(saved.read_text()) if saved and saved.exists() else probe.rows(benches()[name])
        if saved:
            saved.write_text(json.dumps(measured[name]))
        return measured[name]

    unchanged = quick and all(rows(name) == committed(form, name, later) for name in _WITNESSES)
    return {name: committed(form, name, later) if unchanged else rows(name) for name in benches()}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.probe", description=__doc__)
    parser.add_argument("--ops", nargs="+", default=[], metavar="OP", help="measure only these, and keep the rest")
    parser.add_argument("--quick", action="store_true", help="measure every class only where v73 or v68q has changed")
    parser.add_argument("--cache", type=Path, help="folder that lets an interrupted run resume")
    arguments, release = parser.parse_args(), version("onnxruntime-qnn")
    if unknown := set(arguments.ops) - {form.op_type for form in FORMS.values()}:
        parser.error(f"no probe for {', '.join(sorted(unknown))}")
    if arguments.cache:
        arguments.cache.mkdir(parents=True, exist_ok=True)
    wanted = arguments.ops
    path, is_newest = DATA / f"{release}.json", release == MEASURED_RUNTIME
    contents = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {"forms": {}}
    contents |= {"runtime": release, "onnxruntime": version("onnxruntime")}
    if not is_newest and ("without_builder" not in contents or not arguments.ops):
        contents["without_builder"] = missing_builders()
    if not is_newest and ("without_group" not in contents or not arguments.ops):
        contents["without_group"] = [op for op in missing_groups() if op not in contents["without_builder"]]
    for name, form in FORMS.items():
        if form.op_type not in contents.get("without_builder", ()) and (not wanted or form.op_type in wanted):
            print(name, file=sys.stderr, flush=True)
            newest = None if is_newest else {each: committed(name, each) for each in benches()}
            contents["forms"][name] = entry(measure(name, release, arguments.cache, quick=arguments.quick), newest)
    contents["forms"] = {name: lines for name, lines in contents["forms"].items() if lines or is_newest}
    path.write_text(render(contents), encoding="utf-8")
    cpu_kernels.write(is_newest=is_newest)
    if is_newest:
        subprocess.run([sys.executable, "-m", "tools.probe.ops_page"], check=True)  # afresh, as the table is cached
    return 0 if arguments.ops else defects.main([])


if __name__ == "__main__":
    sys.exit(main())
