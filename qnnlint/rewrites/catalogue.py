"""Every rewrite by its id: those of one node, those of the whole model, and the searches that pick rewrites."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterator
from importlib import import_module

from qnnlint.rewrites import fallbacks, families
from qnnlint.rewrites.dequantise import dequantise_model
from qnnlint.rewrites.edit import Change, Request
from qnnlint.rewrites.fault import Fault, PlacedModel
from qnnlint.rewrites.rewrite import Rewrite, rewrites_in
from qnnlint.rewrites.whole_model import MODEL_REWRITES, ModelRewrite

Search = Callable[[Fault, PlacedModel, Request], Iterator[Change]]

NODE_REWRITES = {
    rewrite_id: rewrite
    for family in pkgutil.iter_modules(families.__path__)
    for rewrite_id, rewrite in rewrites_in(import_module(f"{families.__name__}.{family.name}")).items()
}
SEARCHES: dict[str, Search] = {
    "legalise": fallbacks.legalise_nodes,
    "legalise-control-flow": fallbacks.legalise_control_flow,
    "change-precision": fallbacks.mend_by_precision,
    "make-shapes-static": fallbacks.make_shapes_static,
    "dequantise-model": dequantise_model,
}
BY_ID: dict[str, Rewrite | ModelRewrite | Search] = {
    **NODE_REWRITES,
    **{rewrite.kind.id: rewrite for rewrite in MODEL_REWRITES},
    **SEARCHES,
}
