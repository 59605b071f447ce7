"""Finds the first node whose output is wrong although its inputs are right.

Each trial runs the model only as far as one node. Making every tensor an output at once would be quicker, but it
would undo the compiler's fusions, and so test another program.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.runtime_check.export import ancestors, leading_to
from qnnlint.runtime_check.numbers import Judge
from qnnlint.runtime_check.observations import Divergence
from qnnlint.runtime_check.trials import OutOfTimeError, Trials

if TYPE_CHECKING:
    from qnnlint.model.graph import Array
    from qnnlint.target import Target

_MASKED = -6e4  # a score this low is out of a softmax, whether it is -65504, -3.4e38 or -inf


def find_divergence(
    graph: Graph, target: Target, wrong: Tensor, fault: str, feeds: Mapping[str, Array], judge: Judge, trials: Trials
) -> Divergence | None:
    """Bisect the ancestors of a wrong output. None when no node computes it."""
    suspects = [node for node in ancestors(graph, [wrong]) if _probes(graph, node)]
    if not suspects:
        return None
    blamed = suspects.pop()
    exact = True
    try:
        while suspects:
            node = suspects.pop(len(suspects) // 2)
            probes = _probes(graph, node)
            runs = trials.run(leading_to(graph, probes), [target, None], feeds)
            if not runs or any(run.stop for run in runs):
                continue  # a model that ends here does not run, which says nothing of the node
            faults = {probe: _fault(judge, probe.name, runs[1].outputs, runs[0].outputs) for probe in probes}
            guilty = next((probe for probe in probes if faults[probe]), None)
            if guilty is not None:
                blamed, wrong, fault = node, guilty, faults[guilty]
            upstream = set(ancestors(graph, probes))
            suspects = [suspect for suspect in suspects if (suspect in upstream) == (guilty is not None)]
    except OutOfTimeError:
        exact = False
    return Divergence(blamed, wrong, fault, exact, trials.count, trials.seconds)


def _sole_reader(graph: Graph, tensor: Tensor | None, *op_types: str) -> Tensor | None:
    """The output of the first reader, when every reader is of these types."""
    readers = graph.consumers(tensor)
    fits = readers and all(reader.op_type in op_types for reader in readers) and not graph.is_output(tensor)
    return readers[0].output() if fits else None


def _probes(graph: Graph, node: Node) -> list[Tensor]:
    """Where a node's results can be read without splitting a QDQ group: after its Q and DQ, if it has them."""
    if node.is_qdq:
        return []
    probes = []
    for tensor in node.writes():
        if graph.consumers(tensor) or graph.is_output(tensor):
            activated = _sole_reader(graph, tensor, "Relu", "Clip")
            quantised = _sole_reader(graph, tensor, "QuantizeLinear") or _sole_reader(
                graph, activated, "QuantizeLinear"
            )
            probes.append(_sole_reader(graph, quantised, "DequantizeLinear") or quantised or tensor)
    return probes


def _fault(judge: Judge, name: str, expected: Mapping[str, Array], actual: Mapping[str, Array]) -> str:
    if name not in expected or name not in actual:
        return ""
    want, got = expected[name], actual[name]
    if want.dtype.kind == "f" and want.shape == got.shape:
        masked = (want <= _MASKED) & (got <= _MASKED)
        want, got = np.where(masked, 0, want), np.where(masked, 0, got)
    return judge.weigh(name, want, got)[1]
