"""python -m tools.equivalence build CORPUS REFERENCE [--count N] [--folders FOLDER...]
python -m tools.equivalence compare CORPUS REFERENCE [--every N] [--only lint|fix] [--match REGEX]

`build` writes generated models, and copies of the folders' models, into CORPUS. `compare` lints and fixes them with
this checkout and with the checkout REFERENCE, whose answers are kept in CORPUS, and lists the differences by kind.
The exit code is 1 when there are any. A key that only this checkout writes is listed, but is no difference.
"""

import argparse
import re
import sys
from pathlib import Path

from tools.equivalence import corpus, differences
from tools.equivalence.answers import answers, cached_answers

_MOST_FIXED_BYTES = 1 << 20
_MOST_CHARACTERS = 400


def _arguments() -> argparse.Namespace:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser("python -m tools.equivalence", description=__doc__, formatter_class=formatter)
    parser.add_argument("command", choices=["build", "compare"])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("reference", type=Path, help="the checkout to compare with")
    add = parser.add_argument_group("build").add_argument
    add("--seed", type=int, default=0)
    add("--count", type=int, default=3000, help="models to generate")
    add("--fix-count", type=int, default=400, help="models to fix as well")
    add("--folders", nargs="+", type=Path, default=[], help="further models, as .onnx or .onnx.gz")
    add = parser.add_argument_group("compare").add_argument
    add("--candidate", type=Path, default=Path(__file__).parents[2], help="default: this checkout")
    add("--every", type=int, default=1, metavar="N", help="run only one job in N")
    add("--only", choices=["lint", "fix"])
    add("--match", default="", metavar="REGEX", help="only jobs whose arguments or reference report match")
    add("--examples", type=int, default=1, metavar="N", help="of each kind of difference")
    return parser.parse_args()


def build(arguments: argparse.Namespace) -> int:
    corpus.build(arguments.corpus, arguments.seed, arguments.count, arguments.folders)
    jobs = corpus.load_jobs(arguments.corpus)
    reports = cached_answers(arguments.reference, arguments.corpus, jobs)
    jobs += corpus.fix_jobs(reports, arguments.fix_count, _MOST_FIXED_BYTES, arguments.corpus)
    corpus.save_jobs(arguments.corpus, jobs)
    return 0


def compare(arguments: argparse.Namespace) -> int:
    jobs = corpus.load_jobs(arguments.corpus)
    jobs = [job for job in jobs if arguments.only in (None, "fix" if "--fix" in job else "lint")][:: arguments.every]
    expected = cached_answers(arguments.reference, arguments.corpus, jobs)
    if arguments.match:
        expected = [(job, old) for job, old in expected if re.search(arguments.match, f"{' '.join(job)} {old}")]
    jobs = [job for job, _ in expected]
    new_keys: set[str] = set()
    kinds: dict[str, dict[str, differences.Difference]] = {}
    for (job, old), (_, new) in zip(expected, answers(arguments.candidate, arguments.corpus, jobs), strict=True):
        for difference in differences.between(old, new):
            if difference.is_new_key:
                new_keys.add(difference.kind)
            else:
                kinds.setdefault(difference.kind, {}).setdefault(" ".join(job), difference)
    for kind, found in sorted(kinds.items()):
        print(f"{kind}: {len(found):,}")
        for job, difference in list(found.items())[: arguments.examples]:
            print(f"  {job}")
            print(f"    - {str(difference.reference)[:_MOST_CHARACTERS]}")
            print(f"    + {str(difference.candidate)[:_MOST_CHARACTERS]}")
    if new_keys:
        print(f"new keys: {', '.join(sorted(new_keys))}")
    differing = {job for found in kinds.values() for job in found}
    fixed = sum("--fix" in job for job in jobs)
    models = len({job[0] for job in jobs})
    print(f"{len(jobs) - len(differing):,} of {len(jobs):,} runs agree ({models:,} models; {fixed:,} runs of --fix)")
    return int(bool(differing) or not jobs)


if __name__ == "__main__":
    given = _arguments()
    sys.exit(build(given) if given.command == "build" else compare(given))
