"""The runtime's basic optimisation level, in its own order. Higher levels run after the provider has chosen."""

from collections.abc import Callable
from typing import NamedTuple

from qnnlint.model.graph import Graph, Node
from qnnlint.model.inference.refine import Refiner
from qnnlint.ort.simplify import conv_fusions, gemm_fusions, qdq, removals
from qnnlint.ort.simplify.duplicates import DuplicateMerger
from qnnlint.ort.simplify.editor import Editor
from qnnlint.ort.simplify.folding import fold_constants, refresh_shapes
from qnnlint.ort.simplify.function_fusions import fuse_gelu, fuse_layer_norm
from qnnlint.ort.simplify.reshape_fusions import fuse_reshapes, fuse_space_to_depth
from qnnlint.ort.simplify.transposes import push_transposes
from qnnlint.target import Target

_MOST_ROUNDS = 10

_Rule = Callable[[Editor, Node], None]
_RULES: dict[str, tuple[_Rule, ...]] = {
    **dict.fromkeys(("Add", "Sub", "Mul"), (removals.remove_neutral_arithmetic,)),
    "Cast": (removals.remove_needless_cast,),
    "Conv": (conv_fusions.fuse_into_conv,),
    "ConvTranspose": (conv_fusions.fuse_into_conv_transpose,),
    "Div": (removals.remove_neutral_arithmetic, removals.fuse_reciprocal_product),
    "Dropout": (removals.remove_dropout,),
    "Expand": (removals.remove_needless_expand,),
    "Gemm": (gemm_fusions.fuse_gemm_sum, gemm_fusions.fuse_gemm_transposes),
    "Identity": (removals.remove_identity,),
    "MatMul": (gemm_fusions.fuse_matmul_normalisation,),
    "Not": (removals.fuse_not_into_where,),
    "Pad": (conv_fusions.fuse_padding,),
    "Relu": (removals.fuse_relu_into_clip,),
    "Slice": (removals.remove_whole_slice,),
    "Unsqueeze": (removals.fold_unsqueezed_constant,),
}


class Simplified(NamedTuple):
    graph: Graph  # what the provider is first shown
    editor: Editor  # for the later rewrites, whose order depends on when each node was made


def simplify(graph: Graph, target: Target, is_taken: Callable[[Node], bool] = lambda _: False) -> Simplified:
    """`is_taken` says whether the provider takes a node, which spares it from being expanded as a function."""
    editor = Editor(graph)
    refiner = Refiner(graph.info)
    if any(node.caller is not None for node in graph.nodes):
        from qnnlint.ort.simplify.functions import expand_ahead

        expand_ahead(editor, refiner, is_taken)
    _Optimiser(refiner, target).run(editor)
    return Simplified(editor.freeze(), editor)


class _Optimiser:
    def __init__(self, refiner: Refiner, target: Target) -> None:
        self._refiner = refiner
        self._keeps_qdq = not target.session_flag("session.disable_quant_qdq")
        self._removes_pairs = not target.session_flag("session.disable_double_qdq_remover")

    def run(self, editor: Editor) -> None:
        if self._keeps_qdq:
            qdq.duplicate_dq(editor)
        self._until_stable(editor)
        for node in editor.unordered():
            if node.subgraphs:
                editor.rewrite_subgraphs(node, self.run)

    def _until_stable(self, editor: Editor) -> None:
        """Repeat the passes, and stop as soon as each has seen the graph as it stands. Transposes move only once."""
        passes = self._passes(editor)
        quiet = 0
        for step in [*passes, push_transposes, *passes * (_MOST_ROUNDS - 1)]:
            before = editor.edits
            step(editor)
            quiet = quiet + 1 if editor.edits == before else 0
            if quiet > len(passes):
                break

    def _passes(self, editor: Editor) -> list[Callable[[Editor], None]]:
        quantised = bool(editor.nodes_of("QuantizeLinear", "DequantizeLinear"))
        grouping = [qdq.propagate, qdq.quantise_weights_and_biases, qdq.duplicate_dq, qdq.add_where_dummy_dq]
        return [
            _apply_rules,
            *([qdq.remove_double_pairs] if quantised and self._removes_pairs else []),
            DuplicateMerger().merge,
            lambda editor: fold_constants(editor, self._refiner, keep_dq=self._keeps_qdq),
            gemm_fusions.fuse_matmul_add,
            fuse_reshapes,
            lambda editor: refresh_shapes(editor, self._refiner),
            fuse_space_to_depth,
            fuse_gelu,
            fuse_layer_norm,
            *(grouping if quantised and self._keeps_qdq else []),
        ]


def _apply_rules(editor: Editor) -> None:
    for node in [node for node in editor.unordered() if node.op_type in _RULES]:
        for rule in _RULES[node.op_type]:
            if not node.domain and node in editor:
                rule(editor, node)
