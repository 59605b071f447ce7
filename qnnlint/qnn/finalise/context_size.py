"""All partitions of a session share one context, which must fit the NPU's 32-bit address space."""

from collections.abc import Iterator, Mapping

from qnnlint.model.graph import Tensor
from qnnlint.ort.verdict import CONTEXT_TOO_LARGE, Failure, Refusal
from qnnlint.qnn.unit import Unit
from qnnlint.wording import byte_size

# From a maintainer, in microsoft/onnxruntime pull request 20930. The simulator has no such limit.
MOST_CONTEXT_BYTES = 7 << 29


def oversized_context(partitions: list[list[Unit]], weights: Mapping[Tensor, int]) -> Iterator[Failure]:
    """Only the weights are counted, so this is a lower bound."""
    if (total := sum(weights.values())) > MOST_CONTEXT_BYTES:
        most = byte_size(MOST_CONTEXT_BYTES)
        reason = f"the NPU's weights take {byte_size(total)}, and one context holds about {most}"
        remedy = "quantise the weights further, or cut the model into parts and compile each to a context of its own"
        largest = max(weights, key=weights.__getitem__)
        units = (unit for partition in partitions for unit in partition)
        reader = next(unit for unit in units if any(largest in node.inputs for node in unit.nodes))
        yield Failure(Refusal(CONTEXT_TOO_LARGE, reason, remedy, "reported", "fails"), reader.origins)
