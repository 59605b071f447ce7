"""What the rules about quantisation share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qnnlint.ops.quantisation import DQ, Q
from qnnlint.rules.shared.numbers import Numbers

if TYPE_CHECKING:
    from qnnlint.model.graph import Node, Tensor
    from qnnlint.ops.quantisation import Encoding
    from qnnlint.rules.rule import Context

QNN_CONFIG = "onnxruntime.quantization.execution_providers.qnn.get_qnn_qdq_config"
ABSURD = 1e9  # no activation that is worth computing with is this large


def encoding_before(ctx: Context, tensor: Tensor | None) -> Encoding | None:
    """That of the DQ which yields the tensor."""
    node = ctx.graph.producer(tensor)
    return ctx.shared(Numbers).ranges.encodings.get(node) if node is not None and node.op_type == DQ else None


def quantiser_of(ctx: Context, tensor: Tensor | None) -> Node | None:
    """The Q that reads the tensor."""
    return next((node for node in ctx.graph.consumers(tensor) if node.op_type == Q and node.input(0) is tensor), None)
