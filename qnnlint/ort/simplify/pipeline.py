"""The runtime's basic optimisation level, in its own order. Higher levels run after the provider has chosen."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from qnnlint.model.graph import Graph, Node
from qnnlint.model.inference.refine import Refiner
from qnnlint.ort.simplify import conv_fusions, gemm_fusions, removals
from qnnlint.ort.simplify.duplicates import DuplicateMerger
from qnnlint.ort.simplify.editor import Editor
from qnnlint.ort.simplify.folding import fold_constants, refresh_shapes
from qnnlint.ort.simplify.function_fusions import fuse_gelu, fuse_layer_norm
from qnnlint.ort.simplify.older import idle_optimisers
from qnnlint.ort.simplify.reshape_fusions import fuse_reshapes, fuse_space_to_depth
from qnnlint.ort.simplify.transposes import push_transposes
from qnnlint.target import Target

_MOST_ROUNDS = 10

_Rule = Callable[[Editor, Node], None]
_Pass = Callable[[Editor], None]
# The rules for each op, under the names by which a session turns them off.
_RULES: dict[str, dict[str, _Rule]] = {
    **{op_type: {"NoopElimination": removals.remove_neutral_arithmetic} for op_type in ("Add", "Sub", "Mul")},
    "Cast": {
        "CastElimination": removals.remove_needless_cast,
        "PreShapeNodeElimination": removals.remove_measured_cast,
    },
    "Conv": {
        "ConvAddFusion": partial(conv_fusions.fuse_into_conv, op_type="Add"),
        "ConvMulFusion": partial(conv_fusions.fuse_into_conv, op_type="Mul"),
        "ConvBNFusion": partial(conv_fusions.fuse_into_conv, op_type="BatchNormalization"),
    },
    "ConvTranspose": {"ConvBNFusion": conv_fusions.fuse_into_conv_transpose},
    "Div": {"NoopElimination": removals.remove_neutral_arithmetic, "DivMulFusion": removals.fuse_reciprocal_product},
    "Dropout": {"EliminateDropout": removals.remove_dropout},
    "Expand": {"ExpandElimination": removals.remove_needless_expand},
    "Gemm": {"GemmSumFusion": gemm_fusions.fuse_gemm_sum, "GemmTransposeFusion": gemm_fusions.fuse_gemm_transposes},
    "Identity": {"EliminateIdentity": removals.remove_identity},
    "MatMul": {"MatMul_BatchNormalization_Fusion": gemm_fusions.fuse_matmul_normalisation},
    "Not": {"NotWhereFusion": removals.fuse_not_into_where},
    "Pad": {"Pad_Fusion": conv_fusions.fuse_padding},
    "Relu": {"FuseReluClip": removals.fuse_relu_into_clip},
    "Slice": {"EliminateSlice": removals.remove_whole_slice},
    "Unsqueeze": {"UnsqueezeElimination": removals.fold_unsqueezed_constant},
}


class Simplified(NamedTuple):
    graph: Graph  # what the provider is first shown
    editor: Editor  # for the later rewrites, whose order depends on when each node was made


def simplify(
    graph: Graph, target: Target, is_taken: Callable[[Node], bool] = lambda _: False, onnxruntime: str = ""
) -> Simplified:
    """`is_taken` says whether the provider takes a node, which spares it from being expanded as a function."""
    editor = Editor(graph, onnxruntime)
    refiner = Refiner(graph.info)
    disabled = _disabled(target) | idle_optimisers(onnxruntime, editor.opset)
    if "ConstantFolding" in disabled:
        from qnnlint.ort.simplify.unfolded import forget_folding

        forget_folding(editor, refiner, target.dims)
    if any(node.caller is not None for node in graph.nodes):
        from qnnlint.ort.simplify.functions import expand_ahead

        expand_ahead(editor, refiner, is_taken)
    _Optimiser(refiner, target, disabled).run(editor)
    return Simplified(editor.freeze(), editor)


def _disabled(target: Target) -> frozenset[str]:
    if not target.session_options:
        return frozenset()
    from qnnlint.target.options.optimisers import disabled_optimisers

    return disabled_optimisers(target)


def _qdq_passes(disabled: frozenset[str]) -> dict[str, _Pass]:
    from qnnlint.ort.simplify import qdq

    return {
        "DoubleQDQPairsRemover": qdq.remove_double_pairs,
        "QDQPropagationTransformer": partial(qdq.propagate, disabled=disabled),
        "WeightBiasQuantization": qdq.quantise_weights_and_biases,
        "EnsureUniqueDQForNodeUnit": qdq.duplicate_dq,
        "WhereDummyDq": qdq.add_where_dummy_dq,
    }


class _Optimiser:
    def __init__(self, refiner: Refiner, target: Target, disabled: frozenset[str]) -> None:
        self._refiner = refiner
        self._disabled = disabled
        self._rules = {
            op_type: {name: rule for name, rule in rules.items() if disabled.isdisjoint((name, f"{name}:{op_type}"))}
            for op_type, rules in _RULES.items()
        }
        self._keeps_qdq = not target.session_flag("session.disable_quant_qdq")
        self._removes_pairs = not target.session_flag("session.disable_double_qdq_remover")

    def run(self, editor: Editor) -> None:
        if self._keeps_qdq and editor.nodes_of("DequantizeLinear"):
            _qdq_passes(self._disabled)["EnsureUniqueDQForNodeUnit"](editor)
        self._until_stable(editor)
        for node in editor.unordered():
            if node.subgraphs:
                editor.rewrite_subgraphs(node, self.run)

    def _until_stable(self, editor: Editor) -> None:
        """Repeat the passes, and stop as soon as each has seen the graph as it stands. Transposes move only once."""
        passes = self._passes(editor)
        quiet = 0
        once = [] if "TransposeOptimizer" in self._disabled else [("TransposeOptimizer", push_transposes)]
        for name, step in [*passes, *once, *passes * (_MOST_ROUNDS - 1)]:
            before, editor.optimiser = editor.edits, name
            step(editor)
            quiet = quiet + 1 if editor.edits == before else 0
            if quiet > len(passes):
                break
        editor.optimiser = ""

    def _passes(self, editor: Editor) -> list[tuple[str, _Pass]]:
        grouping = _qdq_passes(self._disabled) if editor.nodes_of("QuantizeLinear", "DequantizeLinear") else {}
        remove_pairs = grouping.pop("DoubleQDQPairsRemover", None)
        merger = DuplicateMerger(pools_constants="ConstantSharing" not in self._disabled)
        passes: dict[str, _Pass] = {
            "Level1_RuleBasedTransformer": self._apply_rules,
            **({"DoubleQDQPairsRemover": remove_pairs} if remove_pairs and self._removes_pairs else {}),
            "CommonSubexpressionElimination": merger.merge,
            "ConstantFolding": lambda editor: fold_constants(editor, self._refiner, keep_dq=self._keeps_qdq),
            "MatMulAddFusion": gemm_fusions.fuse_matmul_add,
            "ReshapeFusion": fuse_reshapes,
            "shape inference": lambda editor: refresh_shapes(editor, self._refiner),
            "SliceConcatToSpaceToDepthFusion": fuse_space_to_depth,
            "GeluFusionL1": fuse_gelu,
            "LayerNormFusionL1": fuse_layer_norm,
            **(grouping if self._keeps_qdq else {}),
        }
        return [(name, step) for name, step in passes.items() if name not in self._disabled]

    def _apply_rules(self, editor: Editor) -> None:
        for node in [node for node in editor.unordered() if node.op_type in _RULES]:
            for name, rule in self._rules[node.op_type].items():
                if not node.domain and node in editor:
                    editor.optimiser = name
                    rule(editor, node)
