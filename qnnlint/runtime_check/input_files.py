"""The user's own inputs: .npz and .npy files, folders of them, and ONNX test data."""

from __future__ import annotations

import contextlib
import itertools
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from qnnlint.errors import QnnlintError
from qnnlint.wording import count, did_you_mean, listing

if TYPE_CHECKING:
    from qnnlint.model.graph import Array, Graph, Tensor

Key = str | int  # an input's name or position
_SUFFIXES = (".npy", ".npz", ".pb")
_RESULT = r"output_[0-9]+\.pb"  # lies beside the inputs in ONNX test data
_UNREADABLE = (ValueError, TypeError, KeyError, EOFError, MemoryError, DecodeError, zipfile.BadZipFile, zlib.error)
_CONVERTIBLE = {"f": "fiub", "i": "iub", "u": "iub", "b": "iub"}  # numpy's kinds: to, from


class Given(NamedTuple):
    """One sample, or the part of it that one source holds."""

    name: str
    feeds: dict[str, Array]
    sources: dict[str, str]  # by input, as the user typed them


def read_samples(graph: Graph, sources: Iterable[str | Path]) -> Iterator[Given]:
    """The samples in order. A source of one sample, such as a sample rate, goes with each of the others'."""
    single: list[Given] = []
    several: dict[str, Iterator[Given]] = {}
    for source in map(str, sources):
        samples = _read(graph, source)
        first = list(itertools.islice(samples, 2))
        if len(first) == 1 or source in several:
            single += first
        else:
            several[source] = itertools.chain(first, samples)
    if single and not several:
        yield _joined(graph, single)
    for number, parts in enumerate(itertools.zip_longest(*several.values())):
        if None in parts:
            short, long = (
                next(s for s, p in zip(several, parts, strict=True) if bool(p) == on) for on in (False, True)
            )
            raise QnnlintError(f"--inputs {short}: it holds {count(number, 'sample')}, and {long} holds more")
        yield _joined(graph, [*parts, *single])


def symbolic_sizes(graph: Graph, feeds: Mapping[str, Array]) -> dict[str, int]:
    """What these values make of the inputs' symbolic dimensions."""
    sizes: dict[str, int] = {}
    for tensor in graph.inputs:
        if tensor.name in feeds:
            _check_shape(tensor, feeds[tensor.name], sizes)
    return sizes


def _joined(graph: Graph, parts: list[Given]) -> Given:
    whole = Given(parts[0].name, {}, {})
    for part in parts:
        for name, source in part.sources.items():
            if name in whole.sources:
                raise QnnlintError(f"--inputs {source}: the input '{name}' is already given by {whole.sources[name]}")
        whole.feeds.update(part.feeds)
        whole.sources.update(part.sources)
        with _blaming(part.name):
            symbolic_sizes(graph, whole.feeds)
    return whole


@contextlib.contextmanager
def _blaming(place: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise QnnlintError(f"--inputs {place}: {(error.strerror or str(error)).lower()}") from error
    except QnnlintError as error:
        raise QnnlintError(f"--inputs {place}: {error}") from error
    except _UNREADABLE as error:
        raise QnnlintError(f"--inputs {place}: not a readable .npz, .npy or .pb file of plain arrays") from error


def _read(graph: Graph, source: str) -> Iterator[Given]:
    name, path = "", Path(source)
    with _blaming(source):
        if "=" in source and not path.exists():
            name, _, rest = source.partition("=")
            path = Path(rest)
        places = _places(graph, path, named=bool(name))
    removed = _removed_inputs(graph)
    for place, files in places.items():
        with _blaming(place):
            named = (pair for file in files for pair in _arrays(graph, file, name) if pair[0] not in removed)
            arrays = [(_input(graph, key), array) for key, array in named]
            stacks = {tensor: _unstacked(tensor, array) for tensor, array in arrays}
            length = max(map(len, stacks.values()), default=1)
            if len(stacks) < len(arrays):
                raise QnnlintError("it gives one input twice")
            if any(len(stack) not in (1, length) for stack in stacks.values()):
                held = (f"{count(len(stack), 'sample')} of '{tensor.name}'" for tensor, stack in stacks.items())
                raise QnnlintError(f"it holds {listing(held)}")
            for number in range(length):
                feeds = {x.name: _converted(x, stack[number % len(stack)]) for x, stack in stacks.items()}
                yield Given(f"{place}[{number}]" if length > 1 else str(place), feeds, dict.fromkeys(feeds, source))


def _removed_inputs(graph: Graph) -> set[str]:
    """Samples that were made for the whole model may still hold the inputs that `--const` or `--cut-at` removes."""
    return set(graph.info.interface_edits.removed_inputs) - {tensor.name for tensor in graph.inputs}


def _entries(folder: Path) -> list[Path]:
    """Files of arrays, and folders, with `2` before `10`. Hidden files, such as macOS's `._x.npy`, are no samples."""
    found = [path for path in folder.iterdir() if path.suffix.lower() in _SUFFIXES or path.is_dir()]
    return sorted(
        (path for path in found if not path.name.startswith((".", "__")) and not re.fullmatch(_RESULT, path.name)),
        key=lambda path: [int(part) if n % 2 else part for n, part in enumerate(re.split(r"([0-9]+)", path.name))],
    )


def _places(graph: Graph, path: Path, *, named: bool) -> dict[Path, list[Path]]:
    """The files to read together, under the name of what holds them."""
    if not path.is_dir():
        return {path: [path]}
    entries = _entries(path)
    files = [entry for entry in entries if not entry.is_dir()]
    names = {tensor.name for tensor in graph.inputs} | _removed_inputs(graph)
    if tensors := [file for file in files if re.fullmatch(r"input_[0-9]+\.pb", file.name)]:
        return {path: tensors}
    files = [file for file in files if file.suffix.lower() != ".pb"]
    if files and not named and len(names) > 1 and any(file.stem in names for file in files):
        return {path: files}
    places = {file: [file] for file in files}
    for folder in (entry for entry in entries if entry.is_dir() and not files):
        if any(not inner.is_dir() for inner in _entries(folder)):
            places |= _places(graph, folder, named=named)
    if not places:
        raise QnnlintError("the folder holds no .npy, .npz or input_0.pb file, and no folder that does")
    return places


def _arrays(graph: Graph, path: Path, name: str) -> Iterator[tuple[Key, Array]]:
    names = {tensor.name for tensor in graph.inputs} | _removed_inputs(graph)
    with path.open("rb") as file:
        own, loaded = _tensor_file(path) if path.suffix == ".pb" else ("", np.load(file, allow_pickle=False))
        if isinstance(loaded, np.ndarray):
            numbered = path.suffix == ".pb" and re.fullmatch(r"input_([0-9]+)", path.stem)
            by_file = int(numbered[1]) if numbered and len(names) > 1 else 0 if len(names) == 1 else path.stem
            if len(graph.inputs) == 1 and by_file not in names and not numbered:
                by_file = 0
            yield name or (own if own in names else by_file), loaded
            return
        if not loaded.files:
            raise QnnlintError("it holds no array")
        for key in loaded.files:
            unnamed = key not in names and re.fullmatch(r"arr_([0-9]+)", key)
            yield name or (int(unnamed[1]) if unnamed else key), np.asarray(loaded[key])


def _unstacked(tensor: Tensor, array: Array) -> Sequence[Array]:
    """Samples may be stacked along a new axis or along a fixed batch, and one sample may lack a batch of 1."""
    if tensor.shape is None:
        return [array]
    batch, rank = next(iter(tensor.shape), None), len(tensor.shape)
    samples: Sequence[Array] = [array]
    if array.ndim == rank + 1 and len(array):
        samples = [np.asarray(sample) for sample in array]
    elif array.ndim == rank and isinstance(batch, int) and 0 < batch < len(array) and not len(array) % batch:
        samples = np.split(array, len(array) // batch)
    elif array.ndim == rank - 1 and (batch == 1 or not isinstance(batch, int)):
        samples = [array[None]]
    # If that does not fit either, the complaint is about the shape that the user knows.
    return samples if _fits(tensor, samples[0], {}) else [array]


def _tensor_file(path: Path) -> tuple[str, Array]:
    proto = onnx.TensorProto.FromString(path.read_bytes())
    if proto.data_location == onnx.TensorProto.EXTERNAL:
        raise QnnlintError(f"{path.name} keeps its values in another file")
    return proto.name, onnx.numpy_helper.to_array(proto)


def _input(graph: Graph, key: Key) -> Tensor:
    for position, tensor in enumerate(graph.inputs):
        if key in (position, tensor.name):
            return tensor
    names = [tensor.name for tensor in graph.inputs]
    raise QnnlintError(
        f"the model has no input {key!r} (it has {listing(names) or 'none'}){did_you_mean(str(key), names)}"
    )


def _fits(tensor: Tensor, array: Array, sizes: dict[str, int]) -> bool:
    pairs = zip(tensor.shape or (), array.shape, strict=False)
    wanted = [(sizes.setdefault(dim, size) if isinstance(dim, str) else dim, size) for dim, size in pairs]
    return tensor.rank in (None, array.ndim) and all(dim in (None, size) for dim, size in wanted)


def _check_shape(tensor: Tensor, array: Array, sizes: dict[str, int]) -> None:
    if not _fits(tensor, array, sizes):
        raise QnnlintError(
            f"the input '{tensor.name}' is {tensor.describe()}, and the values' shape is {list(array.shape)}"
        )


def _converted(tensor: Tensor, array: Array) -> Array:
    """numpy's own defaults are float64 and int64, so a type is narrowed where no more than rounding is lost."""
    if tensor.dtype == "string" and array.dtype.kind in "OSU":
        return array.astype(str)
    if tensor.container == "tensor" and tensor.dtype in np.sctypeDict:
        wanted = np.dtype(tensor.dtype)
        if array.dtype.kind in _CONVERTIBLE.get(wanted.kind, ""):
            with np.errstate(over="ignore"):
                converted = array.astype(wanted)
            same = np.isfinite(converted) == np.isfinite(array) if wanted.kind == "f" else converted == array
            if np.all(same):
                return converted
    raise QnnlintError(f"the input '{tensor.name}' is {tensor.dtype}, which cannot hold these {array.dtype} values")
