"""The changes that the user asks for by name: sizes, constant inputs and a cut. No finding has to call for them."""

from typing import Any

from qnnlint.model.graph import Graph
from qnnlint.rewrites import whole_model
from qnnlint.rewrites.edit import Change
from qnnlint.rewrites.fault import Fault
from qnnlint.schemas.fixes import InterfaceChange

_FAULT = Fault("dynamic-shape", (), (), (), refused=False, fails=False)


def requested_change(graph: Graph) -> Change | None:
    """The first draft has the constants and the cut already. This writes in the sizes, and folds what they decide."""
    assumed = graph.info.assumed
    if not any(assumed):
        return None
    return Change(_FAULT, (whole_model.FIX_DIMENSIONS if assumed.dims else whole_model.FOLD_CONSTANTS,))


def requested_entries(graph: Graph) -> list[dict[str, Any]]:
    """The report's entries for what the first draft has."""
    assumed = graph.info.assumed
    kinds = [whole_model.CONSTANT_INPUTS] * bool(assumed.consts) + [whole_model.CUT_MODEL] * bool(assumed.cut_at)
    shared: dict[str, Any] = {"rule": _FAULT.reporter, "safety": "safe", "nodes": [], "error": None}
    return [{"id": kind.id, "description": kind.description, **shared} for kind in kinds]


def interface_changes(whole: Graph, adapted: Graph) -> list[InterfaceChange]:
    """The inputs and outputs that the constants and the cut have removed or added."""
    before, after = ({x.name: x.describe() for x in (*each.inputs, *each.outputs)} for each in (whole, adapted))
    consts = adapted.info.assumed.consts
    return [
        {
            "name": name,
            "before": before.get(name, "an inner tensor"),
            "after": f"the output {after[name]}" if name in after else "a constant" if name in consts else "gone",
        }
        for name in before | after
        if (name in before) != (name in after)
    ]
