"""A fusion of the compiler's own, on the one chip where a HardSigmoid that is left alone fails."""

from qnnlint.qnn.fusions.pool import Fusion, Pool
from qnnlint.qnn.profile import WITHOUT_FP16_SOC
from qnnlint.qnn.unit import Unit

NAME = "HardSwish"


def hard_swish(pool: Pool, gate: Unit) -> Fusion | None:
    """Mul(x, HardSigmoid(x)), in that order."""
    mul, source, alpha = pool.child(gate, "Mul"), gate.input(0), gate.attribute("alpha")
    if pool.profile.chip.number != WITHOUT_FP16_SOC or mul is None or mul.node.input(0) is not gate.node.input(0):
        return None
    if not isinstance(alpha, float) or abs(alpha - 1 / 6) > 1e-6 or gate.attribute("beta", 0.5) != 0.5:
        return None
    return pool.checked(NAME, [gate, mul], source, pool.validate("HardSwish", [source], mul.output()))
