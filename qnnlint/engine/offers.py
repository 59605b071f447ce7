"""Puts a diagnostic to the rewrites, to learn what `--fix` would do about it."""

from __future__ import annotations

from collections.abc import Hashable

from qnnlint.finding import Fix
from qnnlint.rewrites.changes import sample_change
from qnnlint.rewrites.fault import Fault, PlacedModel
from qnnlint.rules.rule import Context, Diagnostic


def placed_model(ctx: Context) -> PlacedModel:
    return PlacedModel(ctx.graph, ctx.target, ctx.placement, ctx.settings.max_memory)


def fault_of(rule_id: str, said: Diagnostic) -> Fault:
    return Fault(rule_id, said.nodes, said.affected, said.rewrites, said.refused, said.fails, said.only_speed)


def offer(rule_id: str, said: Diagnostic, ctx: Context) -> Fix | None:
    """The fix for a diagnostic, if there is one. Those that differ only in their place share one answer."""
    offers = ctx.shared(_no_offers_yet)
    alike = (rule_id, said.key, said.message, *said.rewrites, *(node.op_type for node in said.nodes[:1]))
    if alike not in offers:
        change = sample_change(fault_of(rule_id, said), ctx.shared(placed_model))
        offers[alike] = change and Fix("safe" if change.safe else "unsafe", change.description, automatic=True)
    return offers[alike]


def _no_offers_yet(ctx: Context) -> dict[Hashable, Fix | None]:
    return {}
