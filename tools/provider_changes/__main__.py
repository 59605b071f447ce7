"""python -m tools.provider_changes [FAMILY...] --count N

Runs variations of each fusion, fold and dropped op on the simulator and on the CPU provider, with the release of
onnxruntime-qnn that is installed. Lists those on which the result and the lint disagree, and for each detail the share
of wrong results, which shows where a defect's boundary lies.

The families follow the provider's source, tests and pull requests. The compiler has no public source, so its fusions
are searched by putting each simple op next to every other. To add a family, write a function in `families/` that builds
the pattern, and list the values of its details in `@vary`.
"""

import argparse
import importlib
import pkgutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

import qnnlint
from qnnlint.config.settings import Settings
from qnnlint.fix import fix_file
from qnnlint.target import make_target
from tools.fix_rate import run_forked
from tools.provider_changes import families
from tools.provider_changes.builder import Builder
from tools.provider_changes.family import FAMILIES, Family
from tools.provider_changes.measuring import RELEASE, Measurer

WRONG = 0.05
_SLIGHT = 0.02  # between this and WRONG, neither silence nor a warning is held against the lint
# These do not say that the simulator and the CPU differ.
_OTHER_RULES = ("unlike-ranges", "unmeasured-runtime", "unsupported-op")
_INVALID = (
    ort_errors.Fail,
    ort_errors.InvalidArgument,
    ort_errors.InvalidGraph,
    ort_errors.NotImplemented,
    ort_errors.RuntimeException,
)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.provider_changes", description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=f"any of {', '.join(FAMILIES)}; by default all")
    parser.add_argument("--count", type=int, default=100, help="the most variations of each family")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--soc", type=int, default=60)
    parser.add_argument("--show", type=int, default=10, help="the most disagreements to list for each family")
    parser.add_argument("--fix", action="store_true", help="also fix what is reported, and run the result")
    parser.add_argument("--cache", type=Path, help="a file that keeps the simulator's answers between runs")
    parser.add_argument("--save", type=Path, help="a folder for the models on which the lint disagrees")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.families if name not in FAMILIES]:
        parser.error(f"no such family: {', '.join(unknown)}")
    return arguments


def _cases(family: Family, count: int, seed: int) -> Iterator[tuple[dict[str, Any], Builder]]:
    for details in family.choices(count, seed):
        try:
            yield details, family.case(**details)
        except _INVALID:  # some combinations are no valid ONNX, or have no CPU kernel to compare with
            continue


def judge(measurer: Measurer, case: Builder, *, fix: bool = False) -> tuple[str, str]:
    """The case's class, and what to show of it."""
    error = measurer.error(case)
    if error in ("fallback", "no reference"):
        return "not compared", ""
    loud = _loud_rules(case.model(), measurer.soc)
    if fix and loud and (isinstance(error, str) or error > WRONG):
        return _judge_fix(measurer, case)
    if isinstance(error, str):
        return "fails, reported" if loud else "fails, MISSED", error
    if error > WRONG:
        return "wrong, reported" if loud else "wrong, MISSED", f"{error:.2g}"
    return "right, FALSE ALARM" if loud and error < _SLIGHT else "right", loud


def _judge_fix(measurer: Measurer, case: Builder) -> tuple[str, str]:
    target = make_target(soc=measurer.soc, runtime=RELEASE)
    with tempfile.TemporaryDirectory() as folder:
        original, fixed = Path(folder, "case.onnx"), Path(folder, "fixed.onnx")
        onnx.save(case.model(), original)
        fix_file(original, fixed, target, Settings(), unsafe=True, run=run_forked)
        model = onnx.load(fixed) if fixed.exists() else None
    if model is None or _loud_rules(model, measurer.soc):
        return "reported, not fixed", ""
    error = measurer.error(case, model)
    is_right = error == "fallback" or (not isinstance(error, str) and error <= WRONG)
    return "reported, fixed" if is_right else "reported, FIX MISSED", f"{error:.4}"


def _loud_rules(model: onnx.ModelProto, soc: int) -> str:
    findings = qnnlint.lint(model, soc=soc, runtime_version=RELEASE).findings
    return " ".join(sorted({each.rule for each in findings if each.severity != "note"}.difference(_OTHER_RULES)))


def _search(name: str, measurer: Measurer, arguments: argparse.Namespace) -> Counter[str]:
    classes: Counter[str] = Counter()
    missed: dict[str, dict[Any, list[bool]]] = defaultdict(lambda: defaultdict(list))
    lines = []
    for number, (details, case) in enumerate(_cases(FAMILIES[name], arguments.count, arguments.seed)):
        verdict, remark = judge(measurer, case, fix=arguments.fix)
        classes[verdict] += 1
        for detail, value in details.items() if verdict != "not compared" else ():
            missed[detail][value].append(verdict.endswith("MISSED"))
        if verdict.endswith(("MISSED", "ALARM")):
            lines.append(f"  {verdict} ({remark}): {' '.join(f'{key}={value}' for key, value in details.items())}")
            if arguments.save:
                arguments.save.mkdir(parents=True, exist_ok=True)
                onnx.save(case.model(), arguments.save / f"{name}_{number}.onnx")
    print(f"{name}: {_tally(classes)}", *lines[:: len(lines) // (arguments.show + 1) + 1], sep="\n")
    for detail, values in missed.items() if len(lines) > arguments.show else ():
        shares = [f"{value} {sum(each)}/{len(each)}" for value, each in values.items() if any(each)]
        if 0 < len(shares) < len(values):
            print(f"    missed only with {detail}: {', '.join(shares)}", flush=True)
    return classes


def _tally(classes: Counter[str]) -> str:
    return "; ".join(f"{number:,} {verdict}" for verdict, number in classes.most_common())


def declare_families() -> None:
    for module in pkgutil.iter_modules(families.__path__):
        importlib.import_module(f"{families.__name__}.{module.name}")


def main() -> None:
    declare_families()
    arguments = _arguments()
    measurer = Measurer(arguments.soc, arguments.cache)
    total = sum((_search(name, measurer, arguments) for name in arguments.families or FAMILIES), Counter())
    measurer.close()
    print(f"onnxruntime-qnn {RELEASE}: {_tally(total)}")


if __name__ == "__main__":
    main()
