"""The verdict of the GPU's driver, as Microsoft reports it from a device. `python -m tools.winml` distils the table."""

from qnnlint.ort.simplify.layout import LAYOUT_SENSITIVE
from qnnlint.ort.verdict import Effect, Refusal
from qnnlint.qnn.profile import GPU_CLASS, Profile
from qnnlint.qnn.support.gpu import is_known_broken
from qnnlint.qnn.support.gpu_forms import Form, form_of, simpler_forms
from qnnlint.qnn.support.measured import HIGH_RANK
from qnnlint.qnn.support.operand_types import after_layout
from qnnlint.qnn.support.refusals import either
from qnnlint.qnn.support.table import ACCEPTED, FAILS, REFUSED, TOP_RANK, UNPROBED, SupportTable
from qnnlint.qnn.unit import Unit

MIXED, RUN_FAILS = "?", "R"
_EFFECTS: dict[str, tuple[Effect, str]] = {
    REFUSED: ("cpu", "refuse"),
    FAILS: ("fails", "claim, and then fail on,"),
    RUN_FAILS: ("run-fails", "compile, and then fail to run,"),
    MIXED: ("unknown", "take only some cases of"),
}
_NEVER_TAKEN = ("float64", "int8", "int16", "uint16", "uint64")
_OTHER_FLOAT = {"float16": "float32", "float32": "float16"}
_BEST_TYPES = ("int32", "float32", "float16")


def with_reports(checked: Refusal | None, unit: Unit, profile: Profile) -> Refusal | None:
    """The provider's own refusal comes first. Then a result from a device outranks what upstream tests or documents."""
    if (checked is not None and checked.effect != "unknown") or unit.is_qdq_group:
        return checked
    table, form = profile.gpu_reports, form_of(unit)
    mark = reported_mark(table, form)
    if mark == UNPROBED:
        for simpler in simpler_forms(unit, form):  # one variant that is not taken is enough
            if (mark := reported_mark(table, simpler)) in (REFUSED, FAILS):
                return _refusal(table, simpler, mark)
        return _by_type_alone(table, form, unit) or checked
    if mark == ACCEPTED:
        return checked if checked and is_known_broken(checked) else None
    return _refusal(table, form, mark)


def reported_mark(table: SupportTable, form: Form) -> str:
    """A rank that was not tried is judged by the other float type, and then by its neighbours.

    What works at a rank is taken to work below it.
    """
    marks, rank = _marks(table, form), min(form.rank, TOP_RANK)
    if marks[rank] != UNPROBED:
        return marks[rank]
    if (
        form.element in _OTHER_FLOAT
        and _marks(table, form._replace(element=_OTHER_FLOAT[form.element]))[rank] == ACCEPTED
    ):
        return ACCEPTED
    if ACCEPTED not in marks:  # what happens at a usual rank is down to the type or the form
        return marks[:HIGH_RANK].lstrip(UNPROBED)[:1] or UNPROBED
    if marks[rank:].lstrip(UNPROBED).startswith(ACCEPTED):
        return ACCEPTED
    if form.element == "int64":  # between its Casts, the op is one of int32
        return reported_mark(table, form._replace(element="int32"))
    below = marks[:rank].rstrip(UNPROBED)[-1:]
    usual = rank < HIGH_RANK and not marks[rank:HIGH_RANK].strip(UNPROBED)  # and no usual rank above it is refused
    return below if below == REFUSED or (below == ACCEPTED and usual) else UNPROBED


def _marks(table: SupportTable, form: Form) -> str:
    tried = form.element in table.rows(form.name, GPU_CLASS)
    return table.ranks(form.name, form.element, GPU_CLASS) if tried else UNPROBED * (TOP_RANK + 1)


def _by_type_alone(table: SupportTable, form: Form, unit: Unit) -> Refusal | None:
    """For a form that was not tried with this type, which the op took in no other form, or no op took at all."""
    if form.element in _NEVER_TAKEN and not unit.node.is_qdq:
        reason = f"the GPU is reported to take {form.element} in no op"
        refusal = Refusal(
            "dtype", reason, f"compute it in {'float32' if 'float' in form.element else 'int32'}", "reported"
        )
        return after_layout(refusal) if unit.op_type in LAYOUT_SENSITIVE else refusal
    names = [name for name in table.contents["forms"] if name.split()[0] == form.name.split()[0] != "Cast"]
    if any(table.takes(name, form.element, GPU_CLASS) for name in names):
        return None
    for other in (form._replace(name=name, remedy="") for name in names):
        if (mark := reported_mark(table, other)) == (FAILS if unit.op_type in LAYOUT_SENSITIVE else REFUSED):
            return _refusal(table, other, mark)
    return None


def _refusal(table: SupportTable, form: Form, mark: str) -> Refusal:
    """Blames the variant if the plain op would do, then the rank if another would, then the type."""
    effect, verb = _EFFECTS[mark]
    reason = f"the GPU is reported to {verb} {form.element} {form.name}"
    if mark == MIXED:
        remedy = "confirm it with --runtime-check on the device"
        return Refusal("gpu-untested", f"{reason} at rank {form.rank}", remedy, "reported", effect)
    ranks = [rank for rank, each in enumerate(table.ranks(form.name, form.element, GPU_CLASS)) if each == ACCEPTED]
    types = table.accepted(form.name, GPU_CLASS)
    if form.remedy and reported_mark(table, form._replace(name=form.name.split()[0])) == ACCEPTED:
        cause, reason, remedy = "attribute", f"{reason} at rank {form.rank}", form.remedy
    elif ranks:
        nearest = min(ranks, key=lambda rank: abs(rank - form.rank))
        cause, reason = "rank", f"{reason} at rank {form.rank}; accepted: rank {either(ranks)}"
        remedy = f"{'merge axes' if nearest < form.rank else 'add axes of size 1'} with a Reshape, to rank {nearest}"
    elif types:
        best = (name for name in _BEST_TYPES["float" in form.element :] if name in types)
        cause, reason = "dtype", f"{reason}; accepted: {either(types)}"
        remedy = f"compute it in {next(best, types[0])}"
    elif form.name.startswith("Cast"):
        cause, remedy = "dtype", "cast to float32, float16, int32, uint8 or bool"
    else:
        cause, remedy = "op", form.remedy or "write it with other ops, or do this step in the application"
    return Refusal(cause, reason, remedy, "reported", effect)
