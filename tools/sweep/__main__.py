"""python -m tools.sweep {blocks,graphs,one-op,pairs,sizes,FOLDER}[=COUNT]... --seed S

Draws generated models, runs those that lie wholly on HTP on the simulator and on the CPU
provider, and lists each one on which the result and the lint disagree: wrong with no warning, or right with one.
The simulator's verdicts are recorded, so a second run of a seed only lints.
A FOLDER holds .onnx files with static shapes, from any other generator.
"""

import argparse
from pathlib import Path

import onnx

from tools.oracle import ROOT
from tools.sweep.record import SUITES, models_in, trials
from tools.sweep.score import Score


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.sweep", description=__doc__)
    parser.add_argument("suites", nargs="+", metavar="SUITE[=COUNT]")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=300, help="models of each suite that has no count of its own")
    parser.add_argument("--soc", type=int, default=60)
    parser.add_argument("--ops", nargs="+", default=[], help="only these op types, blocks, steps or generator modules")
    parser.add_argument(
        "--record",
        type=Path,
        default=ROOT / "build" / "sweep",
        help="folder for the verdicts; empty it after a change to a generator",
    )
    parser.add_argument("--save", type=Path, help="folder for the models on which the lint disagrees")
    arguments = parser.parse_args()
    pairs = [given.partition("=")[::2] for given in arguments.suites]
    if not all((suite in SUITES or models_in(suite)) and (count or "0").isdigit() for suite, count in pairs):
        parser.error(f"a suite is one of {', '.join(SUITES)} or a folder of models, and a count is a whole number")
    arguments.suites = {
        suite: int(count or (arguments.count if suite in SUITES else len(models_in(suite)))) for suite, count in pairs
    }
    return arguments


def main() -> None:
    arguments = _arguments()
    score = Score(arguments.soc)
    for suite, count in arguments.suites.items():
        for trial in trials(arguments.record, suite, arguments.seed, count, soc=arguments.soc, ops=arguments.ops):
            if disagreement := score.add(trial):
                print(disagreement, flush=True)
                if arguments.save:
                    arguments.save.mkdir(parents=True, exist_ok=True)
                    onnx.save(trial.model, arguments.save / f"{trial.name}.onnx")
    print(score.summary())


if __name__ == "__main__":
    main()
