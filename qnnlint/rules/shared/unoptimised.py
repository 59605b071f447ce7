"""What a session loses by turning the runtime's optimisers off."""

from dataclasses import replace
from typing import NamedTuple

from qnnlint.model.graph import Node
from qnnlint.placement.placement import Placement
from qnnlint.placement.predict import place
from qnnlint.rules.rule import Context


class Loss(NamedTuple):
    option: str  # as `KEY=VALUE`
    optimised: Placement  # without the option
    nodes: list[Node]  # on the CPU only because of it


def optimiser_loss(ctx: Context) -> Loss | None:
    """None when every optimiser that matters runs."""
    options = ctx.target.session_options
    if not options:
        return None
    from qnnlint.target.options.attributes import ATTRIBUTES, LEVEL
    from qnnlint.target.options.optimisers import DISABLE_KEY, disabled_optimisers, disabling_option

    if not disabled_optimisers(ctx.target) or ctx.placement.startup.decides:
        return None
    others = {key: value for key, value in options.items() if key not in (LEVEL, ATTRIBUTES[LEVEL].key, DISABLE_KEY)}
    optimised = place(ctx.graph, replace(ctx.target, session_options=others))
    nodes = [node for node in ctx.placement.cpu_nodes if node not in optimised.cpu_nodes]
    return Loss(disabling_option(ctx.target), optimised, sorted(nodes, key=lambda node: (node.is_qdq, node.index)))
