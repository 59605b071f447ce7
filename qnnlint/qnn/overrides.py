"""Options that change which nodes the provider takes."""

from collections.abc import Iterator, Sequence

from qnnlint.model.graph import Node
from qnnlint.ort.verdict import Refusal
from qnnlint.qnn.affinity import read_affinity
from qnnlint.qnn.unit import Unit
from qnnlint.target import Target
from qnnlint.target.options.flaw import Flaw


def pinned_to_cpu(target: Target) -> frozenset[str]:
    """The op types that the `op_affinity` file sends to the CPU."""
    pins = read_affinity(target).pins if target.option("op_affinity") else {}
    return frozenset(op_type for op_type, backend in pins.items() if backend == "cpu")


def packaged_ops(target: Target) -> frozenset[str]:
    """The op types that the user's own op packages implement."""
    if not target.option("op_packages"):
        return frozenset()
    from qnnlint.target.options.values import op_packages

    return frozenset(op_packages(target))


def option_refusal(unit: Unit, target: Target) -> Refusal | None:
    """The verdict on a unit when an option settles it, ahead of the op's own checks."""
    if not (target.flag("htp_bf16_enable") and target.is_htp):
        return None
    from qnnlint.target.options.chip_fit import BF16_CHIP

    operands = unit.inputs + unit.outputs
    if target.soc > BF16_CHIP.number and any(operand and operand.dtype == "float32" for operand in operands):
        reason = f"htp_bf16_enable=1 turns float32 into bfloat16, which {target.chip.part} refuses"
        return Refusal("bf16", reason, f"remove the option; only {BF16_CHIP.part} takes it")
    return None


def option_flaws(target: Target, context_nodes: Sequence[Node]) -> Iterator[Flaw]:
    """What cannot be told from the options alone."""
    from qnnlint.target.options.backends import selected_backend

    if flaw := read_affinity(target).flaw:
        yield flaw
    if selected_backend(target) == "genie" and not any(
        node.attributes.get("ep_context_type") == "dlc" for node in context_nodes
    ):
        message = "the Genie backend runs only models exported for it, so every node runs on the CPU"
        yield Flaw(
            "disabled-backend",
            "all-cpu",
            "backend_type",
            message,
            "set backend_type to htp or gpu",
            cause="option-needs-resource",
        )
