"""What must hold before a rule can have anything to say. Until then its module is not imported.

Imports are most of a lint's time. A rule that is not listed here is always asked.
"""

from collections.abc import Callable
from functools import partial

from qnnlint.model.values import axis_of, dims_of
from qnnlint.ops.attention import GQA, cache_pairs
from qnnlint.ops.quantisation import DQ, Q, is_dq
from qnnlint.ort.verdict import IO_OFFLOAD
from qnnlint.qnn.profile import profile_of
from qnnlint.rules.rule import Context
from qnnlint.rules.shared.defects import miscomputations

Prerequisite = Callable[[Context], object]


def _was_measured(ctx: Context) -> object:
    return ctx.runtime or ctx.accuracy or ctx.estimate


def _fails(ctx: Context) -> object:
    return ctx.placement.failures or ctx.placement.size_faults


def _starts_badly(ctx: Context) -> object:
    return ctx.placement.startup.flaws or ctx.placement.failures or ctx.target.session_options


def _falls_back(ctx: Context) -> object:
    return ctx.placement.cpu_nodes


def _is_refused(ctx: Context) -> object:
    placement = ctx.placement
    return placement.helped_by_cpu or any(refusal.cause != IO_OFFLOAD for refusal in placement.cpu_nodes.values())


def _may_be_dynamic(ctx: Context) -> object:
    is_open = any(tensor.static_shape is None for tensor in ctx.graph.inputs)
    refused = (x for unit in ctx.placement.refusals for node in unit.nodes for x in node.reads() + node.writes())
    return is_open or ctx.target.dims or any(ctx.graph.info.assumed) or any(x.static_shape is None for x in refused)


def _is_quantised(ctx: Context) -> object:
    return ctx.graph.nodes_of(Q, DQ)


def _has_8_bit_activations(ctx: Context) -> object:
    """Those that are merely converted from 16 bits, for a MatMul, do not count."""
    graph = ctx.graph
    narrow = (node for node in graph.nodes_of(Q) if (x := node.output()) and x.dtype in ("int8", "uint8"))
    activations = (x for node in narrow if (x := node.input(0)) and not x.constant)
    return not ctx.target.is_gpu and any(not is_dq(graph.producer(x)) for x in activations)


def _has_budget(ctx: Context) -> object:
    budgets = ctx.settings.max_partitions, ctx.settings.min_compute_share, ctx.settings.max_memory
    return ctx.estimate or any(budget is not None for budget in budgets)


def _may_be_slow(ctx: Context) -> object:
    """Every slow pattern is of images or of quantised ops, but for a Softmax off the last axis and rank 5."""
    graph = ctx.graph
    return ctx.placement.qnn_nodes and (
        graph.nodes_of("Conv", "Clip", "DepthToSpace", "GlobalAveragePool", Q)
        or any(axis_of(node, -1) < len(dims_of(node.input(0))) - 2 for node in graph.nodes_of("Softmax", "LogSoftmax"))
        or any(len(dims_of(node.input(0))) == 5 for node in graph.nodes_of("Transpose"))
    )


def _miscomputes(rule_id: str, ctx: Context) -> bool:
    return not ctx.target.is_gpu and any(found.defect.rule == rule_id for found in ctx.shared(miscomputations))


_OF_DEFECTS = """
    bias-scale-mismatch ignored-encoding inexact-resize-scale miscomputed-op miscomputed-shape mistaken-fusion
    norm-gain-shape operand-out-of-range per-channel-axis resize-nearest-mode wide-conv-padding
"""
_RULES: dict[Prerequisite, str] = {
    # These look at a bundle, and never at one model.
    lambda _: False: """
        broken-chain broken-stage failed-generation invalid-genai-config mismatched-cache mismatched-quantisation
        mismatched-window
    """,
    _was_measured: "excessive-latency quantisation-loss runtime-failure runtime-timeout wrong-output wrong-prediction",
    _fails: "forbidden-fallback impossible-size qdq-on-gpu run-failure session-failure",
    _starts_badly: """
        broken-context broken-external-data capture-option diagnostic-option disabled-backend disabled-optimiser
        fatal-option ignored-option mismatched-context mismatched-option recompiled-context unknown-option
    """,
    _falls_back: "control-flow io-quantisation-on-cpu many-partitions",
    _is_refused: "unsupported-op",
    _may_be_dynamic: "dynamic-shape",
    _is_quantised: "absurd-scale erased-mask float-island invalid-scale needless-requantisation unlike-ranges",
    _has_8_bit_activations: "coarse-activations",
    _may_be_slow: "slow-pattern",
    _has_budget: "over-budget",
    lambda ctx: ctx.graph.info.from_constant_nodes: "constant-node-weights",
    lambda ctx: ctx.graph.nodes_of("Softmax", "Attention"): "float-min-mask",
    lambda ctx: any(tensor.overridable for tensor in ctx.graph.initializers): "overridable-initializer",
    lambda ctx: any(node.domain for node in ctx.graph.nodes): "cpu-optimised-model",
    lambda ctx: len(ctx.placement.partitions) > 1: "expanded-op",
    lambda ctx: not profile_of(ctx.target).is_measured: "unmeasured-runtime",
    lambda ctx: cache_pairs(ctx.graph) or ctx.graph.nodes_of(GQA): "unusable-cache",
    lambda ctx: ctx.graph.nodes_of("Mul", "Pow", "ReduceL2"): "fp16-norm-overflow",
    lambda ctx: ctx.placement.unknown_nodes: "unknown-support",
    lambda ctx: ctx.settings.input_ranges: "unused-input-range",
    lambda ctx: ctx.target.ep_options: "memhandle-io",
    lambda ctx: ctx.settings.select or ctx.settings.extend_select: "graph-capture",
}

PREREQUISITES: dict[str, Prerequisite] = {
    **{rule_id: holds for holds, ids in _RULES.items() for rule_id in ids.split()},
    **{rule_id: partial(_miscomputes, rule_id) for rule_id in _OF_DEFECTS.split()},
}
