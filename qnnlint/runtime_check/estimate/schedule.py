"""Splits a partition's cycles among its ops, by the schedule from which the compiler took its estimate.

At `profiling_level=optrace` the provider's profile log holds that schedule as a Chrome trace, with a line for each
kernel. The low half of a kernel's id is its op's, which the schematic names. Neither format is documented, so what
cannot be read gives no ops.
"""

import bisect
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

_TRACE = b'"traceEvents"'
_KERNEL = re.compile(rb'\{"name":"([^"]*)","ph":"X",[^{]*"ts":(\d+),"dur":(\d+),"args":\{"id":"0x([0-9a-f]+)"')
_NAMES, _AFTER_NAMES = "qnn_name_translations = {", "qnn_graph_name = "
_NAME = re.compile(r"^0x([0-9a-f]{16}): '(.*?)',$(?=\n0x[0-9a-f]{16}: '|\n\}$)", re.MULTILINE | re.DOTALL)  # unescaped
_OP_BITS = 0xFFFF_FFFF
_CONVOLUTION = re.compile(rb"ConvLayer|DepthwiseConv")  # which matrix products are too


class OpCost(NamedTuple):
    name: str  # the provider's; empty for copying the partition's inputs and outputs
    cycles: int
    convolves: bool  # it has a convolution's kernels, which go to the activation that they are fused with


class Kernel(NamedTuple):
    end: int
    start: int
    op: int
    convolves: bool = False


def read_schedules(log: Path, schematics: Mapping[int, Path]) -> dict[int, tuple[OpCost, ...]]:
    """The ops that have kernels, for each trace in the log whose position has a schematic."""
    costs = {}
    for position, kernels in enumerate(_traces(log)):
        if position in schematics and (names := _op_names(schematics[position])):
            cycles, convolving = critical_path(kernels), {kernel.op for kernel in kernels if kernel.convolves}
            ops = dict.fromkeys(kernel.op for kernel in kernels)
            costs[position] = tuple(OpCost(names.get(op, ""), cycles[op], op in convolving) for op in ops)
    return costs


def critical_path(kernels: list[Kernel]) -> Counter[int]:
    """Each op's cycles on the chain of kernels that the run waits for. Work that is hidden behind others is free.

    The chain is followed from the end: a kernel waited for the last one that ended before it started.
    """
    working = sorted(kernel for kernel in kernels if kernel.end > kernel.start)
    ends = [kernel.end for kernel in working]
    cycles: Counter[int] = Counter()
    now = max(ends, default=0)
    while position := bisect.bisect_right(ends, now):
        kernel = working[position - 1]
        cycles[kernel.op] += now - kernel.start
        now = kernel.start
    return cycles


def _traces(log: Path) -> Iterator[list[Kernel]]:
    kernels: list[Kernel] | None = None
    with log.open("rb") as lines:
        for line in lines:
            if found := _KERNEL.match(line):
                start, op = int(found[2]), int(found[4], 16) & _OP_BITS
                if kernels is not None:
                    kernels.append(Kernel(start + int(found[3]), start, op, bool(_CONVOLUTION.search(found[1]))))
            elif _TRACE in line:
                if kernels is not None:
                    yield kernels
                kernels = []
    if kernels is not None:
        yield kernels


def _op_names(schematic: Path) -> dict[int, str]:
    with schematic.open(
        encoding="utf-8",
        errors="replace",
    ) as lines:
        next((line for line in lines if line.startswith(_NAMES)), None)
        table = "".join(takewhile(lambda line: not line.startswith(_AFTER_NAMES), lines))
    return {int(op, 16): name for op, name in _NAME.findall(table)}
