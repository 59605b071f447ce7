"""What is known of the GPU backend beyond the provider's own checks.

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
# Upstream's GPU tests of these are disabled as not working.
_DISABLED = ("ArgMax", "ArgMin")
_TESTED_REFLECT_RANK = 4
_UNDOCUMENTED = ("Bernoulli", "RandomNormalLike", "RandomUniformLike", "OneHot", "TopK")
_REMEDY = "confirm it with --runtime-check on the device"


def untested(subject: str) -> Refusal:
    reason = f"no upstream test or document covers {subject} on the GPU"
    return Refusal("gpu-untested", reason, _REMEDY, "source", "unknown")


def known_broken(subject: str) -> Refusal:
    reason = f"the provider's own GPU test of {subject} is disabled as not working"
    return Refusal("gpu-untested", reason, _REMEDY, "source", "unknown")


def gpu_doubt(form: str, element: str, rank: int) -> Refusal | None:
    """An `unknown` verdict, unless the case is documented or tested to work."""
    op_type = form.split()[0]
    subject, dtype = form.partition("/")[0], element.partition("/")[0]
    if element.startswith("q") or op_type == "QuantizeLinear":
        return None  # quantised activations are a failure of the whole model, reported once
    if op_type in _DISABLED or (form == "Pad in reflect mode" and rank != _TESTED_REFLECT_RANK):
        return known_broken(subject)
    all_float = element in _FLOATS and (op_type != "Cast" or form.endswith(_FLOATS))
    if op_type in _UNDOCUMENTED or not (all_float or element in _TESTED.get(form, ())):
        return untested(f"{subject} {'from' if op_type == 'Cast' else 'of'} {dtype}")
    return untested(f"{subject} at rank {rank}") if rank > _TESTED_RANKS.get(op_type, _USUAL_RANK) else None
