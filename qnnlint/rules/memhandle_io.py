from collections.abc import Iterator
from typing import NamedTuple

from qnnlint.evidence import Evidence
from qnnlint.finding import Example, RuleInfo
from qnnlint.model.graph import Node, Tensor
from qnnlint.ort.verdict import IO_OFFLOAD, Refusal
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.target import MEMHANDLE_OPTION
from qnnlint.wording import listing

_RELU = "model (float[1,8] x) => (float[1,8] y) {\n    y = Relu(x)\n}"
_QUANTISED = """
model (float[1,8] x) => (float[1,8] y) <float scale = {0.004}, uint8 zero = {0}> {
    xq = QuantizeLinear(x, scale, zero)
    xd = DequantizeLinear(xq, scale, zero)
    root = Sqrt(xd)
    yq = QuantizeLinear(root, scale, zero)
    y = DequantizeLinear(yq, scale, zero)
}"""

INFO = RuleInfo(
    id="memhandle-io",
    severity="warning",
    evidence="measured",
    summary="an input or output cannot be zero-copy although shared memory was asked for",
    what=f"With `{MEMHANDLE_OPTION}=1` (or `--memhandle`), names each model input and output that will be copied "
    "all the same, and why. It is silent without the option.",
    why="A tensor is zero-copy only if it has a static shape, is under 2 GB, and is directly an input or output of an "
    "HTP partition. Otherwise the runtime copies it on every run and says nothing.",
    remedy="Fix the shape, move the node at the edge to the NPU, or set `offload_graph_io_quantization=0`. "
    "The application must still allocate the buffers from `QnnHtpShared` and bind them; no model can show that.",
    proof="Measured with onnxruntime-qnn 2.7.0, by compiling offline and reading each tensor's memory type from the "
    "context binary. The size limit and the backend condition are from the provider's source. "
    "No buffer has been bound on a device.",
    causes={
        "memhandle-backend": "the backend is not HTP",
        "memhandle-dynamic": "the tensor's shape is dynamic",
        "memhandle-size": "the tensor has 2 GB or more",
        "memhandle-offload": "the Q or DQ at the tensor is left on the CPU",
        "memhandle-cpu": "a node on the CPU reads or writes the tensor",
        "memhandle-untouched": "no node computes the output",
    },
    bad=(
        Example("Q and DQ at the edges stay on the CPU by default", _QUANTISED, "--memhandle"),
        Example("A dynamic shape", _RELU.replace("[1,", "[batch,"), "--memhandle"),
        Example("An output of a CPU node", _RELU.replace("Relu", "Hardmax"), "--memhandle"),
        Example("The GPU backend", _RELU, "--memhandle --target qnn-gpu"),
    ),
    good=(
        Example("Q and DQ on the NPU", _QUANTISED, "--memhandle --ep-option offload_graph_io_quantization=0"),
        Example("Static float tensors", _RELU, "--memhandle"),
    ),
)


class _Obstacle(NamedTuple):
    key: str
    why: str
    help: str
    evidence: Evidence = "measured"


_MOST_BYTES = 2**31 - 1
_NOT_HTP = _Obstacle(
    "backend",
    "the shared memory allocator serves only the HTP backend",
    f"drop {MEMHANDLE_OPTION} or target qnn-htp; on Windows the GPU has enable_dx12_shared_memory_allocator",
    "source",
)
_DYNAMIC = _Obstacle("dynamic", "the shape is dynamic", "make the shape static (see dynamic-shape)")
_TOO_LARGE = _Obstacle(
    "size",
    "too large, as one shared allocation must be under 2 GB",
    "split the tensor or use a narrower type",
    "source",
)
_OFFLOADED = _Obstacle(
    "offload",
    "behind a Q/DQ that offload_graph_io_quantization=1 (the default) leaves on the CPU",
    "set the provider option offload_graph_io_quantization=0, or give the model quantised inputs and outputs",
)
_ON_CPU = _Obstacle("cpu", "read or written by a CPU node", "move that node to the NPU, or out of the model")
_UNTOUCHED = _Obstacle("untouched", "no NPU node computes it", "drop the output, or leave it in ordinary memory")


def check(ctx: Context) -> Iterator[Diagnostic]:
    if not ctx.target.flag(MEMHANDLE_OPTION):
        return
    graph = ctx.placement.graph
    refusals = {node: why for unit, why in ctx.placement.refusals.items() if why.effect == "cpu" for node in unit.nodes}
    edges = [("input", tensor, list(graph.consumers(tensor))) for tensor in graph.inputs if graph.consumers(tensor)]
    edges += [("output", tensor, [node] if (node := graph.producer(tensor)) else []) for tensor in graph.outputs]
    blocked: dict[_Obstacle, list[tuple[str, Tensor, list[Node]]]] = {}
    for role, tensor, nodes in edges:
        obstacle = _obstacle(tensor, [refusals.get(node) for node in nodes]) if ctx.target.is_htp else _NOT_HTP
        if obstacle is not None:
            blocked.setdefault(obstacle, []).append((role, tensor, nodes))
    for obstacle, found in blocked.items():
        names = [f"{role} {tensor.name}" for role, tensor, _ in found]
        at_fault = [node for *_, nodes in found for node in nodes] if obstacle in (_OFFLOADED, _ON_CPU) else []
        yield Diagnostic(
            f"{listing(names)} cannot be zero-copy: {obstacle.why}",
            obstacle.help,
            nodes=[origin for node in at_fault for origin in node.origins],
            tensors=[tensor for _, tensor, _ in found],
            key=obstacle.key,
            evidence=obstacle.evidence,
            details=[f"also {', '.join(names[6:])}"] if len(names) > 6 else [],
            whole_model=True,
            cause=f"memhandle-{obstacle.key}",
        )


def _obstacle(tensor: Tensor, refusals: list[Refusal | None]) -> _Obstacle | None:
    """`refusals` has an item for each node at the tensor; None for one that runs on the NPU."""
    if tensor.nbytes is None:
        return _DYNAMIC
    if tensor.nbytes > _MOST_BYTES:
        return _TOO_LARGE
    if None in refusals:
        return None
    if not refusals:
        return _UNTOUCHED
    return _OFFLOADED if any(refusal and refusal.cause == IO_OFFLOAD for refusal in refusals) else _ON_CPU


RULE = Rule(INFO, check)
