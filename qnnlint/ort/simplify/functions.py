"""Expands an op that no provider runs into the function that ONNX defines it by. Nothing is folded afterwards."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import onnx

from qnnlint.errors import ModelError
from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.model.inference.refine import Refiner
from qnnlint.model.inference.standard import anonymous_proto, find_schema, type_proto
from qnnlint.model.load import load_graph
from qnnlint.ort.kernels import has_kernel, version
from qnnlint.ort.simplify.contrib_functions import contrib_body
from qnnlint.ort.simplify.editor import Editor

_DOMAIN = "qnnlint"
# The runtime still follows sizes from a Shape through these, if their other operands are constant...
_PICKS_SIZES = ("Gather", "Size", "Squeeze", "Unsqueeze")
# ...and through these, if all their operands are such sizes.
_COMBINES_SIZES = ("Add", "Cast", "Concat", "Div", "Mul", "Sub")


def expand(call: Node, refiner: Refiner) -> list[Node] | None:
    """The nodes that take the place of one, or None if its op has no function."""
    body = _body_of(call)
    if body is None:
        return None
    tensors = dict(zip(body.inputs, call.reads(), strict=False)) | dict(zip(body.outputs, call.writes(), strict=False))
    nodes: list[Node] = []
    for member in body.nodes:
        node = Node(
            f"{call.name}#{len(nodes)}",
            member.op_type,
            tuple([tensor and tensors.get(tensor, tensor) for tensor in member.inputs]),
            tuple([tensor and (tensors.get(tensor) or Tensor(call.name)) for tensor in member.outputs]),
            member.attributes,
            member.domain,
            refiner.opset or onnx.defs.onnx_opset_version(),  # a model of contrib ops may import no standard opset
            call.index,
            captures=tuple([tensors.get(tensor, tensor) for tensor in member.captures]),
            stands_for=call.origins,
        )
        _infer(node, refiner, call)
        if member.subgraphs:
            node.subgraphs = member.subgraphs
        tensors.update(zip(member.writes(), node.writes(), strict=True))
        nodes.append(node)
    return nodes


def expand_ahead(editor: Editor, refiner: Refiner, is_taken: Callable[[Node], bool]) -> None:
    """In a model with functions of its own, the runtime expands ONNX's as well, before it optimises."""
    pending = editor.unordered()
    for node in pending:
        needed = version(node) and not has_kernel(node, editor.onnxruntime) and not is_taken(node)
        if needed and (body := expand(node, refiner)):
            editor.remove(node)
            members = [editor.adopt(member) for member in body]
            editor.stale.update(members)
            pending += members


def follows_sizes(node: Node) -> bool:
    """Whether the runtime knows the node's result without folding it, since it is made of known sizes."""
    sizes = [tensor.source is not None and not tensor.stored for tensor in node.reads()]
    return node.op_type == "Shape" or (
        all(sizes[:1]) if node.op_type in _PICKS_SIZES else node.op_type in _COMBINES_SIZES and all(sizes)
    )


def _infer(node: Node, refiner: Refiner, call: Node) -> None:
    followed = follows_sizes(node)
    for blank, found in refiner.better_outputs(node).items():
        if blank not in call.outputs:
            blank.dtype, blank.shape, blank.container = found.dtype, found.shape, found.container
            blank.source = found.source if followed else None


def _defining_schema(node: Node) -> Any:
    schema: Any = find_schema(node.op_type, node.domain, node.opset)
    return schema if schema is not None and (schema.has_function or schema.has_context_dependent_function) else None


def has_function(node: Node) -> bool:
    can_be_built = not node.subgraphs and all(tensor.dtype for tensor in node.reads())
    return (_body_of(node) if can_be_built else _defining_schema(node)) is not None


def _body_of(call: Node) -> Graph | None:
    schema = _defining_schema(call)
    if schema is None or call.subgraphs:
        return contrib_body(call)
    if not all(tensor.dtype for tensor in call.reads()):
        return None
    types = [type_proto(t.dtype, t.shape, t.container).SerializeToString() if t else b"" for t in call.inputs]
    try:
        return _load_body(schema, call.opset, anonymous_proto(call, schema).SerializeToString(), tuple(types))
    except (ModelError, ValueError, TypeError, RuntimeError):  # the call is malformed
        return None


@lru_cache(maxsize=256)
def _load_body(schema: onnx.defs.OpSchema, opset: int, call_bytes: bytes, types: tuple[bytes, ...]) -> Graph | None:
    """The function as a graph of its own. Its tensors have no types yet, apart from the constants."""
    function = _function(schema, opset, call_bytes, types)
    if function is None:
        return None
    call = onnx.NodeProto.FromString(call_bytes)
    call.domain = function.domain = _DOMAIN
    function.name = call.op_type
    given = {attribute.name for attribute in call.attribute}
    for name, attribute in schema.attributes.items():
        if name not in given and attribute.default_value.type:
            call.attribute.append(attribute.default_value)
    inputs, outputs = (
        [onnx.ValueInfoProto(name=name) for name in names if name] for names in (call.input, call.output)
    )
    imports = [onnx.helper.make_opsetid("", opset), onnx.helper.make_opsetid(_DOMAIN, 1)]
    graph = onnx.helper.make_graph([call], "call", inputs, outputs)
    return load_graph(onnx.helper.make_model(graph, opset_imports=imports, functions=[function]))


def _function(schema: Any, opset: int, call_bytes: bytes, types: tuple[bytes, ...]) -> onnx.FunctionProto | None:
    if schema.has_context_dependent_function:
        written = max(
            (number for number in schema.context_dependent_function_opset_versions if number <= opset), default=0
        )
        found = written and schema.get_context_dependent_function_with_opset_version(written, call_bytes, list(types))
        return onnx.FunctionProto.FromString(found) if found else None
    written = max((number for number in schema.function_opset_versions if number <= opset), default=0)
    if not written:
        return None
    function = onnx.FunctionProto.FromString(schema.get_function_with_opset_version(written))
    # A body is void once any op in it has been redefined.
    members = [Node("", member.op_type, (), (), domain=member.domain) for member in function.node]
    return function if all(version(member, written) == version(member, opset) for member in members) else None
