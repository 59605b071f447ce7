"""The changes that answer each rule. A lint offers them and `--fix` applies them, so the two cannot disagree."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from qnnlint.finding import Fix
from qnnlint.model.graph import Node
from qnnlint.rewrites import whole_model
from qnnlint.rewrites.edit import SAMPLE, Change, Edit, Request, change_of
from qnnlint.rewrites.fallbacks import mend_data_dependence, mend_refusals
from qnnlint.rewrites.legalise import legalise_cure
from qnnlint.rewrites.recipe import Recipe
from qnnlint.rewrites.recipes import (
    activations,
    arithmetic,
    convolution,
    indexing,
    integer_chips,
    norms,
    numbers,
    quantised,
    rank,
    reductions,
    types,
    windows,
)
from qnnlint.rewrites.site import Site
from qnnlint.rules.rule import Context, Diagnostic

# Rules whose findings name nodes that the target refuses, or fails on.
REFUSAL_RULES = (
    "unsupported-op",
    "session-failure",
    "run-failure",
    "control-flow",
    "expanded-op",
    "cpu-optimised-model",
)
# Rules with a cure of their own, for each node of the finding that it fits.
CURES: dict[str, tuple[Recipe, ...]] = {
    "ignored-encoding": (integer_chips.rescale_after, quantised.run_in_float),
    "mistaken-fusion": (activations.approximate_erf,),
    "miscomputed-op": (
        numbers.separate_casts,
        activations.lower_clip,
        types.cast_in_steps,
        norms.lower_batch_norm,
        norms.lower_layer_norm,
        reductions.lower_log_softmax,
        indexing.lower_pad,
        windows.lower_pool,
        windows.lower_resize,
        convolution.pad_outside,
        convolution.lower_conv_transpose,
        rank.fold_around_axis,
        rank.fold_broadcast,
    ),
    "miscomputed-shape": (numbers.run_on_rows,),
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
    elif rule == "qdq-on-gpu":
        yield from _to_float(rule, ctx, request)
    elif rule in CURES:
        yield from _cures(rule, diagnostic, ctx, request)


def _to_float(rule: str, ctx: Context, request: Request) -> Iterator[Change]:
    """All of the quantisation goes, the weights' too: the GPU would only dequantise those on every run."""
    site = Site(ctx.graph)
    converters = [node for node in ctx.graph.nodes if node.is_qdq and site.holds(node)]
    if request.sample:
        converters = [node for node in converters if not node.writes()[0].constant][:SAMPLE]
    recipes = (quantised.dequantise_weights, quantised.strip_qdq, quantised.lower_quantiser)
    edits = [edit for node in converters if (edit := _first_edit(recipes, node, site, request))]
    # A Q needs no edit of its own when it goes with the DQ nodes that read it.
    edits = [edit for edit in edits if edit.node.op_type != "QuantizeLinear" or not _only_dequantised(edit.node, site)]
    if edits and request.unsafe:
        yield change_of(rule, edits)


def _only_dequantised(quantiser: Node, site: Site) -> bool:
    codes = quantiser.output()
    return not site.graph.is_output(codes) and all(reader.is_qdq for reader in site.consumers(codes))


def _first_edit(recipes: Sequence[Recipe], node: Node, site: Site, request: Request) -> Edit | None:
    return next(filter(None, (each.edit(node, site) for each in recipes if request.allows(each.remedy, node))), None)


def _cures(rule: str, diagnostic: Diagnostic, ctx: Context, request: Request) -> Iterator[Change]:
    site = Site(ctx.graph)
    # The finding names a norm's square, and the cure replaces its root.
    named = [*diagnostic.nodes, *diagnostic.affected][-1:] if rule == "fp16-norm-overflow" else diagnostic.nodes
    for node in named:
        edit = _first_edit(CURES[rule], node, site, request) if site.holds(node) else None
        if edit is not None and not _is_taken(edit, site, ctx):
            edit = legalise_cure(CURES[rule], node, site, ctx.target, request)
        if edit is not None:
            yield change_of(rule, [edit])


def _is_taken(edit: Edit, site: Site, ctx: Context) -> bool:
    """A cure must not cost a fallback, as float ops would on a chip without float."""
    return edit.node not in ctx.placement.qnn_nodes or not site.refused(edit.replacement, ctx.target)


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
