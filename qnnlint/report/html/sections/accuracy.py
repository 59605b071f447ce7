"""How right the outputs are, and which layers spoil them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from qnnlint.report.accuracy_lines import cosine_text, error_text
from qnnlint.report.html.blocks import Bar, Block, Cell, Chart, Facts, Section, figure, name, node, share, table
from qnnlint.wording import count, listing, percent

if TYPE_CHECKING:
    from qnnlint.schemas.accuracy import AccuracyReport, LayerError, LayerSearch, OutputAccuracy

_LEAST_SHARE = 0.005
_CLEAN_DB = 60
_COMPARISONS = {"backend": "{} against CPU", "quantisation": "CPU against original", "total": "{} against original"}


def section(accuracy: AccuracyReport, device: str) -> Section:
    ran, given, outputs = accuracy["samples"], accuracy["samples_given"], accuracy["outputs"]
    off = {output["name"] for output in outputs if output["fault"]}
    found = f"{count(len(off), 'output')} {'is' if len(off) == 1 else 'are'} off" if off else "No output is off"
    samples = (
        f"{ran:,} of {given:,} samples ran within --sample-seconds" if ran < given else f"{count(ran, 'sample')} ran"
    )
    summary = f"{found}; {samples}." if outputs else "No output was compared."
    fed_back = listing(f"{output} to {input_name}" for output, input_name in accuracy["state"].items())
    notes = [("fed back", fed_back)] * bool(fed_back) + [("note", note) for note in accuracy["notes"]]
    blocks = [
        *output_blocks(outputs, ran, device),
        *(block for search in accuracy["searches"] for block in _search(search, accuracy["layers"], device)),
        Facts("Notes", notes),
    ]
    return Section("Accuracy", summary, blocks, "warning" if off else "")


def output_blocks(outputs: Sequence[OutputAccuracy], samples: int, device: str) -> Iterator[Block]:
    outputs = sorted(outputs, key=lambda output: not output["fault"])
    columns = ("Output", "Verdict", "Cosine", "SQNR", "Largest error", "Agreement", "Worst sample")
    caption = "Each figure is the worst of the samples. " * (samples > 1)
    if any(output["worst"]["agreement"] is not None for output in outputs):
        caption += "Agreement is the share of decisions that stay the same."
    yield table("Outputs", columns, [_output(output, samples, device) for output in outputs], caption.strip())
    bars = [
        Bar(
            name(output["name"], _COMPARISONS[output["comparison"]].format(device)),
            max(ratio, 0.0),
            f"{ratio:.1f} dB",
            "warning" if output["fault"] else "qnn",
        )
        for output in outputs
        if (ratio := output["worst"]["sqnr_db"]) is not None
    ]
    caption = "SQNR on the worst sample. Longer is better: 20 dB is an error of 10%, and 40 dB one of 1%."
    yield Chart("Signal against error", bars, caption, top=_CLEAN_DB)


def _output(output: OutputAccuracy, samples: int, device: str) -> Sequence[Cell]:
    def measure(worst: float | None, median: float | None, show: Callable[[float], str]) -> Cell:
        beneath = f"median {show(median)}" if median is not None and samples > 1 else ""
        return figure("") if worst is None else figure(show(worst), beneath)

    worst, median, changed = output["worst"], output["median"], output["changed_samples"]
    decisions = f"a decision changes on {count(changed, 'sample')}" if changed else ""
    off = f"off on {output['faulty_samples']:,} of {samples:,}" if samples > 1 else "off"
    unmeasured = output["fault"] if all(value is None for value in worst.values()) else ""
    return (
        Cell(output["name"], _COMPARISONS[output["comparison"]].format(device), "tensor"),
        Cell(off, unmeasured or decisions, tone="warning")
        if output["fault"]
        else Cell("close", decisions, tone="good"),
        measure(worst["cosine"], median["cosine"], cosine_text),
        measure(worst["sqnr_db"], median["sqnr_db"], "{:.1f} dB".format),
        measure(worst["max_error"], median["max_error"], "{:.3g}".format),
        measure(worst["agreement"], median["agreement"], percent),
        name(output["worst_sample"] if samples > 1 else ""),
    )


def _search(search: LayerSearch, layers: Sequence[LayerError], device: str) -> Iterator[Block]:
    is_backend = search["comparison"] == "backend"
    title = f"Layers that lose accuracy {f'on the {device}' if is_backend else 'to quantisation'}"
    rows = [
        (
            node(layer["node"]),
            layer["op_type"],
            share(layer["share"], "warning" if layer["at_fault"] else "muted"),
            layer["source"] if layer["at_fault"] else "backend, within rounding",
            figure("" if layer["own_error"] is None else error_text(layer["own_error"])),
            figure(error_text(layer["output_error"])),
        )
        for layer in layers
        if (layer["source"] == "backend") == is_backend and layer["share"] >= _LEAST_SHARE
    ]
    verdict = {
        "named": "The most harmful come first.",
        "spread": "The error is spread over many layers.",
        "not-found": f"No layer was found to blame: {search['reason']}.",
    }[search["verdict"]]
    if not rows:
        yield Facts(title, [("result", verdict)])
    columns = ("Layer", "Op type", "Share of the error", "Source", "Error in its own values", "Error in the output")
    yield table(title, columns, rows, f"{verdict} Measured on {search['sample']}.")
    shares = sorted(search["shares"].items(), key=lambda pair: -pair[1])
    if len(shares) > 1:
        bars = [Bar(Cell(source), part, percent(part), "warning") for source, part in shares]
        yield Chart("Sources of the error", bars, top=1)
