"""The user's own inputs: .npz, .npy and ONNX test data folders."""

from __future__ import annotations

import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from qnnlint.errors import QnnlintError
from qnnlint.wording import did_you_mean, listing

if TYPE_CHECKING:
    from qnnlint.model.graph import Array, Graph, Tensor

Key = str | int  # an input's name or position
_UNREADABLE = (ValueError, TypeError, KeyError, EOFError, MemoryError, DecodeError, zipfile.BadZipFile, zlib.error)
_CONVERTIBLE = {"f": "fiub", "i": "iub", "u": "iub", "b": "iub"}  # numpy's kinds: to, from


def read_inputs(graph: Graph, sources: tuple[str | Path, ...], sizes: dict[str, int]) -> dict[str, tuple[Array, str]]:
    """The values and the source of each input that is given. `sizes` gains the symbolic dimensions that they fix."""
    given: dict[str, tuple[Array, str]] = {}
    for source in map(str, sources):
        try:
            for key, array in _arrays(graph, source):
                tensor = _input(graph, key)
                if tensor.name in given:
                    raise QnnlintError(f"the input '{tensor.name}' is already given by {given[tensor.name][1]}")
                _check_shape(tensor, array, sizes)
                given[tensor.name] = _converted(tensor, array), source
        except OSError as error:
            raise QnnlintError(f"--inputs {source}: {(error.strerror or str(error)).lower()}") from error
        except QnnlintError as error:
            raise QnnlintError(f"--inputs {source}: {error}") from error
        except _UNREADABLE as error:
            raise QnnlintError(f"--inputs {source}: not a readable .npz, .npy or .pb file of plain arrays") from error
    return given


def _arrays(graph: Graph, source: str) -> Iterator[tuple[Key, Array]]:
    name, path = "", Path(source)
    if "=" in source and not path.exists():
        name, _, rest = source.partition("=")
        path = Path(rest)
    if path.is_dir():
        yield from _test_data(graph, path)
        return
    with path.open("rb") as file:
        loaded = _tensor_file(path)[1] if path.suffix == ".pb" else np.load(file, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            yield name or (0 if len(graph.inputs) == 1 else path.stem), loaded
            return
        if not loaded.files:
            raise QnnlintError("it holds no array")
        names = {tensor.name for tensor in graph.inputs}
        for key in loaded.files:
            unnamed = key not in names and re.fullmatch(r"arr_([0-9]+)", key)
            yield int(unnamed[1]) if unnamed else name or key, np.asarray(loaded[key])


def _tensor_file(path: Path) -> tuple[str, Array]:
    proto = onnx.TensorProto.FromString(path.read_bytes())
    if proto.data_location == onnx.TensorProto.EXTERNAL:
        raise QnnlintError(f"{path.name} keeps its values in another file")
    return proto.name, onnx.numpy_helper.to_array(proto)


def _test_data(graph: Graph, folder: Path) -> Iterator[tuple[Key, Array]]:
    places = (folder, *sorted(folder.glob("test_data_set_*")))
    files = next((found for place in places if (found := sorted(place.glob("input_*.pb")))), None)
    if files is None:
        raise QnnlintError("the folder holds no input_0.pb, and no test_data_set_0 that does")
    names = {tensor.name for tensor in graph.inputs}
    for file in files:
        name, array = _tensor_file(file)
        yield name if name in names else int(file.stem.removeprefix("input_")), array


def _input(graph: Graph, key: Key) -> Tensor:
    for position, tensor in enumerate(graph.inputs):
        if key in (position, tensor.name):
            return tensor
    names = [tensor.name for tensor in graph.inputs]
    raise QnnlintError(
        f"the model has no input {key!r} (it has {listing(names) or 'none'}){did_you_mean(str(key), names)}"
    )


def _check_shape(tensor: Tensor, array: Array, sizes: dict[str, int]) -> None:
    if tensor.shape is None:
        return
    pairs = zip(tensor.shape, array.shape, strict=False)
    wanted = [(sizes.setdefault(dim, size) if isinstance(dim, str) else dim, size) for dim, size in pairs]
    if array.ndim != tensor.rank or any(dim not in (None, size) for dim, size in wanted):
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
