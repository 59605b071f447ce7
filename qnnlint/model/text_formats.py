"""Models saved as text: ONNX's own syntax, protobuf text format and JSON."""

import re
import warnings
from bisect import bisect
from itertools import islice

import onnx
import onnx.serialization

from qnnlint.errors import ModelError
from qnnlint.model.graph import Graph
from qnnlint.model.limits import MAX_NODES, MAX_TEXT_NESTING
from qnnlint.model.suffixes import JSON, ONNX_TEXT, TEXT_PROTO

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_NAME = rf"(?:{_STRING}|[\w./:]++)"
# Where each format names a node's outputs.
_OUTPUTS = {
    ONNX_TEXT: rf"(?m)(?:^|[{{)\]])[ \t]*+((?:{_NAME}?[ \t]*+,[ \t]*+)*+{_NAME})\s*=(?!>)",
    TEXT_PROTO: rf"\boutput\s*:\s*\[?\s*({_STRING})",
    JSON: rf'"output"\s*:\s*\[\s*({_STRING})',
}
# What each format writes once for each node.
_NODE_MARKS = {
    ONNX_TEXT: r"=\s*+[A-Za-z_][\w.:]*+\s*+[<(]",
    TEXT_PROTO: r"op_type\s*+:",
    JSON: r'"op(?:T|_t)ype"\s*+:',
}


def guess_format(head: str) -> str | None:
    """The text format that a file without a telling suffix appears to be in."""
    head = re.sub(r"(?m)^\s*#.*", "", head).lstrip()
    if re.match(r'\{\s*"(ir_?version|graph|opset_?import|producer_?name)"', head, re.IGNORECASE):
        return JSON
    if re.match(r"<\s*(ir_version|opset_import|producer_name)\s*:", head):
        return ONNX_TEXT
    return TEXT_PROTO if re.match(r"(ir_version|producer_name)\s*:|(graph|opset_import)\s*\{", head) else None


def parse(source: str, text_format: str) -> onnx.ModelProto:
    _check_size(source, text_format)
    _check_nesting(source)
    try:
        with warnings.catch_warnings(action="ignore"):  # that ONNX's own syntax is experimental
            return onnx.serialization.registry.get(text_format).deserialize_proto(source, onnx.ModelProto())
    except Exception as error:  # each of the three parsers has errors of its own, and the native one a few more
        said = error.args[0] if error.args else error
        reason = " ".join((said.decode(errors="replace") if isinstance(said, bytes) else str(said)).split())
        raise ModelError(f"not a valid model in {text_format} format: {reason[:200]}") from None


def _check_size(source: str, text_format: str) -> None:
    """Parsing too many nodes would already take the time and memory that the limit guards."""
    if next(islice(re.finditer(_NODE_MARKS[text_format], source), MAX_NODES, None), None):
        raise ModelError(f"the graph has more than the limit of {MAX_NODES:,} nodes")


def _check_nesting(source: str) -> None:
    """The native parser recurses, and would overflow the stack."""
    depth = 0
    for token in re.finditer(rf"{_STRING}|[{{(}})]", source):
        depth = max(0, depth + (token[0] in "{(") - (token[0] in "})"))
        if depth > MAX_TEXT_NESTING:
            raise ModelError(f"brackets are nested deeper than the limit of {MAX_TEXT_NESTING}")


def record_lines(graph: Graph, source: str, text_format: str) -> None:
    """Find each node's line by its outputs, as the parsers keep no positions."""
    newlines = [match.start() for match in re.finditer("\n", source)]
    lines: dict[str, int] = {}
    for match in re.finditer(_OUTPUTS[text_format], source):
        for name in re.findall(rf"{_STRING}|[^\s,]+", match[1]):
            lines.setdefault(name.strip('"'), bisect(newlines, match.start(1)) + 1)
    for node in graph.walk():
        outputs = node.proto.output if node.proto is not None else ()
        line = next((lines[name] for name in outputs if name in lines), None)
        if line is not None:
            graph.info.lines[node] = line
