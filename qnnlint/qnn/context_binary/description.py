"""What a compiled context was built for, and by which release."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from qnnlint.ops.quantisation import Encoding
from qnnlint.target import Chip

HTP_BACKEND = 6
GPU_BACKEND = 4

_FIXED_POINT = {0x308: "int8", 0x316: "int16", 0x332: "int32", 0x408: "uint8", 0x416: "uint16", 0x432: "uint32"}
_DEFINED, _SCALE_AND_OFFSET = 1, 0

# The QAIRT SDK in each onnxruntime-qnn release that was measured, oldest first.
SDK_OF_RELEASE = {"2.3.0": (2, 47), "2.4.0": (2, 48), "2.5.0": (2, 49), "2.6.0": (2, 50), "2.7.0": (2, 51)}


class Build(NamedTuple):
    """One compilation. Unknown figures are 0."""

    chip: Chip | None
    arch: int
    vtcm_mb: int

    def __str__(self) -> str:
        figures = [f"v{self.arch}"] * bool(self.arch) + [f"{self.vtcm_mb} MB VTCM"] * bool(self.vtcm_mb)
        return f"{self.chip.part if self.chip else 'an unnamed chip'} ({', '.join(figures)})"


class Port(NamedTuple):
    """An input or output of a compiled graph."""

    name: str
    dims: tuple[int, ...]
    nbytes: int
    encoding: Encoding | None = None  # None unless it is quantised, with one scale


def make_port(name: str, dims: Sequence[int], code: int, definition: int, kind: int, scale: float, offset: int) -> Port:
    """A port from QNN's own fields: its type's code, and the definition and kind of its quantisation parameters."""
    bits = int(f"{code & 0xFF:x}")  # QNN's type codes end in the width, written as hex: 0x0232 is float32
    quantised = code in _FIXED_POINT and (definition, kind) == (_DEFINED, _SCALE_AND_OFFSET) and 0 < scale < math.inf
    encoding = Encoding(_FIXED_POINT[code], scale, -offset) if quantised else None  # QNN adds what ONNX subtracts
    return Port(name, tuple(dims), math.prod(dims) * bits // 8, encoding)


class CompiledGraph(NamedTuple):
    name: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    weight_bytes: int | None = None  # its own constants, as the compiler laid them out
    shared_weight_bytes: int = 0  # further ones, which the binary's other graphs may use too


class Description(NamedTuple):
    """Whatever could be learnt; the formats are undocumented, so any field may be empty."""

    backend: int = 0
    sdk: tuple[int, ...] = ()  # major and minor
    builds: tuple[Build, ...] = ()
    graphs: tuple[CompiledGraph, ...] = ()
    archive: bool | None = None  # a multi-SoC archive, rather than a single binary
    damage: str = ""  # why the runtime cannot read it, as a predicate: `is empty`

    def completed_by(self, other: "Description") -> "Description":
        """Fill the gaps from a less reliable source."""
        builds = self.builds or other.builds
        sizes = {build.chip: build.vtcm_mb for build in other.builds}
        builds = tuple(build._replace(vtcm_mb=build.vtcm_mb or sizes.get(build.chip, 0)) for build in builds)
        return self._replace(backend=self.backend or other.backend, sdk=self.sdk or other.sdk, builds=builds)


def sdk_version(text: str) -> tuple[int, ...]:
    """`(2, 51)` from `v2.51.0.260929181845`."""
    match = re.match(r"v?([0-9]{1,4})\.([0-9]{1,4})", text)
    return (int(match[1]), int(match[2])) if match else ()


def weight_bytes_of(graphs: Sequence[CompiledGraph]) -> int | None:
    """The weights of one binary's graphs. Those that share weights each report the whole of the common part."""
    own = [graph.weight_bytes for graph in graphs]
    if not own or None in own:
        return None
    return sum(filter(None, own)) + max(graph.shared_weight_bytes for graph in graphs)
