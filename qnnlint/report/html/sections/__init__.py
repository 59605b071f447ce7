"""The tabs beside the graph: one module for each optional part of a result."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qnnlint.finding import Result
from qnnlint.report.html.blocks import Section, name, table
from qnnlint.report.html.sections import accuracy, bundle, comparison, estimate, fixes, memory, runtime
from qnnlint.wording import count

if TYPE_CHECKING:
    from qnnlint.schemas.bundle import BundleReport


def sections(result: Result, own_bundle: BundleReport | None) -> Iterator[Section]:
    """`own_bundle` is the bundle that the result is the config or a stage of."""
    device = result.target.device
    if own_bundle is not None:
        yield bundle.section(own_bundle, device)
    if result.fixes is not None:
        yield fixes.section(result.fixes, result)
    if result.comparison is not None:
        yield comparison.section(result.comparison, result)
    if result.runtime is not None:
        yield runtime.section(result.runtime, device)
    if result.accuracy is not None:
        is_simulated = result.runtime is not None and result.runtime["device"] == "simulator"
        yield accuracy.section(result.accuracy, "simulator" if is_simulated else device)
    if result.estimate is not None:
        yield estimate.section(result.estimate)
    if result.memory is not None:
        yield memory.section(result.memory, device)
    if result.stale_baseline:
        rows = [(name(entry.rule), entry.message) for entry in result.stale_baseline]
        summary = f"The baseline has {count(len(rows), 'entry', 'entries')} that no finding matches any more."
        yield Section("Baseline", summary, [table("Stale entries", ("Rule", "Message"), rows)])
