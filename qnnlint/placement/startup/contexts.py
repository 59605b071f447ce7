"""Whether the runtime can load a model's EPContext nodes."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.model.weights import beside
from qnnlint.ort.verdict import CONTEXT, Refusal
from qnnlint.placement.startup.context_fit import mismatches
from qnnlint.placement.startup.located import Located
from qnnlint.qnn.context_binary.description import GPU_BACKEND, CompiledGraph, Description, Port
from qnnlint.qnn.context_binary.graphs import graphs_of
from qnnlint.qnn.context_binary.metadata import describe_metadata
from qnnlint.qnn.context_binary.node import ContextNode, describe_external, leaves_folder
from qnnlint.target import Target
from qnnlint.target.options.flaw import Flaw, Outcome

_SHIP_TOGETHER = "ship the model and the binary that were compiled together"
_GENERATED_NAME = re.compile(r"QNN\w*_[0-9]{6,}_[0-9]+_[0-9]+")


def context_verdict(node: Node) -> Refusal | None:
    context = ContextNode(node)
    if context.is_genie:
        reason = "a Genie model runs only on Windows ARM64, with backend_type=genie, and its DLC is not examined"
        return Refusal(CONTEXT, reason, "confirm with --runtime-check on the device", "documented", "unknown")
    return None if context.is_qnn else Refusal(CONTEXT, "the context is not for the QNN provider")


def spares_compiled_models(flaw: Flaw) -> bool:
    """Whether an option's flaw shows only while a graph is being compiled."""
    return flaw.topic == "fatal-option" and flaw.key == "extended_udma"


def context_flaws(nodes: Sequence[Node], graph: Graph, target: Target, down: Flaw | None) -> Iterator[Located]:
    contexts = [ContextNode(node) for node in nodes]
    for context in contexts:
        if not context.is_qnn:
            yield from _other_kind(context, graph)
    if ours := [context for context in contexts if context.is_qnn]:
        everything = tuple(context.node for context in ours)
        yield from (Located(flaw, everything) for flaw in _session_flaws(ours, target, down))
        yield from _binaries(ours, graph, target)


def _broken(context: ContextNode, key: str, message: str, remedy: str, outcome: Outcome = "fails") -> Located:
    return Located(Flaw("broken-context", outcome, key, message, remedy), (context.node,))


def _other_kind(context: ContextNode, graph: Graph) -> Iterator[Located]:
    if not context.is_genie:
        source, kind = context.text("source"), context.text("ep_context_type")
        found = f"source '{source}'" if source else "no source"
        found += f" and ep_context_type '{kind}'" if kind else ""
        message = f"an EPContext node has {found}, so QNN does not take it, and the CPU cannot run it"
        yield _broken(context, "source", message, "compile the source model with the QNN provider")
        return
    dlc = context.text("ep_dlc_context")
    if dlc and graph.info.path and not leaves_folder(dlc) and beside(graph.info.path, dlc) is None:
        flaw = Flaw("broken-context", "fails", "missing", f"the DLC '{dlc}' is missing", _SHIP_TOGETHER, "documented")
        yield Located(flaw, (context.node,))


def _session_flaws(contexts: list[ContextNode], target: Target, down: Flaw | None) -> Iterator[Flaw]:
    if target.session_flag("ep.context_enable"):
        message = "ep.context_enable=1 compiles a model that is already compiled, so session creation fails"
        remedy = "load this model without the option, or compile the source model"
        yield Flaw("recompiled-context", "fails", "ep.context_enable", message, remedy)
    if down is not None:
        message = f"{down.key} keeps the backend from starting, and a compiled model cannot fall back to the CPU"
        yield Flaw("fatal-option", "fails", down.key, message, down.remedy, cause="compiled-without-backend")
    if target.option("backend_type") in ("ir", "saver") or target.flag("dump_qnn_ir_dlc"):
        key = "dump_qnn_ir_dlc" if target.flag("dump_qnn_ir_dlc") else "backend_type"
        message = f"{key}={target.option(key)} records a graph as it is built, and cannot load a compiled model"
        yield Flaw("recompiled-context", "fails", key, message, "use it on the source model")
    if not any(context.is_main for context in contexts):
        message = "no EPContext node has main_context=1, so no binary is loaded"
        remedy = "set main_context=1 on the node that has ep_cache_context"
        if target.session_flag("ep.share_ep_contexts"):
            message += " unless an earlier session shared one"
        outcome: Outcome = "advice" if target.session_flag("ep.share_ep_contexts") else "fails"
        yield Flaw("broken-context", outcome, "main_context", message, remedy)


def _binaries(contexts: list[ContextNode], graph: Graph, target: Target) -> Iterator[Located]:
    recorded = describe_metadata(graph.info.metadata)
    # The runtime looks beside `ep.context_file_path`, a path on the target that may mean nothing here.
    places = [graph.info.path, target.session_options.get("ep.context_file_path")]
    models = [Path(place) for place in places if place]
    on_disk: dict[str, Description | None] = {}
    loaded: dict[ContextNode, Description] = {}
    for context in filter(lambda context: context.is_main, contexts):
        location = context.location
        if context.embedded:
            binary: Description | None = context.describe_embedded()
        elif location:
            if location not in on_disk:
                on_disk[location] = describe_external(location, models)
            binary = on_disk[location]
        else:
            binary = None
        if binary is not None and binary.damage.startswith("is not") and recorded.backend == GPU_BACKEND:
            binary = Description()  # no GPU binary has been seen
        if fault := _load_fault(context, binary, looked=bool(models)):
            yield fault
        loaded[context] = binary = binary or Description()
        known = binary.completed_by(recorded).completed_by(context.claims)
        yield from (Located(flaw, (context.node,)) for flaw in mismatches(known, target))
    for context in contexts:
        yield from _signature(context, graph)
    if loaded and all(binary.graphs and not binary.damage for binary in loaded.values()):
        for context, compiled in graphs_of(contexts, loaded):
            yield from _graph_flaws(context, compiled)


def _load_fault(context: ContextNode, binary: Description | None, *, looked: bool) -> Located | None:
    location = context.location
    subject = "the embedded context binary" if context.embedded else f"the context binary '{location}'"
    if location == "":
        remedy = "give it the binary, or set main_context=0 if another node carries it"
        return _broken(context, "empty", "an EPContext node is a main context but has no ep_cache_context", remedy)
    if context.embedded and location and location.isprintable():
        setting = "embed_mode is 1" if "embed_mode" in context.node.attributes else "embed_mode is absent, meaning 1"
        message = f"ep_cache_context holds the path '{location}', but {setting}"
        return _broken(context, "embed_mode", message, "set embed_mode=0 on the node")
    if not context.embedded and location is None:
        message = "ep_cache_context holds a binary, but embed_mode=0 makes the runtime read it as a path"
        return _broken(context, "embed_mode", message, "set embed_mode=1 on the node")
    if binary is None:
        return _not_found(context, subject, looked=looked)
    if binary.damage:
        remedy = "run `git lfs pull`" if "LFS" in binary.damage else "copy it again, or compile the source model again"
        return _broken(context, "damaged", f"{subject} {binary.damage}", remedy)
    if binary.archive not in (None, context.multi_soc):
        message = f"{subject} is for {'several chips' if binary.archive else 'one chip'}, but its node says otherwise"
        return _broken(context, "multi-soc", message, _SHIP_TOGETHER)
    return None


def _not_found(context: ContextNode, subject: str, *, looked: bool) -> Located:
    location = context.location or ""
    if leaves_folder(location):
        message = f"{subject} has an absolute path or '..' in it, which the runtime refuses"
        return _broken(context, "outside", message, "put it in the model's folder, and refer to it by a plain name")
    if not looked:
        message = f"{subject} was not checked, since the model has no folder"
        remedy = "a model loaded from memory needs the session option ep.context_file_path to find it"
        return _broken(context, "unchecked", message, remedy, "advice")
    remedy = "ship it beside the model, under exactly that name, or compile with ep.context_embed_mode=1"
    if "\\" in location:
        remedy = "write the path with '/', which works on every system"
    return _broken(context, "missing", f"{subject} is missing", remedy)


def _signature(context: ContextNode, graph: Graph) -> Iterator[Located]:
    for tensor in context.node.reads():
        if graph.is_input(tensor) and tensor.shape is not None and tensor.static_shape is None:
            message = f"the input '{tensor.name}' of a compiled graph is declared dynamic, which the provider refuses"
            yield _broken(context, "dynamic", message, "declare the shape that it was compiled with")


def _graph_flaws(context: ContextNode, compiled: CompiledGraph | None) -> Iterator[Located]:
    if compiled is None:
        message = "the context binary holds no graph with the name of this EPContext node"
        yield _broken(context, "graph", message, f"{_SHIP_TOGETHER}, and do not rename the nodes")
    elif difference := _difference(context.node, compiled):
        outcome, what = difference
        message = f"the context binary does not fit its node: {what}"
        yield _broken(context, "signature", message, _SHIP_TOGETHER, outcome)
    else:
        names = (compiled.name, context.graph_name, context.text("partition_name"))
        if all(map(_GENERATED_NAME.fullmatch, names)) and compiled.name not in names[1:]:
            message = "the context binary comes from another compilation than the model, and would run in its place"
            yield _broken(context, "stale", message, _SHIP_TOGETHER, "defeated")


def _difference(node: Node, compiled: CompiledGraph) -> tuple[Outcome, str] | None:
    inputs, outputs = node.reads(), node.writes()
    if len(compiled.inputs) > len(inputs):
        return "fails", f"it takes {len(compiled.inputs)} inputs, and the node has {len(inputs)}"
    if len(compiled.outputs) != len(outputs):
        outcome: Outcome = "crashes" if len(compiled.outputs) > len(outputs) else "run-fails"
        return outcome, f"its outputs number {len(compiled.outputs)}, and the node's {len(outputs)}"
    if port := _unmatched(compiled.inputs, inputs) or _unmatched(compiled.outputs, outputs):
        return "run-fails", f"no tensor of the node has the {port.nbytes:,} bytes of '{port.name}' {list(port.dims)}"
    return None


def _unmatched(ports: Sequence[Port], tensors: Sequence[Tensor]) -> Port | None:
    """Names and order may differ, since the runtime binds by either; the sizes in bytes may not."""
    sizes = Counter(tensor.nbytes if tensor.dtype else None for tensor in tensors)
    if None in sizes:
        return None
    for port in ports:
        sizes[port.nbytes] -= 1
        if sizes[port.nbytes] < 0:
            return port
    return None
