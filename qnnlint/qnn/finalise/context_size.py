"""All partitions of a session share one context, which must fit the NPU's 32-bit address space."""

from collections.abc import Iterator

from qnnlint.model.graph import Tensor
from qnnlint.ort.verdict import Failure, Refusal
from qnnlint.qnn.unit import Unit
from qnnlint.wording import byte_size

# From a maintainer, in microsoft/onnxruntime pull request 20930. The simulator has no such limit.
_MOST_BYTES = 7 << 29


def _bytes_on_npu(weight: Tensor) -> int:
    return (weight.nbytes or 0) // (2 if weight.dtype == "float32" else 1)


def oversized_context(partitions: list[list[Unit]]) -> Iterator[Failure]:
    """Only the weights are counted, so this is a lower bound."""
    readers = {
        operand.tensor: unit
        for units in partitions
        for unit in units
        for operand in unit.inputs
        if operand is not None and operand.constant and operand.rank > 1
    }
    total = sum(map(_bytes_on_npu, readers))
    if total > _MOST_BYTES:
        reason = f"the NPU's weights take {byte_size(total)}, and one context holds about {byte_size(_MOST_BYTES)}"
        remedy = "quantise the weights further, or cut the model into parts and compile each to a context of its own"
        refusal = Refusal("context-too-large", reason, remedy, "reported", "fails")
        yield Failure(refusal, readers[max(readers, key=_bytes_on_npu)].origins)
