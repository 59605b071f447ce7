"""ONNX's own node conformance cases: each as it is, and again with every input but the first made constant."""

import random
import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import onnx

from tools.differential import whole_graph
from tools.differential.runner import Sample

MEASURES = {name: whole_graph.MEASURES[name] for name in ("outcome", "CPU nodes", "partitions")}


def _with_constants(model: onnx.ModelProto, values: Sequence[object]) -> onnx.ModelProto | None:
    changed = onnx.ModelProto.FromString(model.SerializeToString())
    for declared, value in list(zip(changed.graph.input, values, strict=False))[1:]:
        if isinstance(value, np.ndarray | np.generic):
            value = onnx.numpy_helper.from_array(np.asarray(value))
        if isinstance(value, onnx.TensorProto) and declared.type.HasField("tensor_type"):
            changed.graph.initializer.append(value)
            changed.graph.initializer[-1].name = declared.name
            changed.graph.input.remove(declared)
    changed.ir_version = max(changed.ir_version, 4)  # before that, an initializer had to be an input too
    return changed if len(changed.graph.input) < len(model.graph.input) else None


def samples(seed: int, count: int, ops: Sequence[str] = ()) -> Iterator[Sample]:
    """A seeded choice of `count` models, which is all of them once `count` is large enough."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    found = []
    for case in sorted(cases, key=lambda case: case.name):
        nodes = case.model.graph.node
        group = nodes[0].op_type if len(nodes) == 1 else "expanded"
        if ops and group not in ops:
            continue
        for number, node in enumerate(nodes):
            node.name = f"{node.op_type}_{number}"
        found.append(Sample(case.name, group, case.model))
        if (constant := _with_constants(case.model, case.data_sets[0][0])) is not None:
            found.append(Sample(f"{case.name}-constant", group, constant))
    yield from found if count >= len(found) else random.Random(seed).sample(found, count)
