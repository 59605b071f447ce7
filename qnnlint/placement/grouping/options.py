"""Provider options that decide where an op runs, whatever the target supports."""

import json
from pathlib import Path

from qnnlint.model.graph import Graph
from qnnlint.placement.grouping.qdq import DQ, Q
from qnnlint.placement.unit import Unit
from qnnlint.placement.verdict import AFFINITY, IO_OFFLOAD, Refusal
from qnnlint.target import Target

OFFLOADED = Refusal(
    IO_OFFLOAD,
    "the provider leaves quantisation of the model's inputs and outputs to the CPU",
    "set the provider option offload_graph_io_quantization=0, or feed and read the quantised tensors directly",
)


def converts_graph_io(graph: Graph, unit: Unit) -> bool:
    """Whether the unit is a lone Q of a graph input, or a lone DQ that makes a graph output."""
    node = unit.node
    if node.op_type == Q:
        return graph.is_input(node.input(0))
    return node.op_type == DQ and graph.is_output(node.output())


def pinned(op_type: str) -> Refusal:
    return Refusal(AFFINITY, f"the op_affinity file pins {op_type} to the CPU", f"remove {op_type} from that file")


def pinned_to_cpu(target: Target) -> frozenset[str]:
    """The op types that the `op_affinity` file sends to the CPU. A faulty file is the start-up checks' business."""
    path = target.option("op_affinity")
    if not path or not Path(path).is_file():
        return frozenset()
    try:
        pins = json.loads(Path(path).read_bytes())["op_type"].items()
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return frozenset()
    return frozenset(op_type for op_type, backend in pins if str(backend).lower() in ("cpu", "['cpu']"))


def packaged_ops(target: Target) -> frozenset[str]:
    """The op types that the user's own op packages implement."""
    entries = (entry.split(":") for entry in (target.option("op_packages") or "").split(","))
    return frozenset(fields[0] for fields in entries if len(fields) >= 3 and all(fields[:3]))
