"""Whether a bundle will fit, and what a token costs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qnnlint.report.bundle_lines import bundle_lines
from qnnlint.report.html.blocks import Bar, Block, Cell, Chart, Facts, Section, figure, name, table
from qnnlint.wording import byte_size, count, listing

if TYPE_CHECKING:
    from qnnlint.schemas.bundle import BundleReport

# The terminal's rows that the tables replace. Every other row is shown in the terminal's words.
_TABULATED = ("context", "each token")


def section(bundle: BundleReport, device: str) -> Section:
    contexts = [
        (name(it["file"]), listing(it["stages"]), figure(f"{it['graphs']:,}"), _weights(it["weight_bytes"]))
        for it in bundle["contexts"]
    ]
    per_token = [
        (figure(f"{it['partitions']:,}"), figure(byte_size(it["read_bytes"])), figure(byte_size(it["copied_bytes"])))
        for it in filter(None, [bundle["per_token"]])
    ]
    token = "A token reads the weights and the cache, and copies tensors into and out of each partition."
    blocks: list[Block] = [
        Facts("Summary", [row for row in bundle_lines(bundle, device) if row[0] not in _TABULATED]),
        Chart("Memory", list(_memory(bundle))),
        table("Each token", ("Partitions", "Read, at most", "Copied"), per_token, token),
        table("Context binaries", ("File", "Stages", "Graphs", "Weights"), contexts),
    ]
    stages = bundle["stages"]
    return Section("Bundle", f"A bundle of {count(len(stages), 'stage')}: {listing(stages, most=12)}.", blocks)


def _weights(size: int | None) -> Cell:
    return figure("cannot be read", tone="error") if size is None else figure(byte_size(size))


def _memory(bundle: BundleReport) -> Iterator[Bar]:
    if (weights := bundle["weight_bytes"]) is not None:
        yield Bar(Cell("Weights"), weights, byte_size(weights))
    if twice := bundle["duplicate_weight_bytes"]:
        yield Bar(Cell("Held twice", "part of the weights"), twice, byte_size(twice), "warning")
    if (cache := bundle["cache"]) is not None:
        label = Cell("Cache", f"at {count(cache['tokens'], 'token')}")
        yield Bar(label, cache["bytes"], byte_size(cache["bytes"]), "qnn" if cache["on_target"] else "cpu")
