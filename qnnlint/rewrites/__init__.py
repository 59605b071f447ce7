"""Says how findings can be mended. Nothing here changes a model: `qnnlint.fix` applies what is planned here."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qnnlint.finding import Fix
    from qnnlint.rules.rule import Context, Diagnostic

# Listed here so that a lint without such findings never imports the recipes.
FIXABLE_RULES = frozenset({
    "control-flow", "cpu-optimised-model", "dynamic-shape", "expanded-op", "float-min-mask", "fp16-norm-overflow",
    "ignored-encoding", "inexact-resize-scale", "miscomputed-op", "miscomputed-shape", "mistaken-fusion",
    "norm-gain-shape", "operand-out-of-range", "overridable-initializer", "qdq-on-gpu", "resize-nearest-mode",
    "run-failure", "session-failure", "unsupported-op", "vanishing-floor", "wide-conv-padding",
})  # fmt: skip


def fix_for(rule_id: str, diagnostic: Diagnostic, ctx: Context) -> Fix | None:
    """What `--fix` would do about a diagnostic, if anything."""
    if rule_id not in FIXABLE_RULES:
        return None
    from qnnlint.rewrites.catalogue import offer

    return offer(rule_id, diagnostic, ctx)
