"""Pieces of the Markdown in which rules and defects are documented."""

from collections.abc import Iterable, Sequence


def sentence(summary: str) -> str:
    return f"{summary[:1].upper()}{summary[1:]}."


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (heading, *rows)]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]])
