"""Holds qnnlint, and for the NPU the x86 compiler too, against Microsoft's results."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from qnnlint.qnn.catalogue import CHECKS
from qnnlint.target import GPU, HTP
from tools.winml import outcomes, results
from tools.winml.models import Case, rebuild
from tools.winml.results import RUNS, Result


def explained_by_age(wheel: Path, case: Case) -> bool:
    """Whether the provider of today differs from theirs on this case. qnnlint's prediction has no say in it.

    Either only today's has a builder for the op, or it settles the case before the GPU's driver is asked and with
    another outcome, or their GPU and NPU turned the case down alike while today's compiler does something else.
    """
    outcome, op_type = case.result.outcome, case.result.sheet.op_type
    if op_type in CHECKS and not results.had_a_builder(wheel, op_type):
        return True
    if (today := outcomes.measured(case, "gpu")) != RUNS:
        return today != outcome
    as_on_npu = outcome != RUNS and results.on_the_npu(wheel, case.result) == outcome
    return as_on_npu and outcomes.measured(case, "htp") != outcome


def score_gpu(wheel: Path, chosen: list[Result]) -> None:
    pairs, differences, old = Counter(), Counter(), Counter()
    for case in rebuild(wheel, chosen):
        pair = case.result.outcome, outcomes.predicted(case, GPU)
        if explained_by_age(wheel, case):
            old[case.result.sheet.op_type, *pair] += 1
            continue
        pairs[pair] += 1
        differences[case.result.sheet.op_type, *pair] += pair[0] != pair[1]
    print(f"{len(chosen)} cases, {pairs.total() + old.total()} rebuilt, {old.total()} explained by age")
    _print_agreement("Microsoft and qnnlint", pairs)
    _print_counts("Outcomes (Microsoft, qnnlint)", pairs)
    _print_counts("Differences", differences)
    _print_counts("Explained by age", old)


def score_npu(wheel: Path, chosen: list[Result]) -> None:
    triples, differences = Counter(), Counter()
    for case in rebuild(wheel, chosen):
        triple = case.result.outcome, outcomes.measured(case, "htp"), outcomes.predicted(case, HTP)
        triples[triple] += 1
        differences[case.result.sheet.op_type, *triple] += len(set(triple)) > 1
        if len(set(triple)) > 1:
            print(case.result.name, *triple, sep="\t", flush=True)
    print(f"{len(chosen)} cases, {triples.total()} rebuilt")
    _print_agreement("Microsoft and the compiler", Counter(triple[:2] for triple in triples.elements()))
    _print_agreement("The compiler and qnnlint", Counter(triple[1:] for triple in triples.elements()))
    _print_agreement("Microsoft and qnnlint", Counter(triple[::2] for triple in triples.elements()))
    _print_counts("Outcomes (Microsoft, compiler, qnnlint)", triples)
    _print_counts("Differences", differences)


def _print_agreement(title: str, pairs: Counter[tuple[str, str]]) -> None:
    def share(agreeing: Iterable[tuple[str, str]]) -> str:
        count = sum(pairs[pair] for pair in agreeing)
        return f"{count} of {pairs.total()} ({count / pairs.total():.1%})"

    exactly = share(pair for pair in pairs if pair[0] == pair[1])
    loosely = share(pair for pair in pairs if outcomes.UNKNOWN not in pair and (pair[0] == RUNS) == (pair[1] == RUNS))
    print(f"{title}: the same outcome in {exactly}; on whether it runs there, {loosely}")


def _print_counts(title: str, counts: Counter[tuple[str, ...]]) -> None:
    print(f"{title}:", *(f"{count:5} {', '.join(key)}" for key, count in (+counts).most_common()), sep="\n")
