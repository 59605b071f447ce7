"""Why the runtime will not run something on the target."""

from typing import Literal, NamedTuple

from qnnlint.evidence import Evidence
from qnnlint.model.graph import Node

Effect = Literal[
    "cpu",  # falls back
    "unknown",  # cannot be predicted; counted on the target
    "fails",  # session creation raises
    "crashes",  # session creation kills the process
    "hangs",  # session creation never returns
    "run-fails",  # the session is created, and its first run fails
]
FATAL_EFFECTS = ("fails", "crashes", "hangs")

# Causes that other code acts on. Any other short kebab-case word will do for the rest.
DYNAMIC_SHAPE = "dynamic-shape"
IO_OFFLOAD = "io-offload"  # a Q or DQ at the model's edge, left to the CPU on purpose
AFFINITY = "op-affinity"  # sent to the CPU by the user's own `op_affinity` file
BACKEND_DOWN = "backend-down"  # an option stops the backend from starting
OPTION = "option"
CONTEXT = "context"  # an EPContext node or its binary
CONTEXT_EXISTS = "context-exists"  # the compiled model that the session is to write
CONTEXT_TOO_LARGE = "context-too-large"
EXTERNAL_DATA = "external-data"
GPU_QDQ = "gpu-qdq"
IMPOSSIBLE_SIZE = "impossible-size"
LONE_QDQ = "lone-qdq"  # a Q or DQ that would be a partition by itself
NO_FLOAT = "no-float"  # the chip runs only quantised ops
OBSERVED = "observed"  # seen by the runtime check, and not predicted
_BLAMELESS = (AFFINITY, BACKEND_DOWN, CONTEXT_TOO_LARGE, DYNAMIC_SHAPE, GPU_QDQ, IO_OFFLOAD, LONE_QDQ)


class Refusal(NamedTuple):
    """Equal refusals are reported together, so the text names no node or tensor."""

    cause: str  # stable, since it is part of a finding's fingerprint: `dtype`, `rank`, `no-builder`...
    reason: str  # the offending operand or attribute, and what is accepted; lower case, no full stop
    remedy: str = ""
    evidence: Evidence = "measured"
    effect: Effect = "cpu"
    defect: str = ""  # the id of the declared defect behind it, if there is one
    rewrites: tuple[str, ...] = ()  # the ids of those that avoid it, where a trial of the node alone would show nothing

    @property
    def blames_node(self) -> bool:
        """Whether other nodes in its place might be taken. They would not if an option or a neighbour is at fault."""
        return self.cause not in _BLAMELESS


class Failure(NamedTuple):
    """A refusal that stops the session or its first run."""

    refusal: Refusal
    nodes: tuple[Node, ...] = ()  # the model's own nodes, the cause first
