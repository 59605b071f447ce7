"""The shapes that the runtime knows when it folds no constants.

qnnlint's graph has the shapes that folding would give. Without it the runtime reads only initializers, the sizes that
it can follow from a Shape node, and what the file declares.
"""

from collections.abc import Mapping
from dataclasses import replace

from qnnlint.model.declared import declared_tensor, with_dims
from qnnlint.model.graph import Tensor
from qnnlint.model.inference.refine import Refiner, completed
from qnnlint.model.names import text
from qnnlint.ort.simplify.editor import Editor
from qnnlint.ort.simplify.functions import follows_sizes


def forget_folding(editor: Editor, refiner: Refiner, dims: Mapping[str, int]) -> None:
    """Take from each tensor the value and the sizes that only folding would have found."""
    declared = {text(claim.name): claim.type for claims in editor.info.declared_types for claim in claims}
    swapped: dict[Tensor, Tensor] = {}
    for node in editor.nodes():
        affected = not swapped.keys().isdisjoint(node.inputs)
        editor.substitute(node, swapped)
        if node.subgraphs or not (affected or any(tensor.source for tensor in node.writes())):
            continue
        blank = replace(node, outputs=tuple(old and Tensor(old.name) for old in node.outputs))
        inferred = refiner.better_outputs(blank)
        for old, stand_in in zip(node.writes(), blank.writes(), strict=True):
            found = inferred.get(stand_in, stand_in)
            claim = declared_tensor(old.name, declared[old.name]).shape if old.name in declared else None
            shape = completed(found.shape, with_dims(claim, dims)) if affected else old.shape
            source = found.source if follows_sizes(node) else None
            if shape != old.shape or (old.source is not None and source is None):
                swapped[old] = replace(old, shape=shape, source=source)
                editor.set_output(node, node.outputs.index(old), swapped[old])
    editor.substitute_outputs(swapped)
