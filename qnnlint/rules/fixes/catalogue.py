"""The changes that answer each rule. A lint offers them and `--fix` applies them, so the two cannot disagree."""

from __future__ import annotations

from collections.abc import Iterator

from qnnlint.finding import Fix
from qnnlint.rules.fixes import whole_model
from qnnlint.rules.fixes.edit import Change, Request, change_of
from qnnlint.rules.fixes.fallbacks import mend_data_dependence, mend_refusals
from qnnlint.rules.fixes.recipe import Recipe
from qnnlint.rules.fixes.recipes import arithmetic, convolution, numbers, quantised, windows
from qnnlint.rules.fixes.site import Site
from qnnlint.rules.rule import Context, Diagnostic

# Rules whose findings name nodes that the target refuses, or fails on.
REFUSAL_RULES = ("unsupported-op", "session-failure", "run-failure", "control-flow")
# Rules with a cure of their own, for each node of the finding that it fits.
CURES: dict[str, tuple[Recipe, ...]] = {
    "qdq-on-gpu": (quantised.strip_qdq,),
    "float-min-mask": (numbers.clamp_mask,),
    "vanishing-floor": (numbers.lift_floor,),
    "operand-out-of-range": (numbers.multiply_by_reciprocal, numbers.clip_operand, arithmetic.lower_mod),
    "fp16-norm-overflow": (numbers.prescale_norm,),
    "norm-gain-shape": (numbers.spread_gain,),
    "wide-conv-padding": (convolution.pad_unevenly,),
    "inexact-resize-scale": (windows.lower_resize,),
    "resize-nearest-mode": (windows.lower_resize,),
}


def changes_for(rule: str, diagnostic: Diagnostic, ctx: Context, request: Request) -> Iterator[Change]:
    """What would mend a diagnostic."""
    whole = whole_model.remedy_for(rule, diagnostic, ctx)
    if whole is not None:
        yield from [] if (whole.id, "") in request.barred else [Change(rule, (whole,))]
    elif rule in REFUSAL_RULES:
        yield from mend_refusals(rule, diagnostic, ctx, request)
    elif diagnostic.key == "data-dependent":
        yield from mend_data_dependence(rule, diagnostic, ctx, request)
    elif rule in CURES:
        yield from _cures(rule, diagnostic, ctx, request)


def _cures(rule: str, diagnostic: Diagnostic, ctx: Context, request: Request) -> Iterator[Change]:
    site = Site(ctx.graph)
    # The finding names a norm's square, and the cure replaces its root.
    named = [*diagnostic.nodes, *diagnostic.affected][-1:] if rule == "fp16-norm-overflow" else diagnostic.nodes
    nodes = [node for node in named if site.holds(node)]
    recipes = [recipe for recipe in CURES[rule] if request.unsafe or recipe.remedy.safe]
    attempts = ((recipe.edit(n, site) for recipe in recipes if request.allows(recipe.remedy, n)) for n in nodes)
    edits = filter(None, (next(filter(None, attempt), None) for attempt in attempts))
    yield from (change_of(rule, [edit]) for edit in edits)


def offer(rule: str, diagnostic: Diagnostic, ctx: Context) -> Fix | None:
    """The fix for a finding. Diagnostics that differ only in their place share one answer."""
    offers = ctx.shared(_no_offers_yet)
    alike = (rule, diagnostic.key, diagnostic.message, *(node.op_type for node in diagnostic.nodes[:1]))
    if alike not in offers:
        requests = (Request(unsafe=unsafe, sample=True) for unsafe in (False, True))
        change = next((change for request in requests for change in changes_for(rule, diagnostic, ctx, request)), None)
        offers[alike] = change and Fix("safe" if change.safe else "unsafe", change.description)
    return offers[alike]


def _no_offers_yet(ctx: Context) -> dict[tuple[str, ...], Fix | None]:
    return {}
