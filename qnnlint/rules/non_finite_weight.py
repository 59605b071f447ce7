"""NaN or infinity among the weights."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.model.graph import Node, Tensor
from qnnlint.ops.readers import real_readers
from qnnlint.ops.traits import COMPARISONS, WEIGHTED_SUMS
from qnnlint.qnn.surroundings import is_float
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.numbers import SIMULATOR, Numbers
from qnnlint.wording import count

_MODEL = "g (float[4,2] x) => (float[4,2] y) <float[2,2] w = {1, 2, %s, 4}> {\n  y = MatMul(x, w)\n}"

INFO = RuleInfo(
    id="non-finite-weight",
    severity="error",
    evidence="measured",
    summary="a weight holds NaN or infinity",
    what="Finds NaN in a constant that is computed with, and infinity in the weights of a layer. An infinite mask or "
    "bound is left alone. Large tensors are read only with `--scan-weights`.",
    why="It is the mark of diverged training or of a conversion to fp16 that overflowed. The CPU passes NaN on, where "
    "it is noticed. HTP has no NaN, and turns it into an ordinary large number.",
    remedy="Export again from a sound checkpoint. If the model was converted to fp16, keep that layer in float32 and "
    "rescale it.",
    proof=f"{SIMULATOR} A factor of NaN acted as about 98,304. Nothing was run on the GPU.",
    bad=(Example("A diverged weight", _MODEL % "nan"),),
    good=(Example("A finite one", _MODEL % "3"),),
)

_SELECTS = COMPARISONS | {"IsNaN", "Pad", "Shape", "Size", "Where"}  # NaN may stand there for a missing value
_LAYERS = WEIGHTED_SUMS | {"GRU", "LSTM", "MatMulNBits", "PRelu", "RNN"}


def check(ctx: Context) -> Iterator[Diagnostic]:
    constants = ctx.shared(Numbers).ranges.constants
    seen = set()
    for node in ctx.graph.walk():
        for tensor in node.inputs[:1] if node.is_qdq else node.inputs:
            if tensor is None or not tensor.stored or not is_float(tensor) or tensor in seen:
                continue
            summary = constants.summary(tensor)
            if not summary.nans and not summary.infinities:
                continue
            readers = {reader.op_type for reader, _ in real_readers(ctx.graph, tensor)} or {node.op_type}
            if summary.nans and not readers <= _SELECTS:
                found = count(summary.nans, "NaN")
            elif summary.infinities and (any(map(_is_layer, readers)) or _is_table(node, tensor, summary.range.high)):
                found = count(summary.infinities, "infinity", "infinities")
            else:
                continue
            seen.add(tensor)
            yield Diagnostic(
                f"a weight of {node.op_type} is not finite",
                "export again from a sound checkpoint; after a conversion to fp16, keep this layer in float32",
                [node],
                [tensor],
                details=[f"{tensor.name} ({tensor.describe()}) holds {found}"],
            )


def _is_layer(op_type: str) -> bool:
    return op_type in _LAYERS or op_type.endswith("Normalization")


def _is_table(node: Node, tensor: Tensor, high: float) -> bool:
    """An embedding table. One that only holds -inf is a mask."""
    return node.op_type == "Gather" and (tensor.rank or 0) > 1 and high == float("inf")


RULE = Rule(INFO, check)
