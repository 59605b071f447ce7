"""A known option that does not take effect."""

from collections.abc import Iterator

from qnnlint.finding import Example, RuleInfo
from qnnlint.rules.rule import Context, Diagnostic, Rule
from qnnlint.rules.shared.example_models import PLAIN_MODEL
from qnnlint.rules.shared.startup_flaws import flaws_about

_ignored_values = flaws_about("ignored-option")


def check(context: Context) -> Iterator[Diagnostic]:
    yield from _ignored_values(context)
    placement = context.placement
    if context.target.session_flag("ep.context_enable") and placement.session != "fails" and not placement.partitions:
        yield Diagnostic(
            f"ep.context_enable=1 writes no compiled model, since no node runs on the {context.target.device}",
            "mend the fallbacks first; the session reports no error",
            key="ep.context_enable",
            cause="nothing-compiled",
        )


RULE = Rule(
    RuleInfo(
        id="ignored-option",
        severity="warning",
        evidence="measured",
        summary="a known option that does not take effect",
        what=(
            "Finds values that the runtime cannot parse and replaces with the default, options that lack the switch "
            "they depend on, options that another one overrules, and `ep.context_enable=1` on a model of which "
            "nothing is compiled. A bad value that happens to mean the default is a note."
        ),
        why=(
            "Switches take only `0` and `1`, so `true` is off. `backend_type` is case-sensitive, so `GPU` selects "
            "HTP. `soc_model` knows 13 part names, from 2.7.0, and compiles for a generic v68 chip when given any "
            "other. At most a log line says so."
        ),
        remedy=("Use the value that the finding gives. Pass `soc_model` as a number, which every release understands."),
        proof=(
            "With onnxruntime-qnn 2.7.0, `ep.context_enable=true` writes no context, and `soc_model=QCS6490` accepts "
            "a float op that `soc_model=93` refuses. The lists of values are read from the provider's source."
        ),
        causes={
            "invalid-value": "the runtime does not accept the option's value",
            "incomplete-options": "the option needs another that is not set",
            "conflicting-options": "two options cannot be used together",
            "newer-option": "the target's release does not take the value",
            "c-api-only": "the key works through the C API, and does nothing from Python",
            "no-float32": "HTP computes in fp16 whatever the option says",
            "nothing-compiled": "no node runs on the target, so no context is written",
        },
        bad=(
            Example("A switch set to true", PLAIN_MODEL, "--ep-option enable_htp_shared_memory_allocator=true"),
            Example("A part name that the runtime does not know", PLAIN_MODEL, "--ep-option soc_model=QCS6490"),
            Example("A folder without its switch", PLAIN_MODEL, "--ep-option json_qnn_graph_dir=graphs"),
        ),
        good=(
            Example("A part name that it knows", PLAIN_MODEL, "--ep-option soc_model=sm8650"),
            Example("Performance modes take any case", PLAIN_MODEL, "--ep-option htp_performance_mode=Burst"),
        ),
    ),
    check,
)
