"""python -m tools.differential {one-op,graphs,conformance,patterns} --seed S --count N
python -m tools.differential files MODEL... [--soc N]

Each generated suite is a module with `samples(seed, count, ops)` and `MEASURES`. The exit code is 1 when a
measure agrees on less than `--least` per cent.
"""

import argparse
import importlib
import sys
import textwrap
from collections import Counter
from pathlib import Path

import onnx

from tools.differential.runner import Comparison, compare_all, signature

_MOST_LINES = 12


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.differential", description=__doc__)
    parser.add_argument("suite", choices=["one-op", "graphs", "conformance", "patterns", "files"])
    parser.add_argument("models", nargs="*", type=Path, help="for the files suite")
    parser.add_argument("--soc", type=int, default=60, help="for the files suite")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--ops", nargs="+", default=[], help="only these op types, or generator modules")
    parser.add_argument("--session-option", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--cache", type=Path, help="folder that keeps the compiler's verdicts between runs")
    parser.add_argument("--save", type=Path, help="folder for the models on which the two disagree")
    parser.add_argument("--least", type=float, default=0, metavar="PERCENT", help="agreement that the run must reach")
    return parser.parse_args()


def _print_disagreement(comparison: Comparison) -> None:
    sample = comparison.sample
    differences = [f"{name}: predicted {ours}, real {real}" for name, (ours, real) in comparison.differences.items()]
    print(f"  {sample.name} on soc {sample.soc}: {differences[0]}")
    lines = [*signature(sample.model).splitlines()[:_MOST_LINES], comparison.explanation]
    print(textwrap.indent("\n".join(lines).rstrip(), "      "))


def main() -> int:
    arguments = _arguments()
    suite = importlib.import_module(f"tools.differential.{arguments.suite.replace('-', '_')}")
    if arguments.suite == "files":
        samples = suite.samples(arguments.models, arguments.soc)
    else:
        samples = suite.samples(arguments.seed, arguments.count, arguments.ops)
    if session_options := dict(pair.split("=", 1) for pair in arguments.session_option):
        samples = (sample._replace(session_options=session_options) for sample in samples)
    outcomes: Counter[str] = Counter()
    measured: Counter[str] = Counter()
    wrong: Counter[str] = Counter()
    groups: dict[str, list[Comparison]] = {}
    for comparison in compare_all(samples, suite.MEASURES, jobs=arguments.jobs, cache=arguments.cache):
        outcomes[comparison.real_outcome] += 1
        measured.update(list(comparison.answers))
        wrong.update(list(comparison.differences))
        if comparison.differences:
            groups.setdefault(comparison.sample.group, []).append(comparison)
            if arguments.save and arguments.suite != "files":
                arguments.save.mkdir(parents=True, exist_ok=True)
                sample = comparison.sample
                onnx.save(sample.model, arguments.save / f"{sample.name}-soc{sample.soc}.onnx")
    for group, comparisons in sorted(groups.items()):
        print(f"{group}: {len(comparisons)}")
        for comparison in comparisons:
            _print_disagreement(comparison)
    print(f"{outcomes.total():,} models; real outcomes: {', '.join(f'{n:,} {o}' for o, n in outcomes.most_common())}")
    shares = {name: 100 * (total - wrong[name]) / total for name, total in measured.items()}
    for name, total in measured.items():
        print(f"{name}: {total - wrong[name]:,} of {total:,} agree ({shares[name]:.2f}%)")
    return int(any(share < arguments.least for share in shares.values()))


if __name__ == "__main__":
    sys.exit(main())
