"""Weights in Constant nodes, which ONNX Runtime's quantiser takes for activations."""

from collections.abc import Iterator
from functools import partial

from qnnlint.finding import Example, RuleInfo
from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.model.values import numbers
from qnnlint.ops.quantisation import is_dq, is_q
from qnnlint.ops.resampling import RESAMPLING_OPS, Resampling
from qnnlint.ops.weights import WEIGHT_OPERANDS
from qnnlint.qnn.surroundings import is_float
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.target import HTP
from qnnlint.wording import byte_size, count

_MOVE = "move them to the initializers before quantising, with --fix or onnxruntime's quant_pre_process"


def _behind_pair(graph: Graph, operand: Tensor | None) -> Tensor | None:
    dq = graph.producer(operand)
    q = graph.producer(dq.input(0)) if is_dq(dq) else None
    return q.input(0) if is_q(q) else None


def quantised_as_activations(ctx: Context) -> dict[Node, list[Tensor]]:
    """The layers that read the output of a Constant node through a Q and a DQ, each with those constants."""
    graph = ctx.graph
    behind_pair = partial(_behind_pair, graph)
    layers = graph.nodes_of(*WEIGHT_OPERANDS) if graph.info.from_constant_nodes else ()
    found = {layer: _held(ctx, [*map(behind_pair, layer.inputs[WEIGHT_OPERANDS[layer.op_type]])]) for layer in layers}
    return {layer: tensors for layer, tensors in found.items() if tensors}


def _held(ctx: Context, operands: list[Tensor | None]) -> list[Tensor]:
    return [x for x in operands if x is not None and x in ctx.graph.info.from_constant_nodes and is_float(x)]


def _rounded_scales(ctx: Context) -> Iterator[Diagnostic]:
    """A scale of 1 seldom survives the rounding. HTP goes by the declared sizes, but the CPU resizes every axis."""
    for node in ctx.graph.nodes_of(*RESAMPLING_OPS):
        scales = Resampling.of(node).scales_operand
        held = _held(ctx, [_behind_pair(ctx.graph, scales)])
        if held and numbers(scales) != numbers(held[0]):
            on_cpu = node in ctx.placement.cpu_nodes
            harm = "it fails or goes wrong" if on_cpu else "it is right on HTP but no longer on the CPU provider"
            yield Diagnostic(
                f"the scales of {node.op_type} are in a Constant node, and were quantised, so {harm}",
                "take out their Q and DQ, or run onnxruntime's quant_pre_process on the float model before quantising",
                [node],
                key="scales",
                severity="error" if on_cpu else None,
            )


def check(ctx: Context) -> Iterator[Diagnostic]:
    graph = ctx.graph
    yield from _rounded_scales(ctx)
    if quantised := ctx.shared(quantised_as_activations):
        tensors = list(dict.fromkeys(x for each in quantised.values() for x in each))
        in_float = [u for units in ctx.placement.partitions for u in units if u.declined and u.own_node in quantised]
        yield Diagnostic(
            f"the weights of {count(len(quantised), 'layer')} are in Constant nodes, and were quantised as activations",
            f"store them as integers; for weight_type and per_channel to apply, go back to the float model and {_MOVE}",
            list(quantised),
            key="quantised",
            details=[
                f"the file still holds them in float, {byte_size(sum(x.nbytes or 0 for x in tensors))} in all",
                *(
                    [f"{count(len(in_float), 'layer')} will run in float, for want of an int32 bias"]
                    if in_float
                    else []
                ),
            ],
            rewrites=("store-quantised-weights",),
        )
    elif graph.info.from_constant_nodes and not graph.nodes_of("DequantizeLinear"):
        held = {
            node: _held(ctx, [*node.inputs[WEIGHT_OPERANDS[node.op_type]]]) for node in graph.nodes_of(*WEIGHT_OPERANDS)
        }
        # A Gather from a short list of constants is no embedding.
        if layers := [node for node, tensors in held.items() if any((x.rank or 0) > 1 for x in tensors)]:
            yield Diagnostic(
                f"the weights of {count(len(layers), 'layer')} are in Constant nodes, which ONNX Runtime's quantiser "
                "would take for activations",
                _MOVE,
                layers,
                key="float",
                whole_model=True,
                rewrites=("lift-constants",),
            )


_LAYER = "g (float[4,2] x) => (float[4,2] y) <%s> {\n  %s\n}"
_WEIGHT = "float[2,2] %s{0.5, -0.25, 1, 0.75}"
_CONSTANT = f"w = Constant<value = {_WEIGHT % ''}>()"
_PARAMETERS = "float s = {0.03}, uint8 z = {128}"
_QUANTISED = """xq = QuantizeLinear(x, s, z)
  xd = DequantizeLinear(xq, s, z)
  wd = DequantizeLinear(wq, s, z)
  m = MatMul(xd, wd)
  yq = QuantizeLinear(m, s, z)
  y = DequantizeLinear(yq, s, z)"""

RULE = Rule(
    RuleInfo(
        id="constant-node-weights",
        severity="note",
        evidence="measured",
        targets=(HTP,),
        since="0.2.0",
        summary="weights are held in Constant nodes, which ONNX Runtime's quantiser takes for activations",
        what="Finds layers whose weights are the outputs of Constant nodes, as Paddle exports them: in a float model, "
        "and behind a QuantizeLinear in a quantised one. It also finds the `scales` of a Resize behind one, as after "
        "PyTorch's TorchScript exporter.",
        why="The quantiser looks for weights among the initializers only. It gives any other constant a Q and a DQ of "
        "the activations' type, with one scale. The file keeps its float weights, `weight_type` and `per_channel` do "
        "nothing, and a Conv whose bias is not int32 runs in float. A model that stays in float is not harmed. "
        "Rounded `scales` turn the 1 of the batch and the channels into 0.996 or so. HTP ignores them, but on the CPU "
        "the Resize fails, or gives another shape or other pixels.",
        remedy="Run `--fix` on the float model, which moves the constants to the initializers, and quantise the "
        "result. On a model that is quantised already, `--fix` stores the weights as integers and the biases as int32.",
        proof="PaddleOCR's recogniser (PP-OCRv4), quantised to 8 bits with `get_qnn_qdq_config` of onnxruntime 1.32, "
        "grows from 10.9 MB to 11.2 MB, and 32 of its 38 Convs run in float.",
        bad=(
            Example(
                "A weight in a Constant node",
                f"g (float[4,2] x) => (float[4,2] y) {{\n  {_CONSTANT}\n  y = MatMul(x, w)\n}}",
            ),
            Example(
                "The same, quantised",
                _LAYER % (_PARAMETERS, f"{_CONSTANT}\n  wq = QuantizeLinear(w, s, z)\n  {_QUANTISED}"),
            ),
        ),
        good=(
            Example("An initializer", _LAYER % (_WEIGHT % "w = ", "y = MatMul(x, w)")),
            Example(
                "The same, quantised", _LAYER % (f"{_PARAMETERS}, uint8[2,2] wq = {{145, 120, 161, 153}}", _QUANTISED)
            ),
        ),
    ),
    check,
)
