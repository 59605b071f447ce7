"""What is known of the GPU's kernels, whose validator cannot be asked."""

from qnnlint.placement.support.refusals import type_name
from qnnlint.placement.unit import Operand, Unit
from qnnlint.placement.verdict import Refusal

# The provider tests these on the GPU, documents them for it, or has code for them that only the GPU reaches.
_KNOWN_KERNELS = frozenset({
    "Conv", "Conv 1-D", "Conv depthwise", "Conv depthwise 1-D", "ConvTranspose", "ConvTranspose 1-D",
    "MatMul", "MatMul by a matrix", "Einsum", "Gemm", "MatMulNBits 4-bit", "GatherBlockQuantized",
    "AveragePool", "LpPool", "Resize nearest", "Resize bilinear", "Attention", "GroupQueryAttention",
})  # fmt: skip
_CHECK = "confirm it with --runtime-check on the device"


def untested(subject: str) -> Refusal:
    return Refusal(
        "gpu-untested", f"no upstream test or document covers {subject} on the GPU", _CHECK, "source", "unknown"
    )


def known_broken(subject: str) -> Refusal:
    reason = f"the provider's own GPU test of {subject} is disabled as not working"
    return Refusal("gpu-untested", reason, _CHECK, "source", "unknown")


def gpu_verdict(unit: Unit, kernel: str, data: Operand) -> Refusal | None:
    """Quantised activations are a hazard of the whole graph, and are reported as one."""
    if data.quant is not None:
        return None
    if data.dtype not in ("float32", "float16"):
        return untested(f"{unit.op_type} of {type_name(data)}")
    if kernel == "Conv 3-D":
        return known_broken("3-D Conv")
    return None if kernel in _KNOWN_KERNELS else untested(f"{kernel.partition(' ')[2]} {unit.op_type}".lstrip())
