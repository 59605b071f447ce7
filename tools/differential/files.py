"""Models on disk, such as real exports."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tools.differential import whole_graph
from tools.differential.runner import Sample

MEASURES = whole_graph.MEASURES


def samples(paths: Sequence[Path], soc: int) -> Iterator[Sample]:
    for path in paths:
        yield Sample(path.stem, path.name, path, soc)
