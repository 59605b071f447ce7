"""What `--fix` did."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qnnlint.report.fix_lines import difference_text, fix_lines
from qnnlint.report.html.blocks import Cell, Facts, Section, name, table
from qnnlint.report.html.sections.accuracy import output_blocks
from qnnlint.report.html.sections.comparison import placement_change
from qnnlint.report.html.sections.estimate import change_blocks
from qnnlint.wording import count, listing

if TYPE_CHECKING:
    from qnnlint.finding import Result
    from qnnlint.schemas.fixes import AppliedFix, FixEntry, FixReport

# The terminal's rows that the tables replace. Every other row is shown in the terminal's words.
_TABULATED = ("fixed", "fixed (unsafe)", "interface", "rolled back", "not applied", "before", "after")


def section(fixes: FixReport, result: Result) -> Section:
    estimate, device = result.estimate, result.target.device
    applied = [(*_entry(fix), _effect(fix)) for fix in fixes["applied"]]
    rolled_back = [(*_entry(fix), fix["reason"]) for fix in fixes["rolled_back"]]
    interface = [(name(end["name"]), name(end["before"]), name(end["after"])) for end in fixes["interface"]]
    before, after = fixes["before"], fixes["after"]
    target = fixes["verified"]["target"] if fixes["verified"] else None
    columns = ("Fix", "Safety")
    blocks = [
        *(placement_change(before, after, result) if before and after and applied else ()),
        *(change_blocks(estimate) if estimate else ()),
        table("Applied", (*columns, "Against the original"), applied),
        table("Rolled back", (*columns, "Why"), rolled_back),
        table("Not applied", columns, map(_entry, fixes["withheld"]), "These need --unsafe-fixes."),
        table("Changed inputs and outputs", ("Name", "Before", "After"), interface),
        Facts("The new model", [row for row in fix_lines(fixes, most_outputs=0) if row[0] not in _TABULATED]),
        *(output_blocks(target["outputs"], target["samples"], target["device"] or device) if target else ()),
    ]
    done = f"{count(len(applied), 'fix', 'fixes')} applied" if applied else "No fix was applied"
    summary = f"{done} to {fixes['original']}. The findings and the graph are those of {fixes['output']}."
    is_doubtful = rolled_back or (target and (target["fault"] or target["loss"]))
    return Section("Fixes", summary, blocks, "warning" if is_doubtful else "")


def _entry(fix: FixEntry) -> tuple[Cell, Cell]:
    nodes = fix["nodes"]
    return (
        Cell(fix["description"], f"for {fix['rule']}" + (f", at {listing(nodes, most=1)}" if nodes else "")),
        Cell(fix["safety"], tone="good" if fix["safety"] == "safe" else "warning"),
    )


def _effect(fix: AppliedFix) -> str:
    return difference_text(fix["error"]) if fix["safety"] == "unsafe" and fix["error"] else ""
