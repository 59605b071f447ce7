"""Says which operand a form refuses, what it would take, and the quantiser setting that gives that."""

from collections.abc import Mapping

from qnnlint.ops.quantisation import BLOCKED, PER_CHANNEL, PER_TENSOR
from qnnlint.ort.verdict import NO_FLOAT, Effect, Refusal
from qnnlint.qnn.profile import BF16_CLASS, WITHOUT_FP16_CLASS, Profile, class_of_chip
from qnnlint.qnn.support import table
from qnnlint.qnn.support.measured import no_float
from qnnlint.qnn.support.operand_kinds import OUTPUT, SYMMETRIC, OperandKind
from qnnlint.qnn.support.refusals import either
from qnnlint.qnn.unit import Unit
from qnnlint.target import CHIPS

_EFFECTS: dict[str, Effect] = {table.FAILS: "fails", table.CRASHES: "crashes"}
_QUANT_TYPES = {
    "uint8": "QUInt8",
    "int8": "QInt8",
    "uint16": "QUInt16",
    "int16": "QInt16",
    "uint4": "QUInt4",
    "int4": "QInt4",
}


def _subject(unit: Unit, form: str) -> str:
    """`depthwise Conv`: the op as the model names it, with the words that tell its form."""
    words = form.partition(" ")[2]
    return unit.op_type if words.startswith("by ") else f"{words} {unit.op_type}".lstrip()


def _newer_classes(profile: Profile) -> dict[int, str]:
    if profile.chip_class == BF16_CLASS:
        return {}
    newer = (chip for chip in CHIPS.values() if chip.arch > profile.chip.arch)
    return dict(sorted((chip.arch, class_of_chip(chip)) for chip in newer if chip.has_float == profile.chip.has_float))


def _chip(profile: Profile) -> str:
    return f"{profile.chip.part} is v{profile.chip.arch}"


def wrong_input(unit: Unit, profile: Profile, form: str, kind: OperandKind) -> Refusal:
    subject, here = _subject(unit, form), profile.chip_class
    if kind.granularity not in ("", PER_TENSOR):
        reason = f"{subject}'s input is quantised {kind.granularity}; accepted: one scale for the whole tensor"
        return Refusal("quantisation", reason, "quantise activations per tensor")
    taken = profile.support.accepted(form, here)
    quantised = [element[1:] for element in taken if element.startswith("q")]
    setting = f"activation_type=QuantType.{_QUANT_TYPES[_nearest(kind.dtype, quantised)]}" if quantised else ""
    needs_float = profile.support.takes(form, kind.element, "v73") and not profile.support.takes(
        form, kind.element, "v73q"
    )
    if not profile.chip.has_float and (needs_float or not taken):
        if quantised and not kind.granularity:
            return no_float(profile)
        reason = f"HTP computes {subject} only in floating point, which {profile.chip.part} lacks"
        return Refusal(NO_FLOAT, reason, "keep it out of the model, or target a chip with floating point")
    if here == BF16_CLASS and profile.support.takes(form, kind.element, class_of_chip(profile.chip)):
        reason = f"HTP has no bfloat16 {subject}, and htp_bf16_enable=1 asks for one"
        return Refusal("bf16", reason, "drop the provider option htp_bf16_enable")
    if here == WITHOUT_FP16_CLASS and profile.support.takes(form, kind.element, f"v{profile.chip.arch}"):
        reason = f"{subject} on {kind.type_name} needs fp16, which {profile.chip.part} lacks"
        return Refusal("chip", reason, f"quantise it with {setting}" if setting else "target a newer chip")
    for arch, newer in _newer_classes(profile).items():
        if profile.support.takes(form, kind.element, newer):
            reason = f"{subject} on {kind.type_name} needs HTP v{arch} or later, and {_chip(profile)}"
            return Refusal(
                "chip", reason, f"quantise it with {setting}" if setting else f"target a chip with v{arch} or later"
            )
    names = [f"quantised {element[1:]}" if element.startswith("q") else element for element in taken]
    reason = f"{subject}'s input is {kind.type_name}; accepted: {either(names) or 'none on this chip'}"
    if setting and (kind.granularity or "float32" not in taken):
        return Refusal("dtype", reason, f"quantise it with {setting}")
    return Refusal("dtype", reason, "compute it in float32" if "float32" in taken else "keep it out of the model")


def _nearest(dtype: str, accepted: list[str]) -> str:
    """A type of the same width if there is one."""
    return next((name for name in accepted if name.removeprefix("u") == dtype.removeprefix("u")), accepted[0])


def _describe(kind: OperandKind) -> str:
    if not kind.granularity:
        return kind.type_name
    words = [kind.granularity] * (kind.granularity != PER_TENSOR) + ["asymmetric"] * (kind.zero_point != SYMMETRIC)
    return " ".join([*words, kind.dtype]) if words else kind.type_name


def _alternatives(role: str, kind: OperandKind, marks: Mapping[OperandKind, str]) -> tuple[str, str]:
    """What is accepted and how to get it, changing as little as possible."""
    good = [other for other, mark in marks.items() if mark == table.ACCEPTED]
    if not good:
        return "nothing of this type", "compute it in float32"
    if kind._replace(zero_point=SYMMETRIC) in good:
        option = "WeightSymmetric" if kind.constant else "ActivationSymmetric"
        return f"symmetric {kind.dtype}", f"quantise the {role} symmetrically (extra_options={{'{option}': True}})"
    signed = kind._replace(dtype=kind.dtype.removeprefix("u"), zero_point=SYMMETRIC)
    if kind.granularity == PER_CHANNEL and signed in good:
        return (
            f"symmetric {signed.dtype}",
            f"quantise the {role} with weight_type=QuantType.{_QUANT_TYPES[signed.dtype]}",
        )
    if kind.granularity != PER_TENSOR and kind._replace(granularity=PER_TENSOR, zero_point=SYMMETRIC) in good:
        if kind.granularity == BLOCKED:
            remedy = "quantise the weight per channel, or the activations to 16 bits (QuantType.QUInt16)"
            return "one scale per tensor or channel", remedy
        return "one scale for the whole tensor", f"quantise the {role} per tensor (per_channel=False for this node)"
    if kind._replace(constant=True) in good and kind.dtype.startswith("int") and role == "second input":
        return "unsigned activations", "quantise with activation_type=QuantType.QUInt16 or QuantType.QUInt8"
    if kind._replace(constant=True) in good:
        return "a constant", f"store the {role} in the model as an initializer"
    alike = [other for other in good if other.constant == kind.constant and other.granularity == kind.granularity]
    types = list(dict.fromkeys(other.dtype for other in alike or good))
    if not good[0].granularity:
        return either(types), f"give the {role} the input's type"
    if role in ("bias", OUTPUT):
        return f"quantised {types[0]}", f"quantise the {role} too, to {types[0]}"
    best = "int8" if kind.granularity == PER_CHANNEL and "int8" in types else types[0]
    setting = f"{'weight' if kind.constant else 'activation'}_type=QuantType.{_QUANT_TYPES[best]}"
    return either(types), f"quantise the {role} to {best} ({setting}, or a TensorQuantOverrides entry for it alone)"


def wrong_operand(
    unit: Unit, profile: Profile, form: str, element: str, role: str, kind: OperandKind, mark: str
) -> Refusal:
    subject, marks = _subject(unit, form), profile.support.operands(form, element, profile.chip_class)[role]
    effect = _EFFECTS.get(mark, "cpu")
    if table.ACCEPTED not in marks.values() and not element.startswith("q"):
        refusal = wrong_input(unit, profile, form, OperandKind(element))
        return refusal._replace(effect=effect)
    named = role if kind.constant or role == OUTPUT else "second input" if role == "weight" else f"computed {role}"
    accepted, remedy = _alternatives(named.removeprefix("computed "), kind, marks)
    situation = f"{subject}'s input is {element.removeprefix('q')} and its {named} is {_describe(kind)}"
    for arch, newer in _newer_classes(profile).items():
        if profile.support.operands(form, element, newer).get(role, {}).get(kind) == table.ACCEPTED:
            reason = f"{situation}, which needs HTP v{arch} or later, and {_chip(profile)}"
            return Refusal("chip", reason, remedy, effect=effect)
    if kind.granularity == BLOCKED and not profile.chip.has_float and element.endswith("16"):
        reason = f"{situation}, which needs floating point, and {profile.chip.part} has none"
        return Refusal(NO_FLOAT, reason, f"quantise the {role} per channel", effect=effect)
    verdict = ", which validates and then fails to compile" if effect != "cpu" else ""
    return Refusal("quantisation", f"{situation}{verdict}; accepted: {accepted}", remedy, effect=effect)
