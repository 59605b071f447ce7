"""Whether the runtime can read the model's file and its external weights."""

from collections.abc import Iterable, Iterator

from qnnlint.model.graph import ExternalFile, Graph, Node, Tensor
from qnnlint.ort.verdict import EXTERNAL_DATA, Failure, Refusal
from qnnlint.placement.startup.located import Located
from qnnlint.qnn.unit import Unit
from qnnlint.target.options.flaw import Flaw
from qnnlint.wording import byte_size

PROTOBUF_LIMIT = 2**31 - 1
_LFS_POINTER_BYTES = range(120, 140)
_SAVE_EXTERNALLY = "onnx.save(model, path, save_as_external_data=True)"

UNSIZED_WEIGHT = Refusal(
    EXTERNAL_DATA,
    "an external weight has no correct `length` entry, which the provider needs, so session creation fails",
    f"load the model and save it again, which writes every length: {_SAVE_EXTERNALLY}",
    effect="fails",
)


def file_flaws(graph: Graph) -> Iterator[Located]:
    info = graph.info
    if info.file_bytes > PROTOBUF_LIMIT and not info.lines:
        message = f"the model file is {byte_size(info.file_bytes)}, and the runtime cannot parse one of 2 GB or more"
        remedy = f"keep the weights in a file of their own: {_SAVE_EXTERNALLY}"
        if graph.nodes_of("EPContext"):
            remedy = "compile it again with ep.context_embed_mode=0"
        yield Located(Flaw("oversized-model", "fails", "file", message, remedy))
    faults = [(file, fault) for file in info.external_files.values() if (fault := _fault(file, graph))]
    if not faults:
        return
    readers: dict[Tensor, Node] = {}
    for node in graph.walk():
        for tensor in node.reads():
            readers.setdefault(tensor, node)
    for file, (key, message, remedy) in faults:
        # The runtime drops unused initializers before it opens their files.
        needed = tuple(tensor for tensor in file.tensors if tensor in readers or graph.is_output(tensor))
        nodes = tuple(dict.fromkeys(readers[tensor] for tensor in needed if tensor in readers))
        flaw = Flaw("broken-external-data", "fails" if needed else "advice", key, message, remedy)
        yield Located(flaw, nodes, needed or tuple(file.tensors))


def _fault(file: ExternalFile, graph: Graph) -> tuple[str, str, str] | None:
    subject = f"the weights file '{file.location}'"
    if file.escapes:
        remedy = f"put the weights beside the model, under a relative path: {_SAVE_EXTERNALLY}"
        return "outside", f"{subject} is outside the model's folder, where the runtime refuses to look", remedy
    if graph.info.path is None:
        return None
    if file.found_bytes is None:
        return "missing", f"{subject} is missing", "ship it beside the model, under exactly that name"
    if file.found_bytes < file.needed_bytes:
        message = f"{subject} has {file.found_bytes:,} bytes, but the model needs {file.needed_bytes:,}"
        if file.found_bytes in _LFS_POINTER_BYTES:
            return "short", message, "it is the size of a Git LFS pointer: run `git lfs pull`"
        return "short", message, "copy it again, from the same export as the model"
    return None


def unsized_weights(graph: Graph, taken: Iterable[Unit]) -> list[Failure]:
    """ONNX lets `length` be left out, and the CPU provider copes; the QNN provider reads no bytes."""
    unsized = {tensor for file in graph.info.external_files.values() for tensor in file.unsized}
    if not unsized:
        return []
    units = [unit for unit in taken if any(tensor in unsized for node in unit.nodes for tensor in node.reads())]
    return [Failure(UNSIZED_WEIGHT, tuple(node for unit in units for node in unit.origins))] if units else []
