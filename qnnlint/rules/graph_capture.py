"""What would block graph capture on a provider that has it."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.ort.verdict import DYNAMIC_SHAPE, IO_OFFLOAD
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.example_models import ISLAND_MODEL, LOOP_MODEL, PLAIN_MODEL
from qnnlint.wording import count

_QNN_ONLY = (DYNAMIC_SHAPE, IO_OFFLOAD)


def check(context: Context) -> Iterator[Diagnostic]:
    graph, placement = context.graph, context.placement
    for node in graph.nodes:
        if node.subgraphs and (node in placement.cpu_nodes or node in placement.qnn_nodes):
            message = f"{node.op_type} blocks graph capture under both assignment policies"
            yield Diagnostic(
                message,
                "unroll it, or move it into the application",
                [node],
                key="control-flow",
                cause="capture-control-flow",
            )
    if dynamic := [tensor for tensor in graph.inputs + graph.outputs if tensor.static_shape is None]:
        message = "dynamic shapes defeat graph capture, which replays the shapes of the first run"
        remedy = "fix every dimension (--fix --dim NAME=N), or capture one graph for each shape"
        yield Diagnostic(
            message, remedy, tensors=dynamic, key="dynamic", evidence="documented", cause="capture-dynamic-shape"
        )
    yield from _cpu_nodes(context)


def _cpu_nodes(context: Context) -> Iterator[Diagnostic]:
    shape_nodes = _shape_arithmetic(context.graph)
    refused = context.placement.cpu_nodes
    on_cpu = {node: refused[node] for node in context.graph.nodes if node in refused and not node.subgraphs}
    # Other providers take dynamic shapes, and quantise at the model's edge themselves.
    data = [node for node, why in on_cpu.items() if node not in shape_nodes and why.cause not in _QNN_ONLY]
    if data:
        message = f"graph capture fails under both assignment policies with {count(len(data), 'node')} on the CPU"
        yield Diagnostic(
            message,
            "replace whichever of them the capturing provider also refuses",
            data,
            key="data",
            cause="capture-cpu-node",
        )
    if shapes := [node for node in on_cpu if node in shape_nodes]:
        message = "shape arithmetic on the CPU blocks graph capture under ALL_NODES_ON_EP, not ALLOW_CPU_FOR_SHAPES"
        yield Diagnostic(
            message,
            "fix every dimension, so that it folds away",
            shapes,
            key="shapes",
            cause="capture-shape-arithmetic",
        )


def _shape_arithmetic(graph: Graph) -> set[Node]:
    """The nodes whose results follow from shapes and constants alone, and are scalars or vectors."""
    nodes: set[Node] = set()
    derived: set[Tensor] = set()
    for node in graph.nodes:
        reads = [tensor for tensor in node.reads() if not tensor.stored]
        follows = bool(reads) and derived.issuperset(reads) and all(tensor.rank in (0, 1) for tensor in node.writes())
        if follows or node.op_type in ("Shape", "Size"):
            nodes.add(node)
            derived.update(node.writes())
    return nodes


RULE = Rule(
    RuleInfo(
        id="graph-capture",
        severity="warning",
        evidence="source",
        summary="what would block graph capture on a provider that has it",
        what=(
            "For a model that is shared with CUDA, DirectML, WebGPU or TensorRT, reports control flow, dynamic "
            "shapes, and CPU nodes under each of ONNX Runtime's two assignment policies. `ALL_NODES_ON_EP` allows no "
            "CPU node. `ALLOW_CPU_FOR_SHAPES` allows those that only compute shapes. The CPU nodes are those of the "
            "QNN placement, and another provider may take more of them. The rule runs only when selected."
        ),
        why=(
            "With capture on, control flow or a CPU node that the policy forbids fails session creation. A captured "
            "graph is replayed with the shapes of its first run."
        ),
        remedy="Remove control flow, fix every dimension, and keep the computation on one provider.",
        proof=(
            "Read in ONNX Runtime's session initialisation. QNN has no capture, so the simulator cannot show any of it."
        ),
        causes={
            "capture-control-flow": "the model has an If, a Loop or a Scan",
            "capture-dynamic-shape": "an input or output has a dynamic shape",
            "capture-cpu-node": "data passes through a node on the CPU",
            "capture-shape-arithmetic": "shapes are computed on the CPU",
        },
        bad=(
            Example("A loop", LOOP_MODEL, "--select graph-capture"),
            Example("A node on the CPU", ISLAND_MODEL, "--select graph-capture"),
        ),
        good=(Example("Static, and wholly on one provider", PLAIN_MODEL, "--select graph-capture"),),
        default=False,
    ),
    check,
)
