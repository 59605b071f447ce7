"""A graph capture option, which does nothing on QNN."""

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Rule
from qnnlint.rules.shared.example_models import PLAIN_MODEL
from qnnlint.rules.shared.startup_flaws import flaws_about

RULE = Rule(
    RuleInfo(
        id="capture-option",
        severity="warning",
        evidence="measured",
        summary="a graph capture option, which does nothing on QNN",
        what=(
            "Finds other providers' capture options, such as `enable_cuda_graph`, `enableGraphCapture` and "
            "`gpu_graph_id`. One that is addressed to another provider by its prefix is a note."
        ),
        why="The QNN provider implements neither capture nor replay, and ignores these keys.",
        remedy=(
            "Remove the option. A QNN partition is already one compiled graph: `session.disable_cpu_ep_fallback=1` "
            "proves that the whole model is in it, and an EPContext model saves compiling it at start-up."
        ),
        proof=(
            "The provider's source installs none of the capture hooks. With onnxruntime-qnn 2.7.0, a model with a CPU "
            "node and a `Loop`, which a capturing provider must refuse, is accepted with the option on."
        ),
        bad=(Example("CUDA's option", PLAIN_MODEL, "--ep-option enable_cuda_graph=1"),),
        good=(Example("QNN's nearest equivalent", PLAIN_MODEL, "--session-option session.disable_cpu_ep_fallback=1"),),
    ),
    flaws_about("capture-option"),
)
