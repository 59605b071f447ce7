"""Fallbacks and failures that the runtime's optimisers would have prevented."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.example_models import PLAIN_MODEL
from qnnlint.rules.shared.unoptimised import optimiser_loss
from qnnlint.wording import count

_MEASURES_ITS_INPUT = """
model (float[1,8] x) => (float[1,8] y) {
    size = Shape(x)
    gate = Sigmoid(x)
    y = Reshape(gate, size)
}"""
_OFF = "--session-option graph_optimization_level=ORT_DISABLE_ALL"
_REMEDY = (
    "remove the option; ORT_ENABLE_BASIC is level enough\n"
    "or optimise the model beforehand, with optimized_model_filepath on the CPU provider at ORT_ENABLE_BASIC"
)

INFO = RuleInfo(
    id="disabled-optimiser",
    severity="error",
    evidence="measured",
    since="0.2.0",
    summary="nodes fall back or the session fails because an optimiser is turned off",
    what="With `graph_optimization_level=ORT_DISABLE_ALL` or `optimization.disable_specified_optimizers`, places the "
    "model with and without the option, and reports what the option alone costs.",
    why="The provider relies on the runtime's basic optimisers to fold shape arithmetic and constants, to remove nodes "
    "that do nothing, and to complete QDQ groups. Without them it meets ops and shapes that it refuses.",
    remedy="Leave the optimisers on: the levels above `ORT_ENABLE_BASIC` make no difference to the target. To save the "
    "time that they take, run them once and ship the result, or ship a compiled context. `--fix` folds the constants.",
    proof="Measured against the compiler in onnxruntime-qnn 2.7.0, for each optimiser and on generated graphs.",
    causes={
        "unoptimised-fallback": "nodes run on the CPU that would otherwise be removed or taken",
        "unoptimised-failure": "the session fails, and would otherwise be created",
    },
    bad=(
        Example("Shape arithmetic with the optimiser off", _MEASURES_ITS_INPUT, _OFF),
        Example(
            "Without constant folding",
            _MEASURES_ITS_INPUT,
            "--session-option optimization.disable_specified_optimizers=ConstantFolding",
        ),
    ),
    good=(
        Example("The basic level", _MEASURES_ITS_INPUT, "--session-option graph_optimization_level=ORT_ENABLE_BASIC"),
        Example("A model that needs no optimiser", PLAIN_MODEL, _OFF),
    ),
)


def check(ctx: Context) -> Iterator[Diagnostic]:
    loss = ctx.shared(optimiser_loss)
    if loss is None:
        return
    if ctx.placement.session == "fails" and loss.optimised.session != "fails":
        yield Diagnostic(
            f"session creation fails only because of {loss.option}",
            _REMEDY,
            [node for failure in ctx.placement.failures for node in failure.nodes],
            key="failure",
            cause="unoptimised-failure",
            whole_model=True,
        )
    if loss.nodes:
        yield Diagnostic(
            f"{loss.option} keeps {count(len(loss.nodes), 'node')} on the CPU",
            _REMEDY,
            loss.nodes,
            severity="warning",
            details=[f"the first is a {loss.nodes[0].qualified_type}: {ctx.placement.cpu_nodes[loss.nodes[0]].reason}"],
            cause="unoptimised-fallback",
            rewrites=("fold-constants",),
            is_fallback=True,
            whole_model=True,
        )


RULE = Rule(INFO, check)
