"""The table of all the results of a run, from which one is chosen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from urllib.parse import urlencode

from qnnlint.finding import Result
from qnnlint.report import Report, phrases
from qnnlint.report.estimate_lines import estimate_in_brief
from qnnlint.report.html.blocks import Cell, Table, Tone, figure, name, table
from qnnlint.report.html.status import result_statuses
from qnnlint.report.html.tiles import is_cut_up, obstacle, share_text
from qnnlint.target import Target
from qnnlint.wording import count, printable


def chip_cell(target: Target) -> Cell:
    """The name that the chip is sold under, above its part number."""
    chip = target.chip
    if target.is_gpu and target.soc_assumed:
        return Cell("Adreno GPU")
    product = f"Snapdragon {chip.product}" if chip.product else chip.part
    beneath = (chip.part if chip.product else "", "assumed" * target.soc_assumed)
    return Cell(product + " GPU" * target.is_gpu, ", ".join(filter(None, beneath)))


def in_one_line(chip: Cell) -> str:
    return f"{chip.text} ({chip.note})" if chip.note else chip.text


def addresses(results: Sequence[Result]) -> Iterator[str]:
    """Each result's part of the URL. It names the result, so that a link also fits the next run's report."""
    seen = Counter[str]()
    for result in results:
        target = result.target
        address = urlencode({"model": printable(result.path), "target": target.name, "soc": target.chip.part}, safe="/")
        seen[address] += 1
        yield address + (f"&repeat={seen[address]}" if seen[address] > 1 else "")


def overview(report: Report) -> Table:
    results, statuses = report.results, result_statuses(report)
    models = list(dict.fromkeys(result.path for result in results))
    chips = list(dict.fromkeys(chip_cell(result.target) for result in results))
    numbers = {(result.path, chip_cell(result.target)): number for number, result in enumerate(results)}
    devices = " or ".join(dict.fromkeys(result.target.device for result in results))
    failed = sum(tone != "good" for _, tone in statuses)
    title = f"{count(len(results), 'result')}, {f'{failed:,} did not pass' if failed else 'all passed'}"
    if len(models) > 1 and len(models) < len(results) == len(numbers):
        rows = [
            [name(path), *(_matrix_cell(results, statuses, numbers.get((path, chip))) for chip in chips)]
            for path in models
        ]
        caption = f"Each cell gives the share of the compute on the {devices}, the partitions, and what was found."
        notes = "".join(cell.note for row in rows for cell in row)
        caption += " ~ marks a rough share." * ("~" in notes) + " ? marks ops of unknown support." * ("?" in notes)
        return table(title, ["Model", *map(in_one_line, chips)], rows, caption)
    by_chip = len(models) == 1
    columns = ("Chip" if by_chip else "Model", "Chip", "Result", f"Compute on the {devices}", "Partitions")
    rows = [
        [
            replace(chip_cell(result.target) if by_chip else name(result.path), result=number),
            Cell("") if by_chip or len(chips) == 1 else chip_cell(result.target),
            Cell(word, tone=tone),
            *_figures(result),
        ]
        for number, (result, (word, tone)) in enumerate(zip(results, statuses, strict=True))
    ]
    return table(title, (*columns, "Nodes on the CPU", "Estimate", "Findings"), rows)


def _matrix_cell(results: Sequence[Result], statuses: Sequence[tuple[str, Tone]], number: int | None) -> Cell:
    if number is None:
        return Cell("not linted", tone="muted")
    word, tone = statuses[number]
    return Cell(word, obstacle(results[number]) or phrases.cell(results[number]), tone=tone, result=number)


def _figures(result: Result) -> Iterator[Cell]:
    placement = result.placement
    if placement is None or obstacle(result):
        yield from (Cell(obstacle(result) or phrases.outcome(result)), figure(""), figure(""))
    else:
        doubt = f"with {count(len(placement.unknown_nodes), 'node')} of unknown support" * bool(placement.unknown_nodes)
        doubt = doubt or "unverified" * (result.target.is_gpu and result.runtime is None)
        yield Cell(share_text(placement), doubt, tone="qnn", bar=placement.compute_share)
        yield figure(f"{placement.partitions:,}", tone="warning" if is_cut_up(placement) else "")
        yield figure(f"{len(placement.cpu_nodes):,}")
    yield figure(estimate_in_brief(result.estimate) if result.estimate else "")
    yield Cell(phrases.tally(result.findings) or ("" if result.errors else "none"))
