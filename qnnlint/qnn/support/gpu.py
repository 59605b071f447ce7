"""What is known of the GPU backend where no result from a device covers a case.

The driver has the last word and cannot be asked. Upstream documents float32 and float16 ops, and uint8 weights;
its tests add a few more cases. Everything else is unknown.
"""

from qnnlint.ort.verdict import Refusal

_FLOATS = ("float32", "float16")
_USUAL_RANK = 4
_TESTED_RANKS = {"Reshape": 5, "Pad": 5, "Expand": 6}
_TESTED = {
    "Reshape": ("int32",),
    "Cast to float32": ("int32", "uint8"),
    "Cast to int32": ("float32", "int64", "int64/in"),
    "DequantizeLinear to float32": ("uint8",),
    "DequantizeLinear to float16": ("uint8",),
}
# Qualcomm's op definitions exclude Softplus, and the GPU library names no kernel for NonZero or OneHot.
_UNDOCUMENTED = ("Bernoulli", "NonZero", "OneHot", "RandomNormalLike", "RandomUniformLike", "Softplus")
_DISABLED = "is disabled as not working"
_REMEDY = "confirm it with --runtime-check on the device"
_NO_IS_NAN = Refusal(
    "op",
    "the GPU library of onnxruntime-qnn 2.7.0 names no kernel for IsNaN",
    "remove the test if no NaN can arise, or write it as Not(Equal(x, x))",
    "source",
    rewrites=("lower-is-nan",),
)


def untested(subject: str) -> Refusal:
    reason = f"no upstream test or document covers {subject} on the GPU, nor does any result from a device"
    return Refusal("gpu-untested", reason, _REMEDY, "source", "unknown")


def known_broken(subject: str) -> Refusal:
    reason = f"the provider's own GPU test of {subject} {_DISABLED}"
    return Refusal("gpu-untested", reason, _REMEDY, "source", "unknown")


def is_known_broken(refusal: Refusal) -> bool:
    """Such a test is about particular sizes, so a result for other sizes does not outweigh it."""
    return refusal.reason.endswith(_DISABLED)


def gpu_doubt(form: str, element: str, rank: int) -> Refusal | None:
    """An `unknown` verdict, unless the case is documented or tested to work, or has no kernel."""
    op_type = form.split()[0]
    subject, dtype = form.partition("/")[0], element.partition("/")[0]
    if element.startswith("q") or op_type == "QuantizeLinear":
        return None  # quantised activations are a failure of the whole model, reported once
    if op_type == "IsNaN":
        return _NO_IS_NAN
    all_float = element in _FLOATS and (op_type != "Cast" or form.endswith(_FLOATS))
    if op_type in _UNDOCUMENTED or not (all_float or element in _TESTED.get(form, ())):
        return untested(f"{subject} {'from' if op_type == 'Cast' else 'of'} {dtype}")
    return untested(f"{subject} at rank {rank}") if rank > _TESTED_RANKS.get(op_type, _USUAL_RANK) else None
