"""The changes that the user asks for by name: sizes, constant inputs and a cut. No finding has to call for them."""

from typing import Any

from qnnlint.config.settings import Settings
from qnnlint.engine import analyse
from qnnlint.errors import QnnlintError
from qnnlint.model.graph import Graph
from qnnlint.model.model_file import ModelFile
from qnnlint.rewrites import whole_model
from qnnlint.rewrites.edit import Change
from qnnlint.rewrites.fault import Fault
from qnnlint.rules.shared.size_advice import size_advice
from qnnlint.rules.shared.size_trials import faults_of
from qnnlint.schemas.fixes import InterfaceChange
from qnnlint.target import Target
from qnnlint.wording import listing

_FAULT = Fault("dynamic-shape", (), (), (), refused=False, fails=False)


def refuse_impossible_sizes(file: ModelFile, target: Target, graph: Graph) -> None:
    """No fix can mend a size of the user's that an op cannot take. `file` is the model before it is adapted."""
    if any(graph.info.assumed) and (faults := faults_of(graph)):
        ctx = analyse(file, target, Settings(select=()))[0]
        for node, advice in ctx.shared(size_advice).items():
            complaint = next(why for each, why in faults.items() if each.name == node.name)
            help_line = advice.help.replace("\n", ": ")
            raise QnnlintError(f"{node.op_type} '{node.name}' cannot run: {complaint}; {help_line}")


def with_blame(problem: str, graph: Graph) -> str:
    """Why a model does not run on the CPU provider, which may be the fault of what the user gave."""
    assumed = graph.info.assumed
    given = ["sizes"] * bool(assumed.dims) + ["constants"] * bool(assumed.consts)
    if not given:
        return f"the model does not run on the CPU: {problem}"
    which = listing(given)
    return f"the model does not run on the CPU with the {which} given: {problem}; check them, or give --inputs"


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
