"""Provider options that decide where an op runs, whatever the target supports."""

from qnnlint.model.graph import Graph
from qnnlint.ops.quantisation import DQ, Q
from qnnlint.ort.verdict import AFFINITY, IO_OFFLOAD, Refusal
from qnnlint.qnn.affinity import pinned_backend
from qnnlint.qnn.overrides import pinned_to_cpu
from qnnlint.qnn.profile import profile_of
from qnnlint.qnn.unit import Unit
from qnnlint.target import Target

_OPT_IN, _OPT_IN_SINCE = "GroupQueryAttention", "2.7.0"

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


def kept_on_cpu(target: Target) -> dict[str, Refusal]:
    """The op types that `op_affinity` sends to the CPU, by the user's file or by default."""
    kept = {
        op_type: Refusal(
            AFFINITY, f"the op_affinity file pins {op_type} to the CPU", f"remove {op_type} from that file"
        )
        for op_type in pinned_to_cpu(target)
    }
    if target.is_htp and pinned_backend(_OPT_IN, target) is None and not profile_of(target).predates(_OPT_IN_SINCE):
        kept[_OPT_IN] = Refusal(
            "opt-in",
            f"the provider leaves {_OPT_IN} to the CPU unless it is asked to take it",
            f'set the provider option op_affinity to a file that holds {{"op_type": {{"{_OPT_IN}": "htp"}}}}',
        )
    return kept
