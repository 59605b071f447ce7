"""A bundle's summary, as labelled lines."""

from qnnlint.schemas.bundle import BundleReport, CacheFigures
from qnnlint.wording import byte_size, count

_ZERO_COPY = {None: "", True: ", zero-copy", False: ", not zero-copy although shared memory is asked for"}


def bundle_lines(bundle: BundleReport, device: str) -> list[tuple[str, str]]:
    rows = []
    for context in bundle["contexts"]:
        size = context["weight_bytes"]
        figures = (
            "cannot be read" if size is None else f"{byte_size(size)} of weights in {count(context['graphs'], 'graph')}"
        )
        rows.append(("context", f"{context['file']}: {figures}"))
    if bundle["weight_bytes"] is not None:
        twice = bundle["duplicate_weight_bytes"]
        held_twice = f"; {byte_size(twice)} is held twice, for prefill and for decode" if twice else ""
        rows.append(("weights", f"{byte_size(bundle['weight_bytes'])} in all{held_twice}"))
    if bundle["cache"] is not None:
        rows.append(("cache", _cache(bundle["cache"], device)))
    if (token := bundle["per_token"]) is not None:
        moved = f"up to {byte_size(token['read_bytes'])} read, {byte_size(token['copied_bytes'])} copied"
        rows.append(("each token", f"{count(token['partitions'], 'partition')}, {moved}"))
    return rows


def _cache(cache: CacheFigures, device: str) -> str:
    reader = f"read by the {device if cache['on_target'] else 'CPU'}"
    return f"{byte_size(cache['bytes'])} at {count(cache['tokens'], 'token')}, {reader}{_ZERO_COPY[cache['zero_copy']]}"
