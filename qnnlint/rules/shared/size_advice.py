"""Which of the user's `--dim` values gives an op a size that it cannot take, and which values would fit."""

from collections.abc import Iterator, Mapping

from qnnlint.model.graph import Node
from qnnlint.placement.placement import Placement
from qnnlint.rules.rule import Context
from qnnlint.shell import command_line, flag_words
from qnnlint.wording import listing

_MULTIPLES = (2, 4, 8, 16, 32, 64)  # what strides and blocks usually ask for
_FACTORS = (2, 3, 4, 16, 256)
_MOST_DIMS = 8  # each costs a reading of the model


def size_advice(ctx: Context) -> dict[Node, str]:
    """The help for each size fault. The model is read again with other sizes, to see which of them matter."""
    faults, given = ctx.placement.size_faults, ctx.target.dims
    declared = {dim for shape in ctx.graph.info.declared_shapes.values() for dim in shape or ()}
    causes: dict[Node, list[str]] = {node: [] for node in faults}
    for name in [name for name in given if name in declared][: _MOST_DIMS if faults else 0]:
        others = [ctx.placement_with({name: size}) for size in (given[name] + 1, 4 * given[name])]
        for node in faults:
            if any(_alters(node, ctx.placement, other) for other in others):
                causes[node].append(name)
    blamed = {name: given[name] for names in causes.values() for name in names}
    fitting = next((dims for dims in _candidates(blamed) if _fits(ctx.placement_with(dims))), None)
    return {node: _help({name: given[name] for name in names}, fitting) for node, names in causes.items()}


def _alters(node: Node, before: Placement, after: Placement) -> bool:
    """Whether a node's fault is changed or gone, and not just hidden behind a new one."""
    now = {each.name: fault for each, fault in after.size_faults.items()}
    if node.name in now:
        return not set(before.size_faults[node].misfit.complaints) <= set(now[node.name].misfit.complaints)
    known = {each.name for each in before.size_faults}
    return all(each.name in known or each.index > node.index for each in after.size_faults)


def _fits(placement: Placement) -> bool:
    return not placement.graph.info.invalid_nodes and not placement.size_faults


def _candidates(dims: Mapping[str, int]) -> Iterator[dict[str, int]]:
    """The sizes rounded up, multiplied, and then rounded down to a power of two or to 1."""
    options = [{name: size + -size % step for name, size in dims.items()} for step in _MULTIPLES]
    options += [{name: size * factor for name, size in dims.items()} for factor in _FACTORS]
    options += [{name: 1 << max((size - 1).bit_length() - 1, 0) for name, size in dims.items()}]
    options += [{**dims, name: 1} for name in dims]
    return (option for place, option in enumerate(options) if option != dims and option not in options[:place])


def _flags(dims: Mapping[str, int]) -> list[str]:
    return [command_line(*flag_words("--dim", f"{name}={size}")) for name, size in dims.items()]


def _help(blamed: Mapping[str, int], fitting: Mapping[str, int] | None) -> str:
    if not blamed:
        return "the size is fixed in the file: export the model again, with an input size that this op can take"
    advice = f"every op fits with {' '.join(_flags(fitting))}" if fitting else "use a size that the model was made for"
    return f"the size comes from {listing(_flags(blamed))}; {advice}"
