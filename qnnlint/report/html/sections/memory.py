"""How much memory the model needs on the target."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qnnlint.report.html.blocks import Bar, Cell, Chart, Section, Tone, node
from qnnlint.wording import byte_size

if TYPE_CHECKING:
    from qnnlint.analysis.memory import Memory

_TILES = (
    "The compiler cuts what does not fit into tiles, or spills it to main memory. --estimate says how much it spills."
)


def section(memory: Memory, device: str) -> Section:
    parts: list[tuple[str, int | None, Tone, str]] = [
        (f"Weights on the {device}", memory.weight_bytes, "qnn", f"as the {device} stores them"),
        ("Weights on the CPU", memory.cpu_weight_bytes, "cpu", "of the nodes that stay there"),
        ("Peak of activations", memory.peak_activation_bytes, "qnn", f"the most that is live on the {device} at once"),
        ("Inputs", memory.input_bytes, "muted", "for one run"),
        ("Outputs", memory.output_bytes, "muted", "of one run"),
    ]
    bars = [
        Bar(Cell(label, meaning), size or 0, "not known" if size is None else byte_size(size), tone)
        for label, size, tone, meaning in parts
        if size != 0
    ]
    summary = f"The model needs {'at least' if any(size is None for _, size, _, _ in parts) else 'about'}"
    return Section(
        "Memory", f"{summary} {byte_size(memory.total_bytes)}.", [Chart("What needs memory", bars), _fit(memory)]
    )


def _fit(memory: Memory) -> Chart:
    peak, vtcm = memory.peak_activation_bytes, memory.vtcm_bytes
    title = "Activations against VTCM, the NPU's fast memory"
    if not peak or vtcm is None:
        return Chart(title, [])
    label = node(memory.peak_node, "where the peak is reached") if memory.peak_node else Cell("Peak")
    bar = Bar(label, peak, byte_size(peak), "warning" if peak > vtcm else "qnn")
    return Chart(title, [bar], _TILES if peak > vtcm else "", limit=(vtcm, f"VTCM, {byte_size(vtcm)}"))
