"""What the matcher of a miscomputation may look at, beside its unit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING

from qnnlint.evidence import SEVERITY_ORDER
from qnnlint.model.dtypes import FLOATS

if TYPE_CHECKING:
    from collections.abc import Container

    from qnnlint.model.graph import Graph, Node, Tensor
    from qnnlint.ops.ranges.propagate import Ranges
    from qnnlint.qnn.defect import Occurrence
    from qnnlint.qnn.profile import Profile
    from qnnlint.qnn.unit import Operand, Unit


class Surroundings:
    """A placed model. Each part is worked out when it is first needed."""

    def __init__(
        self,
        profile: Profile,
        model: Graph,
        graph: Graph,
        ranges: Ranges,
        partitions: Sequence[Sequence[Unit]],
        on_target: Container[Node],
        handed_back: Iterable[Tensor],
        cancelled: Sequence[Unit] = (),
    ) -> None:
        self.profile = profile
        self.model = model  # as written; `Unit.origins` are its nodes
        self.graph = graph  # as the runtime has simplified it; the units are made of its nodes
        self.ranges = ranges  # of the model's tensors, most of which the simplified graph shares
        self.units = [unit for partition in partitions for unit in partition]
        self.leaving = {*handed_back, *graph.outputs}  # the tensors that the target hands to the CPU or the caller
        self._partitions = partitions
        self._on_target = on_target
        self._cancelled = cancelled  # Transposes that never run, but still link their neighbours as the model has them

    @cached_property
    def fp16(self) -> dict[Node, Unit]:
        """The model's nodes that HTP computes in fp16, in order, each with its unit. bf16 has the range of float32."""
        if self.profile.computes_in_bf16:
            return {}
        unit_of = {
            node: unit for unit in self.units if not unit.is_qdq_group and not unit.node.is_qdq for node in unit.origins
        }
        return {
            node: unit_of[node]
            for node in self.model.nodes
            if node in unit_of and node in self._on_target and not node.is_qdq and _touches_float(node)
        }

    def fp16_of(self, *op_types: str) -> list[Node]:
        return [node for node in self.model.nodes_of(*op_types) if node in self.fp16]

    def in_fp16(self, unit: Unit) -> bool:
        """Whether the unit stands for nodes of the model, and HTP computes it in fp16."""
        return any(node in self.fp16 for node in unit.node.origins)

    @cached_property
    def _partition_of(self) -> dict[Unit, int]:
        numbers = {unit: number for number, units in enumerate(self._partitions) for unit in units}
        for transpose in (*self._cancelled, *reversed(self._cancelled)):  # each joins a neighbour's
            source, output = transpose.input(0), transpose.output()
            maker = self._makers.get(source.tensor) if source else None
            readers = self._readers.get(output.tensor, []) if output else []
            if known := [numbers[each] for each in (maker, *readers) if each is not None and each in numbers]:
                numbers.setdefault(transpose, known[0])
        return dict.fromkeys(self._cancelled, -1) | numbers

    @cached_property
    def _makers(self) -> dict[Tensor, Unit]:
        units = (*self._cancelled, *self.units)
        return {result.tensor: unit for unit in units for result in unit.outputs if result is not None}

    @cached_property
    def _readers(self) -> dict[Tensor, list[Unit]]:
        found: dict[Tensor, list[Unit]] = {}
        for unit in (*self.units, *self._cancelled):
            for operand in filter(None, unit.inputs):
                found.setdefault(operand.tensor, []).append(unit)
        return found

    def maker(self, unit: Unit, operand: Operand | None) -> Unit | None:
        """The unit of the same partition that makes one of a unit's operands."""
        maker = self._makers.get(operand.tensor) if operand is not None else None
        return maker if maker is not None and self._partition_of[maker] == self._partition_of[unit] else None

    def readers(self, unit: Unit) -> list[Unit]:
        """The units of the same partition that read a unit's results."""
        readers = (reader for result in unit.outputs if result for reader in self._readers.get(result.tensor, ()))
        return [reader for reader in readers if self._partition_of[reader] == self._partition_of[unit]]

    def sharers(self, unit: Unit, operand: Operand) -> list[Unit]:
        """The other units of the same partition that read one of a unit's operands."""
        readers = (reader for reader in self._readers[operand.tensor] if reader is not unit)
        return [reader for reader in readers if self._partition_of[reader] == self._partition_of[unit]]

    def earlier_sharers(self, unit: Unit, operand: Operand) -> Iterator[Unit]:
        """Those of `sharers` that come before the unit."""
        readers = takewhile(lambda reader: reader is not unit, self._readers[operand.tensor])
        return (reader for reader in readers if self._partition_of[reader] == self._partition_of[unit])

    def miscomputations(self) -> Iterator[Occurrence]:
        """For each unit and rule, the gravest defect; of equals, the first that is declared."""
        for unit in self.units:
            if not (occurrences := self.profile.occurrences("run", unit, self)):
                continue
            gravest: dict[str, Occurrence] = {}
            for found in occurrences:
                known = gravest.setdefault(found.defect.rule, found)
                if SEVERITY_ORDER[found.severity] < SEVERITY_ORDER[known.severity]:
                    gravest[found.defect.rule] = found
            yield from gravest.values()


def is_float(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.dtype in FLOATS


def _touches_float(node: Node) -> bool:
    return is_float(node.output()) or is_float(node.input(0))
