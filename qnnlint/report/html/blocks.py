"""Tables, charts and lists of facts, as data. The page's script draws them without knowing what they are about."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from qnnlint.wording import percent

Tone = Literal["", "good", "note", "warning", "error", "qnn", "cpu", "copy", "time", "muted"]


@dataclass(frozen=True)
class Cell:
    text: str
    note: str = ""  # in small type beneath
    style: Literal["", "name", "figure", "node", "tensor"] = ""  # a node or a tensor leads to its place in the graph
    tone: Tone = ""
    bar: float | None = None  # from 0 to 1
    result: int | None = None  # the result that it leads to


def figure(text: str, note: str = "", tone: Tone = "") -> Cell:
    return Cell(text, note, "figure", tone)


def name(text: str, note: str = "") -> Cell:
    return Cell(text, note, "name")


def node(text: str, note: str = "") -> Cell:
    return Cell(text, note, "node")


def share(value: float, tone: Tone) -> Cell:
    """A percentage beside its bar."""
    return Cell(percent(value), tone=tone, bar=value)


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    kind: str = "table"


def table(title: str, columns: Sequence[str], rows: Iterable[Sequence[Cell | str]], caption: str = "") -> Table:
    """Leaves out the columns in which no row has anything."""
    cells = [[cell if isinstance(cell, Cell) else Cell(cell) for cell in row] for row in rows]
    used = [at for at in range(len(columns)) if any(row[at].text for row in cells)]
    return Table(title, [columns[at] for at in used], [[row[at] for at in used] for row in cells], caption)


@dataclass(frozen=True)
class Bar:
    label: Cell
    value: float
    text: str
    tone: Tone = "qnn"
    span: tuple[float, float] | None = None  # the range in which the true value is expected


@dataclass(frozen=True)
class Chart:
    """Bars from zero, on one scale. It ends at `top`, or at the largest value if that is more."""

    title: str
    rows: Sequence[Bar]
    caption: str = ""
    top: float = 0.0
    limit: tuple[float, str] | None = None  # a line across the bars, and what it stands for
    kind: str = "chart"


@dataclass(frozen=True)
class Facts:
    title: str
    rows: Sequence[tuple[str, str]]
    caption: str = ""
    kind: str = "facts"


Block = Table | Chart | Facts


@dataclass
class Section:
    """One tab of the page. Blocks without rows are left out."""

    title: str
    summary: str
    blocks: Sequence[Block] = field(default_factory=list)
    tone: Tone = ""

    def __post_init__(self) -> None:
        self.blocks = [block for block in self.blocks if block.rows]
