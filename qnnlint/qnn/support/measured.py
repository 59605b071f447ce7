"""The table's verdict on an op's element type and rank, put into words."""

from qnnlint.ort.verdict import NO_FLOAT, Effect, Refusal
from qnnlint.qnn.profile import BF16_CLASS, WITHOUT_FP16_CLASS, Profile, class_of_chip
from qnnlint.qnn.support import table
from qnnlint.qnn.support.gpu import gpu_doubt
from qnnlint.qnn.support.refusals import either, wrong_rank
from qnnlint.qnn.unit import Operand, Unit
from qnnlint.target.chips import DEFAULT_CHIP

HIGH_RANK = 5

_EFFECTS: dict[str, Effect] = {table.FAILS: "fails", table.CRASHES: "crashes"}
_NEWER_CLASSES = ("v69", "v73", "v75", "v79", "v81", "v85")
_ELSEWHERE = "do this step in the application"
_KEEP_ENCODING = ("Flatten", "Gather", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
_QUANT_TYPES = {"quint16": "QUInt16", "quint8": "QUInt8"}


def element_of(unit: Unit, operand: Operand) -> str:
    """The table's name for the operand's type.

    The provider narrows a 64-bit tensor that is no input or output of the model, so those ends are named too.
    """
    dtype = operand.dtype
    if operand.quant is not None and not unit.node.is_qdq:
        return "q" + dtype
    if dtype not in ("float64", "int64"):
        return dtype
    edge_in = any(other is not None and other.at_edge and other.dtype == dtype for other in unit.inputs)
    edge_out = any(other is not None and other.at_edge and other.dtype.endswith("64") for other in unit.outputs)
    ends = ("" if edge_in else "in") + ("" if edge_out or unit.op_type in ("Cast", "CastLike") else "out")
    return f"{dtype}/{ends}" if ends else dtype


def measured(
    unit: Unit,
    profile: Profile,
    form: str = "",
    *,
    operand: Operand | None = None,
    element: str = "",
    rank: int | None = None,
) -> Refusal | None:
    """The form defaults to the op type, the operand to the first input, and the rank to its or the result's."""
    operand = operand or unit.inputs[0]
    if operand is None:
        return None
    if rank is None:
        result = unit.outputs[0]
        rank = max(operand.rank, result.rank if result else 0)
    form = form or unit.op_type
    element = element or element_of(unit, operand)
    chip_class = profile.chip_class
    mark = profile.support.mark(form, element, rank, chip_class)
    if mark in _EFFECTS and element.startswith("int64") and not _wide_edge_of_rank(unit, rank):
        mark = profile.support.mark(form, "int32", rank, chip_class)  # only the Cast at the edge would have failed
    if mark == table.ACCEPTED:
        return gpu_doubt(form, element, rank) if profile.is_gpu else _per_channel(unit)
    refusal = _explain(unit, profile, form, element, rank)
    if mark == table.REFUSED:
        return refusal
    return refusal._replace(
        reason=f"{refusal.reason}; the provider claims the node, so it cannot fall back", effect=_EFFECTS[mark]
    )


def _wide_edge_of_rank(unit: Unit, rank: int) -> bool:
    operands = unit.inputs + unit.outputs
    return any(each and each.at_edge and each.dtype == "int64" and each.rank == rank for each in operands)


def _per_channel(unit: Unit) -> Refusal | None:
    """The validator lets a per-channel operand through, though none of these ops has a kernel for one."""
    if len(unit.nodes) == 1 or unit.op_type in _KEEP_ENCODING:
        return None
    for operand in unit.inputs + unit.outputs:
        if operand is not None and operand.quant is not None and operand.quant.per_channel:
            reason = f"an operand of {unit.op_type} is quantised per channel, which the compiler fails on"
            remedy = "quantise it per tensor; keep per-channel scales for the weights of Conv, MatMul and Gemm"
            return Refusal("per-channel", reason, remedy, effect="fails")
    return None


def no_float(profile: Profile) -> Refusal:
    return Refusal(
        NO_FLOAT,
        f"{profile.chip.part} has no float support on its NPU, and runs only quantised ops",
        "quantise the model with quantize_static and get_qnn_qdq_config from onnxruntime.quantization",
    )


def _words(element: str) -> str:
    return f"quantised {element[1:]}" if element.startswith("q") else element.partition("/")[0] or "an unknown type"


def _explain(unit: Unit, profile: Profile, form: str, element: str, rank: int) -> Refusal:
    """Blames the chip if another would do, then the rank if another would do, then the type."""
    chip_class = profile.chip_class
    subject = form.partition("/")[0]

    def takes(other_class: str) -> bool:
        return profile.support.mark(form, element, rank, other_class) == table.ACCEPTED

    if chip_class == BF16_CLASS and takes(class_of_chip(profile.chip)):
        reason = f"with htp_bf16_enable=1 the provider does not take {subject} of {_words(element)}"
        return Refusal("bf16", reason, "remove the option, so that float32 runs as float16")
    marks = profile.support.ranks(form, element, chip_class)
    if profile.is_htp and not profile.chip.has_float and table.ACCEPTED not in marks:
        usual = profile.support.ranks(form, element, class_of_chip(DEFAULT_CHIP))
        if table.ACCEPTED in usual and "float" in form + element:
            return no_float(profile)
    if table.ACCEPTED in marks:
        least, most = marks.index(table.ACCEPTED), marks.rindex(table.ACCEPTED)
        reason = f"{subject} of {_words(element)} has rank {rank}; accepted: rank {least} to {most}"
        return wrong_rank(unit, "input", rank, least, most)._replace(reason=reason)
    accepted = profile.support.accepted(form, chip_class)
    if f"{_words(element)}/inout" in accepted:
        reason = f"{subject} does not take {_words(element)} where that is an input or output of the model"
        return Refusal("dtype", reason, f"declare that input or output as {_words(element).replace('64', '32')}")
    accepted = [name for name in accepted if "/" not in name and not name.endswith("int4")]
    remedy = _type_remedy(element, accepted)
    if chip_class == WITHOUT_FP16_CLASS and takes(f"v{profile.chip.arch}"):
        reason = f"{subject} of {_words(element)} needs fp16, which {profile.chip.part} lacks"
        return Refusal("chip", reason, remedy or "target a newer chip")
    newer = [name for name in _NEWER_CLASSES if int(name[1:]) > profile.chip.arch and takes(name)]
    if profile.is_htp and newer:
        reason = f"{subject} of {_words(element)} needs HTP {newer[0]}, and {profile.chip.part} is v{profile.chip.arch}"
        return Refusal("chip", reason, remedy or "target a newer chip")
    if not accepted:
        return Refusal("dtype", f"{subject} does not run on this {profile.device} at any type", _ELSEWHERE)
    choices = [name for name in accepted if not name.startswith("q")]
    if quantised := [name[1:] for name in accepted if name.startswith("q")]:
        choices.append(f"quantised {'/'.join(quantised)}")
    reason = f"{subject} does not take {_words(element)}; accepted: {either(choices)}"
    return Refusal("dtype", reason, remedy or _ELSEWHERE)


def _type_remedy(element: str, accepted: list[str]) -> str:
    if element.startswith("q"):
        by_width = sorted(_QUANT_TYPES, key=lambda name: name.endswith("16") != element.endswith("16"))
        if name := next((name for name in by_width if name in accepted), None):
            return f"quantise with activation_type=QuantType.{_QUANT_TYPES[name]}"
        return "leave it in float: name it in the quantiser's nodes_to_exclude" if "float32" in accepted else ""
    preferred = ("float32", "float16") if "float" in element else ("int32", "float32")
    if name := next((name for name in preferred if name in accepted), None):
        return f"compute it in {name}"
    if any(name.startswith("q") for name in accepted):
        return "quantise it, with a DequantizeLinear before it and a QuantizeLinear after"
    return f"compute it in {accepted[0]}, if its values allow" if accepted else ""
